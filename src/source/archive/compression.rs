//! Recognising and undoing the compression around an archive.

use std::io::{self, BufRead, Read};

use flate2::bufread::GzDecoder;
use liblzma::bufread::XzDecoder;
use liblzma::stream::Stream;

use super::input::Input;
use super::lzip::LzipDecoder;
use super::lzw::LzwDecoder;
use super::{ArchiveError, tar};

/// A server may compress a tarball again. The limit stops a file that decompresses to itself.
const MAX_NESTING: usize = 4;
/// The longest header that is needed to tell a format, which is lzma's.
const MAGIC_SIZE: usize = 13;

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Gzip,
    Bzip2,
    Xz,
    Lzma,
    Lzip,
    Zstd,
    Lz4,
    Compress,
    /// A frame of metadata, which zstd and lz4 have in common.
    Skippable,
}

impl Format {
    fn of(start: &[u8]) -> Option<Self> {
        Some(match start {
            [0x1f, 0x8b, ..] => Self::Gzip,
            [0x1f, 0x9d, ..] => Self::Compress,
            [b'B', b'Z', b'h', b'1'..=b'9', ..] => Self::Bzip2,
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Self::Xz,
            [b'L', b'Z', b'I', b'P', ..] => Self::Lzip,
            [0x28, 0xb5, 0x2f, 0xfd, ..] => Self::Zstd,
            [0x04, 0x22, 0x4d, 0x18, ..] | [0x02, 0x21, 0x4c, 0x18, ..] => Self::Lz4,
            [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Self::Skippable,
            _ if is_lzma(start) => Self::Lzma,
            _ => return None,
        })
    }
}

/// lzma has no magic number: its header is the options, the dictionary's size and the content's.
fn is_lzma(start: &[u8]) -> bool {
    let [0..225, a, b, c, d, ref size @ ..] = *start else { return false };
    let dictionary = u32::from_le_bytes([a, b, c, d]);
    let size = size.first_chunk().map(|bytes| u64::from_le_bytes(*bytes));
    dictionary >= 4096
        && [1, 3].contains(&(dictionary >> dictionary.trailing_zeros()))
        && size.is_some_and(|size| size == u64::MAX || (1..1 << 40).contains(&size))
}

pub fn is_compressed(input: &mut Input<'_>) -> io::Result<bool> {
    let start = input.peek(tar::BLOCK)?;
    // A tar file starts with a file's name, which may look like anything.
    Ok(!tar::is_start(start) && Format::of(start).is_some())
}

pub fn decompress(mut input: Input<'_>) -> io::Result<Input<'_>> {
    for _ in 0..=MAX_NESTING {
        if !is_compressed(&mut input)? {
            return Ok(input);
        }
        input = Input::new(Streams(Decoder::open(input)?));
    }
    Err(ArchiveError::Nested(MAX_NESTING).into())
}

/// Decompresses concatenated streams. Trailing data, such as zeros that pad a block, is ignored.
struct Streams<'a>(Option<Decoder<'a>>);

impl Read for Streams<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(decoder) = self.0.as_mut().filter(|_| !buffer.is_empty()) {
            match decoder.reader().read(buffer) {
                Ok(0) => self.0 = self.0.take().map_or(Ok(None), Decoder::next)?,
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                    return Err(ArchiveError::Truncated.into());
                }
                result => return result,
            }
        }
        Ok(0)
    }
}

/// Each decoder reads one stream, and no byte past its end.
enum Decoder<'a> {
    Gzip(Box<GzDecoder<Input<'a>>>),
    Bzip2(bzip2::bufread::BzDecoder<Input<'a>>),
    Xz(Box<XzDecoder<Input<'a>>>),
    Zstd(zstd::Decoder<'static, Input<'a>>),
    Lz4(Box<lz4_flex::frame::FrameDecoder<Input<'a>>>),
    Lzip(Box<LzipDecoder<'a>>),
    /// A format that consumes all remaining input.
    Last(Box<dyn Read + 'a>),
}

impl<'a> Decoder<'a> {
    /// `None` if the input does not start with a compressed stream.
    fn open(mut input: Input<'a>) -> io::Result<Option<Self>> {
        let xz = |input, stream| Box::new(XzDecoder::new_stream(input, stream));
        while let Some(format) = Format::of(input.peek(MAGIC_SIZE)?) {
            return Ok(Some(match format {
                Format::Skippable => {
                    let mut header = [0; 8];
                    input.read_exact(&mut header)?;
                    input.skip(u64::from_le_bytes(header) >> 32)?;
                    continue;
                }
                Format::Gzip => Self::Gzip(Box::new(GzDecoder::new(input))),
                Format::Bzip2 => Self::Bzip2(bzip2::bufread::BzDecoder::new(input)),
                Format::Xz => Self::Xz(xz(input, Stream::new_stream_decoder(u64::MAX, 0)?)),
                Format::Lzma => Self::Last(xz(input, Stream::new_lzma_decoder(u64::MAX)?)),
                Format::Zstd => Self::Zstd(zstd::Decoder::with_buffer(input)?.single_frame()),
                Format::Lz4 => Self::Lz4(Box::new(lz4_flex::frame::FrameDecoder::new(input))),
                Format::Lzip => Self::Lzip(Box::new(LzipDecoder::new(input)?)),
                Format::Compress => Self::Last(Box::new(LzwDecoder::new(input)?)),
            }));
        }
        Ok(None)
    }

    fn reader(&mut self) -> &mut dyn Read {
        match self {
            Self::Gzip(decoder) => decoder,
            Self::Bzip2(decoder) => decoder,
            Self::Xz(decoder) => decoder,
            Self::Zstd(decoder) => decoder,
            Self::Lz4(decoder) => decoder,
            Self::Lzip(decoder) => decoder,
            Self::Last(decoder) => decoder,
        }
    }

    fn next(self) -> io::Result<Option<Self>> {
        Self::open(match self {
            Self::Gzip(decoder) => decoder.into_inner(),
            Self::Bzip2(decoder) => decoder.into_inner(),
            Self::Zstd(decoder) => decoder.finish(),
            Self::Lz4(decoder) => decoder.into_inner(),
            Self::Lzip(decoder) => decoder.finish()?,
            Self::Xz(decoder) => {
                // xz allows zeros between streams.
                let mut input = decoder.into_inner();
                while input.peek(1)? == [0] {
                    input.consume(1);
                }
                input
            }
            Self::Last(_) => return Ok(None),
        })
    }
}
