//! Clang's offload bundles, plain and compressed: a list of code objects, each named by its target.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::ops::Range;

use super::reading::{bytes, part, read_u32, read_u64};
use super::{FormatError, Target, Targets};

const PLAIN: &[u8; 24] = b"__CLANG_OFFLOAD_BUNDLE__";
const COMPRESSED: &[u8; 4] = b"CCOB";
const ALIGNMENT: u64 = 4096;
/// A list of all arches with all features would fill a tenth of this.
const MAX_LIST_SIZE: u64 = 128 << 10;

pub fn is_bundle(start: &[u8]) -> bool {
    start.starts_with(PLAIN) || start.starts_with(COMPRESSED)
}

/// How many bundles there are for each set of targets. A library has a bundle for each source file.
pub type Bundles = BTreeMap<Targets, usize>;

pub fn targets_of(bundles: &Bundles) -> Targets {
    bundles.keys().flatten().copied().collect()
}

/// The bundles in `range`. If it `has_other_data`, they are looked for where clang would put them.
pub fn read(
    file: &mut (impl Read + Seek),
    range: Range<u64>,
    has_other_data: bool,
) -> Result<Bundles, FormatError> {
    let (mut bundles, mut at) = (Bundles::new(), range.start);
    // Whether a bundle must start at the next byte that is not padding.
    let mut is_exact = !has_other_data;
    while at < range.end {
        let mut rest = BufReader::with_capacity(ALIGNMENT as usize, part(file, at..range.end)?);
        let start = rest.fill_buf()?;
        let padding = start.iter().take_while(|&&byte| byte == 0).count();
        let (has_bundle, mut targets) = (is_bundle(start), Targets::new());
        let size = match start {
            [] => return Err(FormatError::Truncated),
            _ if padding > 0 && is_exact => Some(padding as u64),
            _ if start.starts_with(PLAIN) => Some(list(&mut rest, range.end - at, &mut targets)?),
            _ if start.starts_with(COMPRESSED) => {
                compressed(&mut rest, range.end - at, &mut targets)?
            }
            _ if is_exact => return Err(FormatError::Malformed("offload bundle")),
            _ => None,
        };
        if has_bundle {
            *bundles.entry(targets).or_default() += 1;
        }
        is_exact = size.is_some() && !has_other_data;
        at += size.unwrap_or(ALIGNMENT - (at - range.start) % ALIGNMENT);
    }
    Ok(bundles)
}

/// Reads an uncompressed bundle of at most `room` bytes, and returns its size.
fn list(from: &mut impl Read, room: u64, targets: &mut Targets) -> Result<u64, FormatError> {
    let mut from = from.take(MAX_LIST_SIZE);
    if bytes(&mut from)? != *PLAIN {
        return Err(FormatError::Malformed("offload bundle"));
    }
    let mut end = 0;
    for _ in 0..read_u64(&mut from)? {
        let (offset, size, length) =
            (read_u64(&mut from)?, read_u64(&mut from)?, read_u64(&mut from)?);
        let mut name = Vec::new();
        if from.by_ref().take(length).read_to_end(&mut name)? as u64 != length {
            return Err(FormatError::Truncated);
        }
        if size > 0 {
            end = end.max(
                offset
                    .checked_add(size)
                    .filter(|&end| end <= room)
                    .ok_or(FormatError::Truncated)?,
            );
            targets.extend(Target::at_end_of(&String::from_utf8_lossy(&name)));
        }
    }
    Ok(end.max(MAX_LIST_SIZE - from.limit()))
}

/// Returns the bundle's size, which version 1 does not state.
fn compressed(
    from: &mut impl BufRead,
    room: u64,
    targets: &mut Targets,
) -> Result<Option<u64>, FormatError> {
    let [.., v0, v1, m0, m1] = bytes::<8>(from)?;
    let (size, plain_size) = match u16::from_le_bytes([v0, v1]) {
        1 => (None, read_u32(from)?.into()),
        2 => (Some(read_u32(from)?.into()), read_u32(from)?.into()),
        3 => (Some(read_u64(from)?), read_u64(from)?),
        version => return Err(FormatError::Version("compressed bundle", version.into())),
    };
    let _hash = read_u64(from)?;
    match size {
        Some(..24) => return Err(FormatError::Malformed("compressed bundle")),
        Some(size) if size > room => return Err(FormatError::Truncated),
        _ => {}
    }
    match u16::from_le_bytes([m0, m1]) {
        0 => list(&mut flate2::bufread::ZlibDecoder::new(from), plain_size, targets),
        1 => list(&mut start_of_zstd(from)?, plain_size, targets),
        _ => Err(FormatError::Malformed("compressed bundle")),
    }
    .map(|_| size)
}

/// Decodes with a small window, whatever the frame header asks for. LLVM asks for a window as large
/// as the bundle, but only the start is read, and back-references there are short.
fn start_of_zstd(from: &mut impl BufRead) -> Result<impl Read, FormatError> {
    const MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];
    /// No content size, no checksum, and a window of 256 KiB.
    const HEADER: [u8; 2] = [0, (18 - 10) << 3];
    let [magic @ .., descriptor] = bytes::<5>(from)?;
    if magic != MAGIC {
        return Err(FormatError::Malformed("compressed bundle"));
    }
    let has_window = descriptor & 0x20 == 0;
    let dictionary = [0, 1, 2, 4][usize::from(descriptor & 3)];
    let content_size = [u64::from(!has_window), 2, 4, 8][usize::from(descriptor >> 6)];
    io::copy(&mut from.take(u64::from(has_window) + dictionary + content_size), &mut io::sink())?;
    Ok(zstd::Decoder::with_buffer(MAGIC[..].chain(&HEADER[..]).chain(from))?)
}
