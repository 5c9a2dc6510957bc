//! The names of the files and folders in a store. They are part of its format.

use std::path::Path;

use crate::model::{Blob, Mode};

pub const FORMAT_FILE: &str = "format";
pub const GC_LOCK: &str = "gc.lock";
pub const STEP_LOCKS: &str = "steps.lock";

/// The folders of a store.
#[derive(Clone, Copy)]
pub enum Area {
    Blobs,
    Trees,
    Records,
    RemoteRecords,
    Saved,
    Logs,
    History,
    Checkouts,
    Results,
    Audits,
    Roots,
    Downloads,
    Scans,
    Receipts,
    Used,
    Clones,
    BuildDirs,
    Sessions,
}

impl Area {
    pub const ALL: [Self; 18] = [
        Self::Blobs,
        Self::Trees,
        Self::Records,
        Self::RemoteRecords,
        Self::Saved,
        Self::Logs,
        Self::History,
        Self::Checkouts,
        Self::Results,
        Self::Audits,
        Self::Roots,
        Self::Downloads,
        Self::Scans,
        Self::Receipts,
        Self::Used,
        Self::Clones,
        Self::BuildDirs,
        Self::Sessions,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Blobs => "blobs",
            Self::Trees => "trees",
            Self::Records => "records",
            Self::RemoteRecords => "notes",
            Self::Saved => "saved",
            Self::Logs => "logs",
            Self::History => "history",
            Self::Checkouts => "checkouts",
            Self::Results => "results",
            Self::Audits => "audits",
            Self::Roots => "roots",
            Self::Downloads => "downloads",
            Self::Scans => "scans",
            Self::Receipts => "receipts",
            Self::Used => "used",
            Self::Clones => "clones",
            Self::BuildDirs => "workshops",
            Self::Sessions => "tmp",
        }
    }

    /// Stored files keep their true mode, which may let anyone write, so other users are kept
    /// out of the folders that hold them.
    pub fn mode(self) -> u32 {
        match self {
            Self::Blobs
            | Self::Checkouts
            | Self::Clones
            | Self::Downloads
            | Self::BuildDirs
            | Self::Sessions => 0o700,
            _ => 0o755,
        }
    }
}

pub fn is_store(folder: &Path) -> bool {
    folder.join(STEP_LOCKS).exists() && folder.join(FORMAT_FILE).exists()
}

/// A blob's path inside `blobs/`.
pub fn blob_name(blob: &Blob) -> String {
    let hash = blob.hash.to_string();
    format!("{}/{hash}-{}", &hash[..2], stored_mode(blob.mode))
}

/// A file's mode in the store: its own, except that its owner can always read it.
pub fn stored_mode(mode: Mode) -> Mode {
    Mode::new(mode.bits() | 0o400)
}
