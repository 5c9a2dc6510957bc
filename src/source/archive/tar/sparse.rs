//! Sparse files, of which an archive stores only the parts that hold data.

use std::collections::VecDeque;
use std::io::{self, Read};

use super::header::{BLOCK, Header, numeric};
use super::metadata::MeteredInput;
use super::pax::Records;
use crate::source::archive::ArchiveError;
use crate::source::archive::fields::number;

/// Where a file's data lies.
pub struct Map {
    pub size: u64,
    /// The start and the end of each part, in order.
    parts: VecDeque<(u64, u64)>,
}

impl Map {
    /// `None` for a member that is not sparse. `stored` is the size of the member's data, and is
    /// lowered by as much of it as the map takes up.
    pub fn read(
        stream: &mut MeteredInput<'_>,
        header: &Header,
        records: &Records,
        stored: &mut u64,
    ) -> io::Result<Option<Self>> {
        let stated = records.number("GNU.sparse.realsize")?.or(records.number("GNU.sparse.size")?);
        let (size, numbers) = match (stated, records.number("GNU.sparse.major")?) {
            _ if header.kind() == b'S' => {
                (numeric(&header.0[483..495])?, in_headers(stream, header)?)
            }
            (Some(size), Some(1)) => (size, in_data(stream, stored)?),
            (Some(size), None | Some(0)) => (size, in_records(records).ok_or_else(damaged)?),
            (None, None) if records.text("GNU.sparse.numblocks").is_none() => return Ok(None),
            _ => return Err(damaged().into()),
        };
        Ok(Some(Self::checked(size, &numbers, *stored).ok_or_else(damaged)?))
    }

    /// `numbers` holds an offset and a length for each part.
    fn checked(size: u64, numbers: &[u64], stored: u64) -> Option<Self> {
        let (pairs, []) = numbers.as_chunks() else { return None };
        let (mut parts, mut end, mut total) = (VecDeque::new(), 0, 0);
        for &[start, length] in pairs.iter().filter(|[_, length]| *length > 0) {
            end = start.checked_add(length).filter(|&it| start >= end && it <= size)?;
            total += length;
            parts.push_back((start, end));
        }
        (total == stored).then_some(Self { size, parts })
    }

    /// The whole file, with zeros in its holes.
    pub fn expand(self, data: impl Read) -> impl Read {
        Expanded { map: self, data, position: 0 }
    }
}

/// GNU's own format: four parts in the header, and more in blocks after it.
fn in_headers(stream: &mut MeteredInput<'_>, header: &Header) -> io::Result<Vec<u64>> {
    let (mut numbers, mut fields) = (Vec::new(), header.0[386..=482].to_vec());
    loop {
        for field in fields.chunks_exact(12) {
            numbers.push(numeric(field)?);
        }
        // The byte after the parts says whether another block follows.
        if fields.last() == Some(&0) {
            return Ok(numbers);
        }
        fields = stream.metadata(BLOCK as u64)?;
        fields.truncate(21 * 24 + 1);
    }
}

/// Version 0.0 has two records for each part, and 0.1 one list of them all.
fn in_records(records: &Records) -> Option<Vec<u64>> {
    let decimal = |digits| number(digits, 10);
    if let Some(list) = records.text("GNU.sparse.map") {
        return list.split(|&byte| byte == b',').map(decimal).collect();
    }
    let pairs = records.all("GNU.sparse.offset").zip(records.all("GNU.sparse.numbytes"));
    pairs.flat_map(<[_; 2]>::from).map(decimal).collect()
}

/// Version 1.0 starts the data with the count of parts and their numbers, one to a line.
fn in_data(stream: &mut MeteredInput<'_>, stored: &mut u64) -> io::Result<Vec<u64>> {
    let (mut count, mut numbers, mut line) = (None, Vec::new(), Vec::new());
    loop {
        *stored = stored.checked_sub(BLOCK as u64).ok_or_else(damaged)?;
        for byte in stream.metadata(BLOCK as u64)? {
            if byte != b'\n' {
                line.push(byte);
                continue;
            }
            let value = number(&line, 10).ok_or_else(damaged)?;
            line.clear();
            match count {
                None => count = Some(value.saturating_mul(2)),
                Some(_) => numbers.push(value),
            }
            if count == Some(numbers.len() as u64) {
                return Ok(numbers);
            }
        }
    }
}

fn damaged() -> ArchiveError {
    ArchiveError::Damaged("map of a sparse file")
}

struct Expanded<R> {
    map: Map,
    data: R,
    position: u64,
}

impl<R: Read> Read for Expanded<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Map { size, parts } = &mut self.map;
        parts.pop_front_if(|(_, end)| *end == self.position);
        let (start, end) = parts.front().copied().unwrap_or((*size, *size));
        let count = match self.position < start {
            true => io::repeat(0).take(start - self.position).read(buffer)?,
            false => self.data.by_ref().take(end - self.position).read(buffer)?,
        };
        self.position += count as u64;
        Ok(count)
    }
}
