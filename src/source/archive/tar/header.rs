//! One block of 512 bytes that describes a member.

use std::ops::Range;

use crate::source::archive::ArchiveError;
use crate::source::archive::fields::{number, until_nul};

pub const BLOCK: usize = 512;
const CHECKSUM: Range<usize> = 148..156;

pub struct Header(pub [u8; BLOCK]);

impl Header {
    /// `None` unless it is a whole block with the right checksum.
    pub fn parse(block: &[u8]) -> Option<Self> {
        let header = Self(block.try_into().ok()?);
        let stated = i64::try_from(numeric(&block[CHECKSUM]).ok()?).ok()?;
        let sum = |value: fn(u8) -> i64| -> i64 {
            let of = |bytes: &[u8]| bytes.iter().map(|&byte| value(byte)).sum::<i64>();
            of(block) - of(&block[CHECKSUM]) + of(&[b' '; 8])
        };
        // Some old programs added the bytes up as signed numbers.
        (stated == sum(i64::from) || stated == sum(|byte| (byte as i8).into())).then_some(header)
    }

    pub fn kind(&self) -> u8 {
        self.0[156]
    }

    pub fn name(&self) -> Vec<u8> {
        let name = until_nul(&self.0[..100]);
        // GNU's format has another magic number, and times in the place of the prefix.
        match until_nul(&self.0[345..500]) {
            prefix @ [_, ..] if self.0[257..263] == *b"ustar\0" => [prefix, name].join(&b'/'),
            _ => name.to_vec(),
        }
    }

    pub fn link_target(&self) -> Vec<u8> {
        until_nul(&self.0[157..257]).to_vec()
    }

    pub fn mode(&self) -> Result<u32, ArchiveError> {
        numeric(&self.0[100..108]).map(|mode| mode as u32)
    }

    pub fn uid(&self) -> Option<u64> {
        numeric(&self.0[108..116]).ok()
    }

    pub fn gid(&self) -> Option<u64> {
        numeric(&self.0[116..124]).ok()
    }

    pub fn size(&self) -> Result<u64, ArchiveError> {
        numeric(&self.0[124..136])
    }
}

/// A field in octal, or in base 256 where its first bit is set.
pub fn numeric(field: &[u8]) -> Result<u64, ArchiveError> {
    match field {
        [0x80, rest @ ..] => {
            rest.iter().try_fold(0u64, |sum, &byte| Some(sum.checked_mul(256)? | u64::from(byte)))
        }
        _ => {
            let mut words = field.split(|byte| b" \0".contains(byte));
            number(words.find(|word| !word.is_empty()).unwrap_or_default(), 8)
        }
    }
    .ok_or(ArchiveError::Damaged("tar header"))
}
