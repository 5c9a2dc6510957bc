//! Noticing damage to the files that a build or an image uses, without reading them every time.
//!
//! No program can change a file and keep its ctime. So a file that was found sound is sound for as
//! long as its *stamp* stays the same. Stamps are only compared for equality, which does not depend
//! on the clock. They are always taken before a file is read, so a change in between shows next time.

use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use rayon::prelude::*;
use rustix::fs::{AtFlags, CWD};

use super::write_out::Sharing;
use super::{Area, Store, StoreError, fs};
use crate::model::{Blob, BlobHash, Entry, Mode, Tree, TreeHash, TreePath};
use crate::runtime::Locked;

/// A hash of a file's inode number, size, mtime and ctime. Zero for a file that cannot be seen.
type Stamp = u64;

/// The stored files that this process has found sound, each with its stamp at that time.
#[derive(Default)]
pub(super) struct Sound(Mutex<HashMap<Blob, Stamp>>);

impl Store {
    /// Fails unless the store's copy of a file matches its hash.
    pub fn require_sound(&self, blob: &Blob) -> Result<(), StoreError> {
        let path = self.blob_path(blob);
        let stamp = stamp_at(CWD, &path);
        if self.sound.0.locked().get(blob) == Some(&stamp) {
            return Ok(());
        }
        if !(self.has_blob(blob) && fs::hash_file(&path).is_ok_and(|it| it.0 == blob.hash)) {
            return Err(StoreError::Damaged(path));
        }
        self.sound.0.locked().insert(*blob, stamp);
        Ok(())
    }

    /// For a file that was hashed on its way into the store.
    pub(super) fn note_sound(&self, blob: &Blob) {
        let stamp = stamp_at(CWD, &self.blob_path(blob));
        self.sound.0.locked().insert(*blob, stamp);
    }

    /// Whether a folder that `write_out` made still holds `tree`. It reads only the files whose
    /// stamps have changed since the last audit.
    pub(super) fn still_holds(&self, folder: &Path, tree: &Tree) -> bool {
        let (earlier, now) = (self.last_stamps(folder), self.stamps_of(folder, tree));
        if earlier == now {
            return true;
        }
        let is_checkout = self.is_checkout(folder);
        let changed = tree.iter().zip(1..).filter(|(_, row)| earlier.get(*row) != now.get(*row));
        let is_sound = |((path, entry), _): &((&TreePath, &Entry), usize)| {
            let Entry::File(blob) = entry else { return true };
            self.has_file(&folder.join(path.as_path()), blob)
                && (!is_checkout || self.require_sound(blob).is_ok())
        };
        let holds =
            self.has_shape(folder, tree) && Vec::from_iter(changed).par_iter().all(is_sound);
        if holds {
            self.keep_stamps(folder, &now);
        }
        holds
    }

    /// Whether this very folder has been audited, as opposed to one that was copied or restored.
    pub(super) fn has_been_audited(&self, folder: &Path) -> bool {
        let mut first = [0; size_of::<Stamp>()];
        let read = |mut file: File| file.read_exact(&mut first);
        File::open(self.audit_path(folder)).and_then(read).is_ok()
            && Stamp::from_le_bytes(first) == self.stamp_of_top(folder)
    }

    /// The stamp of the folder, and then that of each entry. A file of a checkout has the stamp of
    /// its blob mixed in, since a build may read the blob through it.
    pub(super) fn stamps_of(&self, folder: &Path, tree: &Tree) -> Vec<Stamp> {
        let (Ok(top), is_checkout) = (File::open(folder), self.is_checkout(folder)) else {
            return vec![0];
        };
        let stamp = |(path, entry): (&TreePath, &Entry)| match entry {
            Entry::File(blob) if is_checkout => {
                stamp_at(&top, path.as_path()) ^ stamp_at(CWD, &self.blob_path(blob))
            }
            _ => stamp_at(&top, path.as_path()),
        };
        let mut stamps = vec![self.stamp_of_top(folder)];
        // Small trees are not worth a second thread.
        stamps.par_extend(Vec::from_iter(tree.iter()).into_par_iter().with_min_len(256).map(stamp));
        stamps
    }

    /// A checkout that needs redirects is of no use where the kernel has none, so that counts too.
    fn stamp_of_top(&self, folder: &Path) -> Stamp {
        stamp_at(CWD, folder) ^ Stamp::from(self.sharing == Sharing::Redirect)
    }

    pub(super) fn keep_stamps(&self, folder: &Path, stamps: &[Stamp]) {
        let bytes = Vec::from_iter(stamps.iter().flat_map(|stamp| stamp.to_le_bytes()));
        // If this fails, the files are only read again.
        let _ = self.write(&self.audit_path(folder), &bytes);
    }

    fn last_stamps(&self, folder: &Path) -> Vec<Stamp> {
        let bytes = std::fs::read(self.audit_path(folder)).unwrap_or_default();
        bytes.as_chunks().0.iter().copied().map(Stamp::from_le_bytes).collect()
    }

    /// Named as the folder is in the store, with a dash for the slash.
    fn audit_path(&self, folder: &Path) -> PathBuf {
        let name = folder.strip_prefix(&self.root).unwrap_or(folder).to_string_lossy();
        self.path(Area::Audits, name.replace('/', "-"))
    }

    pub(super) fn tree_of_mark(name: &str) -> Option<TreeHash> {
        name.split_once('-')?.1.parse().ok()
    }

    fn is_checkout(&self, folder: &Path) -> bool {
        folder.starts_with(self.area(Area::Checkouts))
    }

    /// Whether reading `place`, through an overlay if it is a redirect, gives the blob's content.
    pub(super) fn has_file(&self, place: &Path, blob: &Blob) -> bool {
        if self.sharing == Sharing::Redirect && self.redirects_to(place, blob) {
            return self.require_sound(blob).is_ok();
        }
        match fs::hash_file(place) {
            Ok((hash, _)) => hash == blob.hash,
            // Its own mode or a folder's shuts us out. `has_shape` checks that those are the tree's.
            Err(StoreError::Io { source, .. }) => source.kind() == io::ErrorKind::PermissionDenied,
            Err(_) => false,
        }
    }

    /// Whether `folder` has the entries of `tree` and no others, with their sizes, times and modes.
    pub(super) fn has_shape(&self, folder: &Path, tree: &Tree) -> bool {
        let (mut missing, is_checkout) = (tree.iter().count(), self.is_checkout(folder));
        let is_file = |metadata: &Metadata, blob: &Blob| {
            fs::looks_intact(metadata, blob)
                && Mode::new(metadata.mode()) == blob.mode
                && (!is_checkout || metadata.nlink() == 1)
        };
        let walked = fs::walk(folder, |path, place, metadata| {
            let mode = Mode::new(metadata.mode());
            let is_same = match tree.get(path) {
                Some(Entry::Folder(wanted)) => metadata.is_dir() && mode == *wanted,
                Some(Entry::File(blob)) => is_file(metadata, blob),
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
}

fn stamp_at(folder: impl AsFd, path: &Path) -> Stamp {
    rustix::fs::statat(folder, path, AtFlags::SYMLINK_NOFOLLOW).map_or(0, |it| {
        let times = [it.st_mtime, it.st_ctime].map(i64::cast_unsigned);
        let fields = [it.st_ino, it.st_size.cast_unsigned(), times[0], times[1], it.st_ctime_nsec];
        BlobHash::of(fields.map(u64::to_le_bytes).as_flattened()).number()
    })
}
