//! One member of an lzip file: an lzma stream between a header and a checksum of lzip's own.

use std::io::{self, Chain, Cursor, Read};

use flate2::CrcReader;
use liblzma::bufread::XzDecoder;
use liblzma::stream::Stream;

use super::ArchiveError;
use super::input::Input;

/// The only options that lzip uses, as the `.lzma` format writes them.
const LZMA_OPTIONS: u8 = 0x5d;

pub struct LzipDecoder<'a>(CrcReader<XzDecoder<Chain<Cursor<Vec<u8>>, Input<'a>>>>);

impl<'a> LzipDecoder<'a> {
    pub fn new(mut input: Input<'a>) -> io::Result<Self> {
        let [.., 1, size_code] = input.read_vec(6)?[..] else { return Err(damaged()) };
        // The top three bits only make the dictionary a little smaller.
        let dictionary = 1u32 << (size_code & 0x1f);
        let header = [&[LZMA_OPTIONS][..], &dictionary.to_le_bytes(), &u64::MAX.to_le_bytes()];
        let (lzma, stream) = (Cursor::new(header.concat()), Stream::new_lzma_decoder(u64::MAX)?);
        Ok(Self(CrcReader::new(XzDecoder::new_stream(lzma.chain(input), stream))))
    }

    /// Checks what has been read, and gives back the input after the member.
    pub fn finish(self) -> io::Result<Input<'a>> {
        let checksum = self.0.crc().sum().to_le_bytes();
        let (_, mut input) = self.0.into_inner().into_inner().into_inner();
        if input.read_vec(20)?.starts_with(&checksum) { Ok(input) } else { Err(damaged()) }
    }
}

impl Read for LzipDecoder<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

fn damaged() -> io::Error {
    ArchiveError::Damaged("lzip stream").into()
}
