//! Dumb storage: named objects that can be read, written, listed and removed.

mod archive;
mod folder;
mod http;
mod oci;
mod s3;

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::SystemTime;

pub use archive::Archive;
use bytes::Bytes;
pub use folder::Folder;
pub use s3::Aws;
use url::Url;

use crate::net::{Net, NetError, RepositoryName, shown};

/// The folders of a cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Records,
    Latest,
    /// The records of builds that were stopped part of the way.
    Saved,
    /// Frozen releases, by name.
    Releases,
    Manifests,
    Packs,
    /// What running pushes are about to name in a record.
    Leases,
    /// One for each running `gc`.
    Sweepers,
    Meta,
}

/// `id` is a hash or a fixed word, and so safe in a path, an address and a tag.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Name {
    pub kind: Kind,
    pub id: String,
}

#[derive(Clone, Copy, Debug)]
pub struct Stat {
    pub size: u64,
    pub modified: SystemTime,
}

/// A missing object is `Ok(None)`; only a failure is `Err`. No reader ever sees half an object.
pub trait Backend: Send + Sync {
    /// Fails for an object of more than `limit` bytes.
    fn get(&self, name: &Name, limit: u64) -> Result<Option<Vec<u8>>, NetError>;

    fn stat(&self, name: &Name) -> Result<Option<Stat>, NetError>;

    fn put(&self, name: &Name, content: Bytes) -> Result<(), NetError>;

    /// Writes an object that the caller has just found missing. Where the storage can tell that
    /// another writer has got there since, that one's stays.
    fn create(&self, name: &Name, content: Bytes) -> Result<(), NetError> {
        self.put(name, content)
    }

    /// The ids of a kind, each with its `Stat` where the listing holds that.
    fn list(&self, kind: Kind) -> Result<Vec<(String, Option<Stat>)>, NetError>;

    /// Removing what is not there succeeds.
    fn delete(&self, name: &Name) -> Result<(), NetError>;
}

impl Kind {
    pub fn named(self, id: impl ToString) -> Name {
        Name { kind: self, id: id.to_string() }
    }

    fn folder(self) -> &'static str {
        match self {
            Self::Records => "records",
            Self::Latest => "latest",
            Self::Saved => "saved",
            Self::Releases => "releases",
            Self::Manifests => "manifests",
            Self::Packs => "packs",
            Self::Leases => "leases",
            Self::Sweepers => "sweepers",
            Self::Meta => "meta",
        }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind.folder(), self.id)
    }
}

fn is_hash(id: &str) -> bool {
    id.len() == 64 && id.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

/// Where a cache is. It is shown without credentials.
#[derive(Clone, PartialEq, Eq)]
pub enum Address {
    Folder(PathBuf),
    Http(Url),
    S3(Url),
    Oci(RepositoryName),
}

impl Address {
    pub fn open<'a>(&self, net: &'a Net, aws: &Aws) -> Result<Box<dyn Backend + 'a>, &'static str> {
        Ok(match self {
            Self::Folder(path) => Box::new(folder::Folder(path.clone())),
            Self::Http(url) => Box::new(http::Http::new(net, url)),
            Self::S3(url) => Box::new(s3::S3::new(net, url, aws)?),
            Self::Oci(name) => Box::new(oci::Oci::new(net, name.clone())),
        })
    }
}

impl FromStr for Address {
    /// Never repeats the text, which may hold a password.
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str =
            "a cache's address starts with file:///, http://, https://, s3:// or oci://";
        let url = || {
            Url::parse(text.trim())
                .ok()
                .filter(|url| url.has_host() || url.scheme() == "file")
                .ok_or(EXPECTED)
        };
        if text.starts_with(['/', '.', '~']) {
            return Err("write a folder as an address, as in file:///srv/cache");
        }
        match text.trim().split_once("://").ok_or(EXPECTED)? {
            ("file", _) => url()?
                .to_file_path()
                .map(Self::Folder)
                .map_err(|()| "a folder's address has three slashes, as in file:///srv/cache"),
            ("http" | "https", _) => url().map(Self::Http),
            ("s3", _) => url().map(Self::S3),
            ("oci", rest) => rest.parse().map(Self::Oci),
            ("oci+http", rest) => format!("http://{rest}").parse().map(Self::Oci),
            _ => Err(EXPECTED),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(path) => {
                f.write_str(&Url::from_file_path(path).map(String::from).unwrap_or_default())
            }
            Self::Http(url) => f.write_str(&shown(url)),
            Self::S3(url) => f.write_str(&s3::shown(url)),
            Self::Oci(name) => {
                write!(f, "oci{}://{name}", if name.is_plain() { "+http" } else { "" })
            }
        }
    }
}

crate::model::serde_as_text!(Address);
