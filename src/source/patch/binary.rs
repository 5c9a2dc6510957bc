//! git's binary patches: a whole file or a delta, deflated and written in base 85.

use std::io::Read;

use sha1::{Digest, Sha1};
use sha2::Sha256;

use super::error::SyntaxError;
use super::text::Cursor;

const START: &str = "GIT binary patch";
/// What git and diff write in place of the data.
const NO_DATA: &str = "Binary files ";
const DIGITS: &[u8; 85] =
    b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
/// The result is held in memory, and a few bytes of a delta can ask for any size.
const MAX_FILE_SIZE: usize = 1 << 30;

pub struct Binary<'a> {
    old_hash: &'a str,
    new_hash: &'a str,
    data: Data,
}

enum Data {
    Literal(Vec<u8>),
    Delta(Vec<u8>),
}

pub fn follows(cursor: &Cursor<'_>) -> bool {
    cursor.has_prefix(0, START) || cursor.has_prefix(0, NO_DATA)
}

impl<'a> Binary<'a> {
    /// Reads the forward block. The reverse block is left, and the caller skips it as prose.
    pub fn read(
        cursor: &mut Cursor<'a>,
        hashes: Option<(&'a str, &'a str)>,
    ) -> Result<Self, SyntaxError> {
        let line = cursor.line_number();
        let has_data = cursor.take().is_some_and(|it| it.starts_with(START.as_bytes()));
        let hashes = hashes.filter(|(old, new)| [old, new].iter().all(|it| it.len() >= 40));
        let (old_hash, new_hash) =
            hashes.filter(|(_, new)| has_data || is_null(new)).ok_or_else(|| {
                SyntaxError::at(line, "the binary file's data or full hashes are missing")
            })?;
        let data = if has_data { read_block(cursor) } else { Some(Data::Literal(Vec::new())) };
        let data =
            data.ok_or_else(|| SyntaxError::at(line, "the binary data is damaged or too large"))?;
        Ok(Self { old_hash, new_hash, data })
    }

    pub fn apply(&self, old: &[u8]) -> Result<Vec<u8>, &'static str> {
        if !has_hash(old, self.old_hash) {
            return Err("the binary patch was made from other content");
        }
        let new = match &self.data {
            Data::Literal(content) => Some(content.clone()),
            Data::Delta(delta) => apply_delta(old, delta),
        };
        new.filter(|new| has_hash(new, self.new_hash))
            .ok_or("the binary patch is damaged, or its result is too large")
    }
}

/// git's hash of a file that is not there.
fn is_null(hash: &str) -> bool {
    hash.bytes().all(|digit| digit == b'0')
}

fn has_hash(content: &[u8], hash: &str) -> bool {
    fn of<D: Digest>(content: &[u8]) -> String {
        let head = format!("blob {}\0", content.len());
        const_hex::encode(D::new().chain_update(head).chain_update(content).finalize())
    }
    match hash.len() {
        _ if is_null(hash) => content.is_empty(),
        40 => of::<Sha1>(content) == hash,
        _ => of::<Sha256>(content) == hash,
    }
}

fn read_block(cursor: &mut Cursor<'_>) -> Option<Data> {
    let (kind, size): (fn(Vec<u8>) -> Data, _) = match cursor.take_after("literal ") {
        Some(size) => (Data::Literal, size),
        None => (Data::Delta, cursor.take_after("delta ")?),
    };
    let size =
        std::str::from_utf8(size).ok()?.parse::<usize>().ok().filter(|&it| it <= MAX_FILE_SIZE)?;
    let mut deflated = Vec::new();
    while let Some(line) = cursor.take_after("").filter(|line| !line.is_empty()) {
        deflated.extend(decode_line(line)?);
    }
    let mut data = Vec::new();
    let decoder = flate2::read::ZlibDecoder::new(&deflated[..]);
    decoder.take(size as u64 + 1).read_to_end(&mut data).ok()?;
    (data.len() == size).then(|| kind(data))
}

/// A letter for the count of bytes, then five digits for every four bytes.
fn decode_line(line: &[u8]) -> Option<Vec<u8>> {
    let value = |digit: u8| memchr::memchr(digit, DIGITS);
    let (&letter, digits) = line.split_first().filter(|it| it.0.is_ascii_alphabetic())?;
    let count = value(letter)? - value(b'A')? + 1;
    if digits.len() != count.div_ceil(4) * 5 {
        return None;
    }
    let mut bytes = Vec::new();
    for group in digits.chunks(5) {
        let word = group.iter().try_fold(0, |sum, &digit| Some(sum * 85 + value(digit)?))?;
        bytes.extend(u32::try_from(word).ok()?.to_be_bytes());
    }
    bytes.truncate(count);
    Some(bytes)
}

/// The format is that of `gitformat-pack(5)`: two sizes, then instructions to copy or to insert.
fn apply_delta(old: &[u8], mut delta: &[u8]) -> Option<Vec<u8>> {
    let (old_size, new_size) = (read_size(&mut delta)?, read_size(&mut delta)?);
    if old_size != old.len() || new_size > MAX_FILE_SIZE {
        return None;
    }
    let mut new = Vec::new();
    while let Some(&instruction) = delta.split_off_first() {
        let piece = if instruction < 0x80 {
            delta.split_off(..usize::from(instruction))?
        } else {
            // Each low bit says whether a byte of the offset, then of the length, is written out.
            let mut fields = [0; 8];
            for bit in (0..7).filter(|bit| instruction >> bit & 1 == 1) {
                fields[bit] = *delta.split_off_first()?;
            }
            let fields = u64::from_le_bytes(fields);
            let (offset, length) = (fields as u32 as usize, (fields >> 32) as usize);
            old.get(offset..)?.get(..if length == 0 { 0x10000 } else { length })?
        };
        if new.len() + piece.len() > new_size {
            return None;
        }
        new.extend_from_slice(piece);
    }
    (new.len() == new_size).then_some(new)
}

/// Seven bits to a byte, lowest first.
fn read_size(delta: &mut &[u8]) -> Option<usize> {
    let mut size = 0;
    for shift in (0..usize::BITS).step_by(7) {
        let byte = *delta.split_off_first()?;
        size |= usize::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(size);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_delta_copies_and_inserts_within_its_sizes() {
        let delta = [6, 5, 0x91, 2, 3, 2, b'x', b'y'];
        assert_eq!(apply_delta(b"abcdef", &delta).unwrap(), b"cdexy");
        for length in 0..delta.len() {
            assert_eq!(apply_delta(b"abcdef", &delta[..length]), None);
        }
        assert_eq!(apply_delta(b"abcdef", &[6, 3, 0x91, 4, 3]), None);
    }
}
