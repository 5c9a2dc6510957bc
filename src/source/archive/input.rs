//! A buffered stream that supports peeking.

use std::io::{self, BufRead, Read};

use super::ArchiveError;
use crate::model::ByteSize;
use crate::model::limits::LimitExceeded;

const CAPACITY: usize = 64 << 10;
const MAX_PADDING: u64 = 1 << 30;
static ZEROS: [u8; CAPACITY] = [0; CAPACITY];

pub struct Input<'a> {
    source: Box<dyn Read + 'a>,
    buffer: Box<[u8]>,
    start: usize,
    end: usize,
}

impl<'a> Input<'a> {
    pub fn new(source: impl Read + 'a) -> Self {
        Self { source: Box::new(source), buffer: vec![0; CAPACITY].into(), start: 0, end: 0 }
    }

    /// Returns the next `count` bytes without consuming them. Fewer are returned only at the end of
    /// the stream.
    pub fn peek(&mut self, count: usize) -> io::Result<&[u8]> {
        if self.end - self.start < count {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        while self.end - self.start < count {
            match self.source.read(&mut self.buffer[self.end..]) {
                Ok(0) => break,
                Ok(read) => self.end += read,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(&self.buffer[self.start..self.end.min(self.start + count)])
    }

    /// The caller has checked that `count` bytes fit in memory.
    pub fn read_vec(&mut self, count: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.take(count).read_to_end(&mut bytes)?;
        if bytes.len() as u64 == count { Ok(bytes) } else { Err(ArchiveError::Truncated.into()) }
    }

    pub fn skip(&mut self, count: u64) -> io::Result<()> {
        if self.skip_up_to(count)? == count { Ok(()) } else { Err(ArchiveError::Truncated.into()) }
    }

    pub fn skip_up_to(&mut self, count: u64) -> io::Result<u64> {
        io::copy(&mut self.take(count), &mut io::sink())
    }

    /// Reads what follows the end of an archive, since the compressor's checksum comes last.
    /// Returns whether that was only zeros.
    pub fn finish(mut self) -> io::Result<bool> {
        let (mut size, mut is_blank) = (0, true);
        while let rest @ [_, ..] = self.fill_buf()? {
            let count = rest.len();
            is_blank &= *rest == ZEROS[..count];
            self.consume(count);
            size += count as u64;
            if size > MAX_PADDING {
                return Err(LimitExceeded::Headers(ByteSize(MAX_PADDING)).into());
            }
        }
        Ok(is_blank)
    }
}

impl Read for Input<'_> {
    fn read(&mut self, to: &mut [u8]) -> io::Result<usize> {
        if self.start == self.end && to.len() >= CAPACITY {
            return self.source.read(to);
        }
        self.fill_buf()?.read(to).inspect(|&count| self.consume(count))
    }
}

impl BufRead for Input<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.peek(1)?;
        Ok(&self.buffer[self.start..self.end])
    }

    fn consume(&mut self, count: usize) {
        self.start = self.end.min(self.start + count);
    }
}
