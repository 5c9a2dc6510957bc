//! Parallel gzip, whose output does not depend on the number of cores.
//!
//! The input is cut into blocks of one size and each becomes a gzip member of its own. A run of
//! members is a valid gzip file.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::mpsc::{self, Receiver};

use flate2::Compression;
use flate2::write::GzEncoder;

const BLOCK: usize = 1 << 20;
/// Bounds the memory held, whatever the number of cores.
const MAX_IN_FLIGHT: usize = 32;
/// A fast level, because the user waits for packing after the last build.
const LEVEL: Compression = Compression::new(2);

pub struct ParallelGzip<W> {
    to: W,
    block: Vec<u8>,
    in_flight: VecDeque<Receiver<io::Result<Vec<u8>>>>,
}

impl<W: Write> ParallelGzip<W> {
    pub fn new(to: W) -> Self {
        Self { to, block: Vec::with_capacity(BLOCK), in_flight: VecDeque::new() }
    }

    pub fn finish(mut self) -> io::Result<W> {
        self.send_block();
        self.drain_to(0)?;
        Ok(self.to)
    }

    fn send_block(&mut self) {
        let block = std::mem::replace(&mut self.block, Vec::with_capacity(BLOCK));
        let (sender, receiver) = mpsc::channel();
        rayon::spawn(move || {
            let mut encoder = GzEncoder::new(Vec::with_capacity(BLOCK / 2), LEVEL);
            // The receiver is gone if the writer has failed meanwhile.
            let _ = sender.send(encoder.write_all(&block).and_then(|()| encoder.finish()));
        });
        self.in_flight.push_back(receiver);
    }

    fn drain_to(&mut self, most: usize) -> io::Result<()> {
        let surplus = self.in_flight.len().saturating_sub(most);
        self.in_flight
            .drain(..surplus)
            .try_for_each(|member| self.to.write_all(&member.recv().map_err(io::Error::other)??))
    }
}

impl<W: Write> Write for ParallelGzip<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.block.len() == BLOCK {
            self.send_block();
            self.drain_to(MAX_IN_FLIGHT.min(2 * rayon::current_num_threads()))?;
        }
        let count = bytes.len().min(BLOCK - self.block.len());
        self.block.extend_from_slice(&bytes[..count]);
        Ok(count)
    }

    /// Does nothing: a block that was cut short would change the output.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn the_output_is_gzip_and_does_not_depend_on_how_it_was_written() {
        let input: Vec<u8> = (0..BLOCK * 2 + 7).map(|n| (n % 251 * (n >> 12)) as u8).collect();
        let compress = |piece| {
            let mut gzip = ParallelGzip::new(Vec::new());
            input.chunks(piece).for_each(|piece| gzip.write_all(piece).unwrap());
            gzip.finish().unwrap()
        };
        let compressed = compress(1000);
        assert_eq!(compressed, compress(input.len()));
        let mut output = Vec::new();
        flate2::read::MultiGzDecoder::new(&compressed[..]).read_to_end(&mut output).unwrap();
        assert_eq!(output, input);
    }
}
