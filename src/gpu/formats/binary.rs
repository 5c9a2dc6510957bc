//! Detecting a file's format.

use std::io::{Read, Seek};

use super::elf::{self, Elf};
use super::{FormatError, HostCode, Kpack, Targets, kpack, offload};

/// What a file turned out to be.
pub enum Binary {
    /// A program or library for x86-64.
    Host(Box<HostCode>),
    /// A code object, or a bundle of them.
    Device(Targets),
    Kpack(Kpack),
    Other,
}

/// The format is told from the content, not from the name.
pub fn read(file: &mut (impl Read + Seek), size: u64) -> Result<Binary, FormatError> {
    let mut start = Vec::with_capacity(64);
    file.by_ref().take(64).read_to_end(&mut start)?;
    match &start[..] {
        [0x7f, b'E', b'L', b'F', ..] => Ok(match elf::read(file, size, &start)? {
            Elf::Host(host) => Binary::Host(host),
            Elf::Device(targets) => Binary::Device(targets),
            Elf::Other => Binary::Other,
        }),
        [b'K', b'P', b'A', b'K', ..] => kpack::read(file, size).map(Binary::Kpack),
        start if offload::is_bundle(start) => {
            Ok(Binary::Device(offload::targets_of(&offload::read(file, 0..size, false)?)))
        }
        _ => Ok(Binary::Other),
    }
}
