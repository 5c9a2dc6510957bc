//! The format of `compress`, `.Z`. No well-kept crate reads it as a stream.

use std::io::{self, Read};

use super::ArchiveError;
use super::input::Input;

const FIRST_WIDTH: usize = 9;
const LITERALS: usize = 256;
/// Empties the table, in a file whose header allows that.
const CLEAR: usize = 256;

pub struct LzwDecoder<'a> {
    input: Input<'a>,
    max_width: usize,
    can_clear: bool,
    width: usize,
    /// For each code above the literals: an earlier code, and the byte that follows its text.
    table: Vec<(u16, u8)>,
    /// The last code, and the first byte of its text.
    previous: Option<(u16, u8)>,
    output: io::Cursor<Vec<u8>>,
}

impl<'a> LzwDecoder<'a> {
    pub fn new(mut input: Input<'a>) -> io::Result<Self> {
        let flags = input.read_vec(3)?[2];
        let (max_width, can_clear) = (usize::from(flags & 0x1f), flags & 0x80 != 0);
        if !(FIRST_WIDTH..=16).contains(&max_width) {
            return Err(damaged());
        }
        let (table, output) = (vec![(0, 0); usize::from(can_clear)], io::Cursor::default());
        Ok(Self { input, max_width, can_clear, width: FIRST_WIDTH, table, previous: None, output })
    }

    /// Codes come in groups of eight. When their width changes, the rest of the group is padding.
    /// Returns false at the end of the input.
    fn decode_group(&mut self) -> io::Result<bool> {
        let (width, mut bytes) = (self.width, [0; 16]);
        let size = self.input.peek(width)?.len();
        self.input.read_exact(&mut bytes[..size])?;
        let group = u128::from_le_bytes(bytes);
        for index in 0..size * 8 / width {
            let code = (group >> (index * width)) as usize & ((1 << width) - 1);
            if self.can_clear && code == CLEAR {
                self.table.truncate(1);
                (self.width, self.previous) = (FIRST_WIDTH, None);
                break;
            }
            self.decode(code)?;
            if self.next_code() == 1 << width && width < self.max_width {
                self.width += 1;
                break;
            }
        }
        Ok(size > 0)
    }

    fn next_code(&self) -> usize {
        LITERALS + self.table.len()
    }

    fn decode(&mut self, code: usize) -> io::Result<()> {
        let next_code = self.next_code();
        let text = self.output.get_mut();
        let (start, mut rest) = (text.len(), code);
        if code >= next_code {
            // The code that this very step defines: the previous text, and its own first byte.
            let (previous, first) =
                self.previous.filter(|_| code == next_code).ok_or_else(damaged)?;
            text.push(first);
            rest = previous.into();
        }
        while let Some(&(earlier, byte)) =
            rest.checked_sub(LITERALS).and_then(|it| self.table.get(it))
        {
            text.push(byte);
            rest = earlier.into();
        }
        let first = rest as u8;
        text.push(first);
        text[start..].reverse();
        if let Some((previous, _)) = self.previous.filter(|_| next_code < 1 << self.max_width) {
            self.table.push((previous, first));
        }
        self.previous = Some((code as u16, first));
        Ok(())
    }
}

impl Read for LzwDecoder<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.output.position() == self.output.get_ref().len() as u64 {
            self.output.get_mut().clear();
            self.output.set_position(0);
            while self.output.get_ref().len() < buffer.len() && self.decode_group()? {}
        }
        self.output.read(buffer)
    }
}

fn damaged() -> io::Error {
    ArchiveError::Damaged("`compress` stream").into()
}
