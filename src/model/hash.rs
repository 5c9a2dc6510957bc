//! A distinct type for each kind of hash, so that one cannot stand in for another.

use std::fmt;
use std::io::{self, Write};
use std::str::FromStr;

use sha2::Digest;

#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not a hash of 64 hexadecimal digits")]
pub struct InvalidHash(String);

macro_rules! hash_type {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name([u8; 32]);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&blake3::Hash::from(self.0).to_hex())
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }

        impl FromStr for $name {
            type Err = InvalidHash;

            fn from_str(text: &str) -> Result<Self, InvalidHash> {
                // Without the length, the crate would also take a leading `0x`.
                let bytes = const_hex::decode_to_array(text).ok().filter(|_| text.len() == 64);
                bytes.map(Self).ok_or_else(|| InvalidHash(text.to_owned()))
            }
        }

        super::serde_as_text!($name);
    };
}

macro_rules! blake3_type {
    ($(#[$doc:meta])* $name:ident) => {
        hash_type!($(#[$doc])* $name);

        impl $name {
            pub fn of(bytes: &[u8]) -> Self {
                blake3::hash(bytes).into()
            }
        }

        impl From<blake3::Hash> for $name {
            fn from(hash: blake3::Hash) -> Self {
                Self(hash.into())
            }
        }
    };
}

blake3_type!(
    /// The BLAKE3 of a file's content.
    BlobHash
);
blake3_type!(
    /// The BLAKE3 of a tree's manifest.
    TreeHash
);
blake3_type!(
    /// The BLAKE3 of a step's [`Document`](super::Document).
    Key
);
hash_type!(
    /// The checksum that the outside world uses: downloads, packages, image layers.
    Sha256
);

impl Key {
    /// The first 62 bits, which fit a file offset.
    pub fn prefix(&self) -> i64 {
        (leading_number(&self.0) >> 2).cast_signed()
    }
}

impl BlobHash {
    /// The first 64 bits.
    pub fn number(&self) -> u64 {
        leading_number(&self.0)
    }
}

fn leading_number(&[a, b, c, d, e, f, g, h, ..]: &[u8; 32]) -> u64 {
    u64::from_be_bytes([a, b, c, d, e, f, g, h])
}

impl Sha256 {
    pub fn of(bytes: &[u8]) -> Self {
        Self(sha2::Sha256::digest(bytes).into())
    }
}

/// Passes bytes on to another writer, and takes their SHA-256 and their count on the way.
pub struct Sha256Writer<W> {
    inner: W,
    hasher: sha2::Sha256,
    size: u64,
}

impl<W> Sha256Writer<W> {
    pub fn new(inner: W) -> Self {
        Self { inner, hasher: sha2::Sha256::new(), size: 0 }
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn finish(self) -> (W, Sha256) {
        (self.inner, Sha256(self.hasher.finalize().into()))
    }
}

impl<W: Write> Write for Sha256Writer<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.inner.write(bytes)?;
        self.hasher.update(&bytes[..written]);
        self.size += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_has_its_own_place_in_the_lock_file() {
        let key: Key = format!("ff000000000001{}", "0".repeat(50)).parse().unwrap();
        assert_eq!(key.prefix(), 0x3fc0_0000_0000_0040);
    }

    #[test]
    fn a_writer_hashes_and_counts_what_passes_through() {
        let mut writer = Sha256Writer::new(Vec::new());
        writer.write_all(b"ab").and_then(|()| writer.write_all(b"cde")).unwrap();
        assert_eq!(writer.size(), 5);
        assert_eq!(writer.finish(), (b"abcde".to_vec(), Sha256::of(b"abcde")));
    }

    #[test]
    fn a_hash_is_64_digits_and_nothing_else() {
        let hash = Sha256::of(b"");
        let text = hash.to_string();
        assert_eq!(text.to_uppercase().parse::<Sha256>().unwrap(), hash);
        for wrong in [format!("0x{text}"), format!("0x{}", &text[2..]), text[1..].to_owned()] {
            assert!(wrong.parse::<Sha256>().is_err(), "{wrong}");
        }
    }
}
