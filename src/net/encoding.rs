//! `Content-Encoding`. rdrv asks for none, but object stores and some proxies send one anyway.
//!
//! The header has two uses. Mostly the server has compressed the file for the transfer, and that
//! must be undone. But many servers also put it on a `.tar.gz`, and send the file as it is.

use std::io::{self, BufRead, Read};

use reqwest::header::{self, HeaderMap};
use url::Url;

/// Enough bytes to recognise a tar file.
const START_SIZE: u64 = 512;

#[derive(Clone, Copy, PartialEq)]
pub enum Coding {
    Gzip,
    Deflate,
    Zstd,
    Brotli,
}

impl Coding {
    /// In the order in which they are undone. Words that name no compression are left out:
    /// `identity`, and mistakes such as `UTF-8`.
    pub fn all_in(headers: &HeaderMap) -> Vec<Self> {
        let values = headers.get_all(header::CONTENT_ENCODING).iter();
        let names = values.filter_map(|value| value.to_str().ok()).flat_map(|it| it.split(','));
        let codings = names.filter_map(|name| match name.trim().to_ascii_lowercase().as_str() {
            "gzip" | "x-gzip" => Some(Self::Gzip),
            "deflate" => Some(Self::Deflate),
            "zstd" => Some(Self::Zstd),
            "br" => Some(Self::Brotli),
            _ => None,
        });
        codings.rev().collect()
    }

    /// Content that lacks this coding's magic number is passed through unchanged.
    pub fn decoder<'a>(self, mut body: impl BufRead + 'a) -> io::Result<Box<dyn Read + 'a>> {
        let start = body.fill_buf()?;
        let is_zlib =
            matches!(*start, [a, b, ..] if a & 0x0f == 8 && u16::from_be_bytes([a, b]) % 31 == 0);
        let is_plain = start.is_empty() || self.is_start(start) == Some(false);
        Ok(match self {
            _ if is_plain => Box::new(body),
            Self::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(body)),
            Self::Deflate if is_zlib => Box::new(flate2::bufread::ZlibDecoder::new(body)),
            // Against the standard, some servers leave out zlib's wrapper.
            Self::Deflate => Box::new(flate2::bufread::DeflateDecoder::new(body)),
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(body)?),
            Self::Brotli => Box::new(brotli_decompressor::Decompressor::new(body, 64 << 10)),
        })
    }

    /// Whether the body is the file itself, and the header only describes the file. `addresses` are
    /// the one that was asked for and the one that answered.
    pub fn is_part_of_file(self, body: impl BufRead, addresses: [&Url; 2]) -> io::Result<bool> {
        let mut start = Vec::new();
        // Corrupt data is reported later, when the whole body is decoded.
        let _ = self.decoder(body)?.take(START_SIZE).read_to_end(&mut start);
        let is_named = |endings: &[&str]| {
            let mut paths = addresses.iter().map(|url| url.path().to_ascii_lowercase());
            paths.any(|path| endings.iter().any(|ending| path.ends_with(ending)))
        };
        let is_tar = start.get(257..262) == Some(b"ustar");
        let is_compressed_twice = self.is_start(&start) == Some(true);
        Ok(!is_compressed_twice && (is_named(self.endings()) || is_tar && !is_named(&[".tar"])))
    }

    /// `None` for a coding that has no magic number.
    fn is_start(self, start: &[u8]) -> Option<bool> {
        match self {
            Self::Gzip => Some(start.starts_with(&[0x1f, 0x8b])),
            Self::Zstd => Some(matches!(
                start,
                [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..]
            )),
            Self::Deflate | Self::Brotli => None,
        }
    }

    fn endings(self) -> &'static [&'static str] {
        match self {
            Self::Gzip => &[".gz", ".tgz", ".svgz"],
            Self::Zstd => &[".zst", ".tzst"],
            Self::Brotli => &[".br"],
            Self::Deflate => &[],
        }
    }
}
