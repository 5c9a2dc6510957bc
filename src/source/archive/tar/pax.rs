//! The records of a pax header, which override the fields of the header after it.

use crate::source::archive::ArchiveError;
use crate::source::archive::fields::{number, until_nul};

pub const CAPABILITY: &str = "SCHILY.xattr.security.capability";

#[derive(Default)]
pub struct Records(Vec<(Vec<u8>, Vec<u8>)>);

impl Records {
    /// Each record is `LENGTH KEY=VALUE\n`. A value may hold any byte, a line end too.
    pub fn parse(mut data: &[u8]) -> Result<Self, ArchiveError> {
        let mut records = Vec::new();
        while data.first().is_some_and(|&byte| byte != 0) {
            let (key, value);
            (key, value, data) = split_record(data).ok_or_else(damaged)?;
            if [&b"path"[..], b"linkpath", b"size", b"uid", b"gid", CAPABILITY.as_bytes()]
                .contains(&key)
                || key.starts_with(b"GNU.sparse.")
            {
                records.push((key.to_vec(), value.to_vec()));
            }
        }
        Ok(Self(records))
    }

    pub fn all<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a [u8]> {
        self.0.iter().filter(move |(it, _)| it == key.as_bytes()).map(|(_, value)| &value[..])
    }

    /// The last record counts, and an empty one undoes those before it.
    pub fn text<'a>(&'a self, key: &'a str) -> Option<&'a [u8]> {
        self.all(key).last().map(until_nul).filter(|value| !value.is_empty())
    }

    pub fn number(&self, key: &str) -> Result<Option<u64>, ArchiveError> {
        self.text(key).map(|value| number(value, 10).ok_or_else(damaged)).transpose()
    }
}

/// The first record's key and value, and the data after it.
fn split_record(data: &[u8]) -> Option<(&[u8], &[u8], &[u8])> {
    let digits = memchr::memchr(b' ', data)?;
    let (record, rest) = data.split_at_checked(number(&data[..digits], 10)?.try_into().ok()?)?;
    let pair = record.get(digits + 1..)?.strip_suffix(b"\n")?;
    let equals = memchr::memchr(b'=', pair)?;
    Some((&pair[..equals], &pair[equals + 1..], rest))
}

fn damaged() -> ArchiveError {
    ArchiveError::Damaged("pax header")
}
