//! Reading GPU code, and what a library needs, out of files that anyone may have made.
//!
//! Only headers and tables are read, and no size that a file states is allocated unchecked. This folder uses
//! nothing of rdrv but `Arch`, so that `tests/fuzz` can compile it alone.

mod elf;
mod kpack;
mod loader_cache;
mod offload;
mod symbols;
mod target;

use std::io::{self, Read, Seek, SeekFrom};

pub use elf::{HostCode, mentions};
pub use kpack::{Kpack, KpackReference};
pub use loader_cache::read_loader_cache;
pub use symbols::{Import, Symbols};
pub use target::{Target, Targets};

/// What a file turned out to be.
pub enum Binary {
    /// A program or library for x86-64.
    Host(Box<HostCode>),
    /// A code object, or a bundle of them.
    Device(Targets),
    Kpack(Kpack),
    Other,
}

#[derive(Debug, thiserror::Error)]
pub enum FormatError {
    #[error("it is cut off")]
    CutOff,
    #[error("its {0} makes no sense")]
    Nonsense(&'static str),
    #[error("it has version {1} of the {0} format, which this rdrv does not know")]
    Version(&'static str, u32),
    #[error("it cannot be read: {0}")]
    Io(io::Error),
}

impl From<io::Error> for FormatError {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::UnexpectedEof { Self::CutOff } else { Self::Io(error) }
    }
}

/// The format is told from the content, not from the name.
pub fn read(file: &mut (impl Read + Seek), size: u64) -> Result<Binary, FormatError> {
    let mut start = Vec::with_capacity(64);
    file.by_ref().take(64).read_to_end(&mut start)?;
    match &start[..] {
        [0x7f, b'E', b'L', b'F', ..] => elf::read(file, size, &start),
        [b'K', b'P', b'A', b'K', ..] => kpack::read(file, size).map(Binary::Kpack),
        start if offload::is_bundle(start) => offload::read(file, 0..size).map(Binary::Device),
        _ => Ok(Binary::Other),
    }
}

/// The bytes of `range`.
fn part<F: Read + Seek>(file: &mut F, range: std::ops::Range<u64>) -> io::Result<io::Take<&mut F>> {
    file.seek(SeekFrom::Start(range.start))?;
    Ok(file.take(range.end.saturating_sub(range.start)))
}

fn bytes<const N: usize>(from: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    from.read_exact(&mut bytes).map(|()| bytes)
}

fn u32_of(from: &mut impl Read) -> io::Result<u32> {
    bytes(from).map(u32::from_le_bytes)
}

fn u64_of(from: &mut impl Read) -> io::Result<u64> {
    bytes(from).map(u64::from_le_bytes)
}

#[cfg(test)]
mod samples;
#[cfg(test)]
mod tests;
