//! A signed record, as a cache holds it.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::signing::{PublicKey, Signature, SigningKey};
use crate::cache::backend::{Kind, Name};
use crate::model::{BlobHash, ByteSize, Document, Key, Record, TreeHash};

pub const FORMAT: u32 = 1;
pub const MAX_ENTRY_SIZE: u64 = 64 << 20;

/// Where an entry is stored. The slot is signed too, so an entry cannot be moved to another.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Slot {
    /// A key's output.
    Output(Key),
    /// What was last pushed under one step name and track.
    Latest(BlobHash),
    /// How far a build of this key has got.
    Saved(Key),
    /// A frozen release.
    Release(BlobHash),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    format: u32,
    pub record: Record,
    /// The trees whose packs hold this tree's files: the tree itself, or the inputs that it was selected from.
    pub contents: Vec<Content>,
    /// When it was last written, in seconds since 1970.
    pub pushed: i64,
    #[serde(default)]
    pub signatures: Vec<Signature>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Content {
    pub tree: TreeHash,
    pub packs: Vec<Packed>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Packed {
    pub id: BlobHash,
    /// Compressed.
    pub size: u64,
}

/// Why one entry of a cache cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum Flaw {
    #[error("it is not a record")]
    Malformed,
    #[error("it is unsigned")]
    Unsigned,
    #[error("it is signed by {0}, which is not trusted (see `--trust`)")]
    Untrusted(PublicKey),
    #[error("its signature does not match, so it has been altered")]
    Altered,
    #[error("it is the record of another key")]
    OtherKey,
    #[error("`{0}` is missing")]
    Missing(String),
    #[error("`{0}` does not match its hash, so it has been altered or damaged")]
    Damaged(String),
    #[error("`{0}` is not a tree, or has a path that leads out of it")]
    Unsafe(String),
    #[error("`{0}` stands for more than {1}, which is the limit")]
    TooLarge(String, ByteSize),
}

impl Slot {
    pub fn release(name: &str) -> Self {
        Self::Release(BlobHash::of(name.as_bytes()))
    }

    /// For the graph of one cluster run. Like saved work, it is soon useless, and `gc` removes it by age.
    pub fn temporary_release(name: &str) -> Self {
        Self::Saved(Document::of_release(name).key())
    }

    pub fn latest(track: &str, step: &str) -> Self {
        Self::Latest(BlobHash::of(format!("{track}\0{step}").as_bytes()))
    }

    pub fn name(self) -> Name {
        match self {
            Self::Output(key) => Kind::Records.named(key),
            Self::Latest(id) => Kind::Latest.named(id),
            Self::Saved(key) => Kind::Saved.named(key),
            Self::Release(id) => Kind::Releases.named(id),
        }
    }
}

impl Entry {
    pub fn new(record: Record, contents: Vec<Content>) -> Self {
        Self { format: FORMAT, record, contents, pushed: 0, signatures: Vec::new() }
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Flaw> {
        serde_json::from_slice(bytes)
            .ok()
            .filter(|entry: &Self| entry.format == FORMAT)
            .ok_or(Flaw::Malformed)
    }

    /// An entry without files still lets readers find the keys of what depends on it.
    pub fn has_files(&self) -> bool {
        !self.contents.is_empty()
    }

    pub fn with_signatures(self, signatures: Vec<Signature>) -> Self {
        Self { signatures, ..self }
    }

    /// Keeps others' valid signatures, so that teams that trust only their own keys can share the entry.
    pub fn signed(mut self, slot: Slot, key: &SigningKey) -> Bytes {
        let message = self.message(slot);
        self.signatures
            .retain(|signature| signature.key != key.public() && signature.covers(&message));
        self.signatures.push(key.sign(&message));
        self.pushed = jiff::Timestamp::now().as_second();
        self.encode()
    }

    /// Needs no key: where the files are is not signed.
    pub fn without_files(self) -> Bytes {
        Self { contents: Vec::new(), ..self }.encode()
    }

    pub fn unsigned(self) -> Bytes {
        self.encode()
    }

    fn encode(&self) -> Bytes {
        serde_json::to_vec(self).expect("an entry has only text as map keys").into()
    }

    pub fn check(&self, slot: Slot, trusted: &[PublicKey]) -> Result<(), Flaw> {
        if matches!(slot, Slot::Output(key) | Slot::Saved(key) if key != self.record.key) {
            return Err(Flaw::OtherKey);
        }
        let first = self.signatures.first().ok_or(Flaw::Unsigned)?;
        let mut ours =
            self.signatures.iter().filter(|signature| trusted.contains(&signature.key)).peekable();
        ours.peek().ok_or(Flaw::Untrusted(first.key))?;
        let message = self.message(slot);
        let is_sound = ours.any(|signature| signature.covers(&message))
            && self.record.document.key() == self.record.key;
        if is_sound { Ok(()) } else { Err(Flaw::Altered) }
    }

    /// The manifests and packs that it needs.
    pub fn objects(&self) -> impl Iterator<Item = Name> {
        let own = self.has_files().then_some(self.record.tree);
        let trees = self.contents.iter().map(|content| content.tree).chain(own);
        let packs = self.contents.iter().flat_map(|content| &content.packs);
        trees
            .map(|tree| Kind::Manifests.named(tree))
            .chain(packs.map(|pack| Kind::Packs.named(pack.id)))
    }

    /// The signed bytes. Other fields are checked against these by hash, or cannot change what a reader gets.
    fn message(&self, slot: Slot) -> Vec<u8> {
        let Record { key, tree, attributes, .. } = &self.record;
        let mut message = format!("rdrv cache {FORMAT}\0{}\0{key}\0{tree}", slot.name());
        message.extend(attributes.iter().map(|it| format!("\0{}", it.hash())));
        message.into_bytes()
    }
}
