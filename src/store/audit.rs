//! Noticing damage to the files that a build or an image is about to use, without reading them
//! every time.
//!
//! No program can change a file and keep its ctime. A tree's folder has a mark in `audits/`, dated
//! when it was last found sound, so only the files that are younger have to be read again.

use std::collections::{HashMap, HashSet};
use std::fs::{File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use rayon::prelude::*;
use rustix::fs::AtFlags;

use super::{Area, Store, StoreError, fs};
use crate::model::{Blob, Entry, FIXED_TIME, Locked, Mode, Tree, TreeHash, TreePath};

/// Builds that follow each other this closely share one look at a checkout.
const FRESH: Duration = Duration::from_secs(10);

/// What this process has seen to be sound.
#[derive(Default)]
pub(super) struct Sound {
    blobs: Mutex<HashSet<Blob>>,
    checkouts: Mutex<HashMap<TreeHash, Instant>>,
}

impl Sound {
    pub fn add_blob(&self, blob: &Blob) {
        self.blobs.locked().insert(*blob);
    }

    pub fn add_checkout(&self, tree: TreeHash) {
        self.checkouts.locked().insert(tree, Instant::now());
    }
}

impl Store {
    pub fn is_audit_due(&self, tree: TreeHash) -> bool {
        self.sound.checkouts.locked().get(&tree).is_none_or(|last| last.elapsed() > FRESH)
    }

    /// Fails unless the checkout of `tree` holds that tree.
    pub fn audit_checkout(&self, tree: TreeHash) -> Result<(), StoreError> {
        let folder = self.path(Area::Checkouts, tree);
        if !self.still_holds(&folder, &self.tree(tree)?) {
            return Err(StoreError::Damaged(folder));
        }
        self.sound.add_checkout(tree);
        Ok(())
    }

    /// Reads the store's copy of a file, once in a process.
    pub(super) fn require_sound(&self, blob: &Blob) -> Result<(), StoreError> {
        let is_known = || self.sound.blobs.locked().contains(blob);
        if self.has_blob(blob) && (is_known() || has_content(&self.blob_path(blob), blob)) {
            self.sound.add_blob(blob);
            return Ok(());
        }
        Err(StoreError::Damaged(self.blob_path(blob)))
    }

    /// For a folder that `write_out` made.
    pub(super) fn still_holds(&self, folder: &Path, tree: &Tree) -> bool {
        let Ok(top) = File::open(folder) else { return false };
        let audited = self.mark_of(folder).metadata().ok().map(|it| (it.mtime(), it.mtime_nsec()));
        if audited.is_some_and(|audited| is_untouched_since(audited, &top, tree)) {
            return true;
        }
        self.marking(folder, || {
            let mut doubted = Vec::new();
            let has_shape = holds(folder, tree, |place, metadata, blob| {
                if audited.is_none_or(|it| (metadata.ctime(), metadata.ctime_nsec()) >= it) {
                    doubted.push((place.to_owned(), metadata.clone(), *blob));
                }
                true
            });
            has_shape
                && doubted.par_iter().all(|(place, metadata, blob)| {
                    match self.is_stored(metadata, blob) {
                        true => self.require_sound(blob).is_ok(),
                        false => has_content(place, blob),
                    }
                })
        })
    }

    /// The mark is dated before `is_sound` looks, so that it covers no change made meanwhile.
    pub(super) fn marking(&self, folder: &Path, is_sound: impl FnOnce() -> bool) -> bool {
        // Without a mark the files are only read again.
        let draft = self.session.fresh_path();
        let _ = File::create_new(&draft);
        let is_sound = is_sound();
        if is_sound {
            let _ = std::fs::rename(draft, self.mark_of(folder));
        }
        is_sound
    }

    /// Named as the folder is in the store, with a dash for the slash.
    fn mark_of(&self, folder: &Path) -> PathBuf {
        let name = folder.strip_prefix(&self.root).unwrap_or(folder).to_string_lossy();
        self.path(Area::Audits, name.replace('/', "-"))
    }

    pub(super) fn tree_of_mark(name: &str) -> Option<TreeHash> {
        name.split_once('-')?.1.parse().ok()
    }

    /// Whether a file is a link to the store's own copy.
    pub(super) fn is_stored(&self, metadata: &Metadata, blob: &Blob) -> bool {
        self.blob_path(blob).metadata().is_ok_and(|stored| stored.ino() == metadata.ino())
    }
}

/// The usual case, at one `stat` for each entry. No folder is listed: a new name moves its ctime.
fn is_untouched_since(audited: (i64, i64), top: &File, tree: &Tree) -> bool {
    let is_untouched = |path: &TreePath, is_file: bool| {
        let flags = AtFlags::SYMLINK_NOFOLLOW | AtFlags::EMPTY_PATH;
        rustix::fs::statat(top, path.as_path(), flags).is_ok_and(|found| {
            // An ordinary edit shows even if the clock has been set back.
            let is_edited = is_file && found.st_mtime != i64::from(FIXED_TIME);
            !is_edited && (found.st_ctime, found.st_ctime_nsec.cast_signed()) < audited
        })
    };
    // Small trees are not worth a second thread.
    let entries = Vec::from_iter(tree.iter()).into_par_iter().with_min_len(256);
    is_untouched(&TreePath::root(), false)
        && entries.all(|(path, entry)| is_untouched(path, matches!(entry, Entry::File(_))))
}

pub(super) fn has_content(place: &Path, blob: &Blob) -> bool {
    let is_unreadable = blob.mode.bits() & 0o400 == 0;
    fs::hash_file(place).map_or(is_unreadable, |(hash, _)| hash == blob.hash)
}

/// Whether `folder` holds `tree` and nothing else. Files are judged by size, time and mode, and
/// then by `has_content`.
pub(super) fn holds(
    folder: &Path,
    tree: &Tree,
    mut has_content: impl FnMut(&Path, &Metadata, &Blob) -> bool,
) -> bool {
    let mut missing = tree.iter().count();
    let walked = fs::walk(folder, |path, place, metadata| {
        let mode = Mode::new(metadata.mode());
        let is_same = match tree.get(path) {
            Some(Entry::Folder(wanted)) => metadata.is_dir() && mode == *wanted,
            Some(Entry::File(blob)) => {
                fs::looks_intact(metadata, blob)
                    && mode == blob.mode
                    && has_content(place, metadata, blob)
            }
            Some(Entry::Symlink(target)) => {
                fs::read_link(place).is_ok_and(|found| found == *target)
            }
            None => false,
        };
        if !is_same {
            return Err(StoreError::Damaged(place.to_owned()));
        }
        // A folder that shuts its owner out cannot be looked into, nor changed by mistake.
        let can_enter = mode.bits() & 0o500 == 0o500;
        missing -= 1 + if can_enter { 0 } else { tree.below(path).count() };
        Ok(can_enter)
    });
    walked.is_ok() && missing == 0
}
