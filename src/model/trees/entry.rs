//! What a tree holds at each path.

use std::collections::BTreeMap;
use std::fmt;

use crate::model::{BlobHash, PERMISSION_BITS, TreePath};

/// The time of every file in the store, in a build and in an image: the start of 1980, which is
/// the earliest that a zip file, and so a wheel, can hold.
pub const FIXED_TIME: u32 = 315_532_800;

/// The time of a patched file in a build: a day later, so that Make remakes what depends on it.
pub const PATCHED_TIME: u32 = FIXED_TIME + 24 * 3600;

/// Permission bits and the sticky bit. Setuid and setgid are dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Mode(u16);

impl Mode {
    pub const FOLDER: Self = Self(0o755);
    pub const FILE: Self = Self(0o644);
    pub const PROGRAM: Self = Self(0o755);
    pub const READ_ONLY: Self = Self(0o444);

    pub fn new(bits: u32) -> Self {
        Self((bits & PERMISSION_BITS) as u16)
    }

    /// Keeps only whether the owner may execute, so that a checkout's umask changes nothing.
    pub fn portable(bits: u32) -> Self {
        if bits & 0o100 == 0 { Self::FILE } else { Self::PROGRAM }
    }

    pub fn bits(self) -> u32 {
        self.0.into()
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:o}", self.0)
    }
}

/// A file's content and mode: the unit that the store keeps once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Blob {
    pub hash: BlobHash,
    pub size: u64,
    pub mode: Mode,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Entry {
    Folder(Mode),
    File(Blob),
    Symlink(Box<[u8]>),
}

impl Entry {
    pub fn is_folder(&self) -> bool {
        matches!(self, Self::Folder(_))
    }
}

pub(super) type Entries = BTreeMap<TreePath, Entry>;
