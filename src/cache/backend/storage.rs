//! What every backend offers: named objects that can be read, written, listed and removed.

use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;

use crate::net::NetError;
use crate::runtime::CancelToken;

/// The folders of a cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Records,
    /// The record that was last pushed for each step name.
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
    /// The format, and the marker of a running `gc`.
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
    /// The same storage, with requests that are cancelled by `cancel`.
    fn with_cancel(self: Arc<Self>, cancel: CancelToken) -> Arc<dyn Backend>;

    /// Fails for an object of more than `limit` bytes.
    fn get(&self, name: &Name, limit: u64) -> Result<Option<Vec<u8>>, NetError>;

    fn stat(&self, name: &Name) -> Result<Option<Stat>, NetError>;

    fn put(&self, name: &Name, content: Bytes) -> Result<(), NetError>;

    /// Writes an object that the caller has just found missing. If the storage supports conditional
    /// writes, an object that another writer has created meanwhile is kept.
    fn create(&self, name: &Name, content: Bytes) -> Result<(), NetError> {
        self.put(name, content)
    }

    /// The ids of all objects of a kind, each with its `Stat` if the listing includes it.
    fn list(&self, kind: Kind) -> Result<Vec<(String, Option<Stat>)>, NetError>;

    /// Removing what is not there succeeds.
    fn delete(&self, name: &Name) -> Result<(), NetError>;
}

impl Kind {
    pub fn named(self, id: impl ToString) -> Name {
        Name { kind: self, id: id.to_string() }
    }

    pub(super) fn folder(self) -> &'static str {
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

impl Name {
    /// The object that marks storage as a cache. It is the first that a run reads.
    pub fn format() -> Self {
        Kind::Meta.named("format")
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind.folder(), self.id)
    }
}

pub(super) fn is_hash(id: &str) -> bool {
    id.len() == 64 && id.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}
