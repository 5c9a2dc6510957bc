//! Reading numbers and ranges from a file.

use std::io::{self, Read, Seek, SeekFrom};

/// The bytes of `range`.
pub fn part<F: Read + Seek>(
    file: &mut F,
    range: std::ops::Range<u64>,
) -> io::Result<io::Take<&mut F>> {
    file.seek(SeekFrom::Start(range.start))?;
    Ok(file.take(range.end.saturating_sub(range.start)))
}

pub fn bytes<const N: usize>(from: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    from.read_exact(&mut bytes).map(|()| bytes)
}

pub fn read_u32(from: &mut impl Read) -> io::Result<u32> {
    bytes(from).map(u32::from_le_bytes)
}

pub fn read_u64(from: &mut impl Read) -> io::Result<u64> {
    bytes(from).map(u64::from_le_bytes)
}
