//! Noticing damage to the files that a build or an image uses, without reading them every time.
//!
//! A file that was found intact stays intact for as long as its [`Stamp`] is the same. Stamps are
//! only compared for equality, which does not depend on the clock. They are always taken before a
//! file is read, so a change in between shows next time.

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;

use super::sharing::{Sharing, redirect_target};
use crate::model::{Blob, Entry, Mode, Tree, TreeHash, TreePath};
use crate::store::dir::StoreDir;
use crate::store::error::StoreError;
use crate::store::fs::{self, Stamp, stamp_at, xattr};
use crate::store::layout::Area;
use crate::store::objects::blobs::Blobs;

#[derive(Clone)]
pub struct Auditor {
    dir: Arc<StoreDir>,
    blobs: Blobs,
    sharing: Sharing,
}

impl Auditor {
    pub(in crate::store) fn new(dir: Arc<StoreDir>, blobs: Blobs, sharing: Sharing) -> Self {
        Self { dir, blobs, sharing }
    }

    /// Whether a folder that the `TreeWriter` wrote still matches `tree`. Reads only the files
    /// whose stamps have changed since the last audit.
    pub(in crate::store) fn matches(&self, folder: &Path, tree: &Tree) -> bool {
        let (earlier, now) = (self.last_stamps(folder), self.stamps_of(folder, tree));
        if earlier == now {
            return true;
        }
        let is_checkout = self.is_checkout(folder);
        let changed = tree.iter().zip(1..).filter(|(_, row)| earlier.get(*row) != now.get(*row));
        let is_intact = |((path, entry), _): &((&TreePath, &Entry), usize)| {
            let Entry::File(blob) = entry else { return true };
            self.has_file(&folder.join(path.as_path()), blob)
                && (!is_checkout || self.blobs.verify(blob).is_ok())
        };
        let matches =
            self.has_shape(folder, tree) && Vec::from_iter(changed).par_iter().all(is_intact);
        if matches {
            self.save_stamps(folder, &now);
        }
        matches
    }

    /// Whether this very folder has been audited, and is not a copy or a restored backup.
    pub(in crate::store) fn has_been_audited(&self, folder: &Path) -> bool {
        let mut first = [0; size_of::<Stamp>()];
        let read = |mut file: File| file.read_exact(&mut first);
        File::open(self.audit_path(folder)).and_then(read).is_ok()
            && Stamp::from_le_bytes(first) == self.stamp_of_top(folder)
    }

    /// The stamp of the folder, and then that of each entry. A file of a checkout has the stamp of
    /// its blob mixed in, since a build may read the blob through it.
    pub(in crate::store) fn stamps_of(&self, folder: &Path, tree: &Tree) -> Vec<Stamp> {
        let (Ok(top), is_checkout) = (File::open(folder), self.is_checkout(folder)) else {
            return vec![0];
        };
        let stamp = |(path, entry): (&TreePath, &Entry)| match entry {
            Entry::File(blob) if is_checkout => {
                stamp_at(&top, path.as_path()) ^ fs::stamp(&self.dir.blob_path(blob))
            }
            _ => stamp_at(&top, path.as_path()),
        };
        let mut stamps = vec![self.stamp_of_top(folder)];
        // Small trees are not worth a second thread.
        stamps.par_extend(Vec::from_iter(tree.iter()).into_par_iter().with_min_len(256).map(stamp));
        stamps
    }

    /// A checkout that needs redirects is useless on a kernel without them, so the stamp
    /// also covers whether this process uses redirects.
    fn stamp_of_top(&self, folder: &Path) -> Stamp {
        fs::stamp(folder) ^ Stamp::from(self.sharing == Sharing::Redirect)
    }

    pub(in crate::store) fn save_stamps(&self, folder: &Path, stamps: &[Stamp]) {
        let bytes = Vec::from_iter(stamps.iter().flat_map(|stamp| stamp.to_le_bytes()));
        // If this fails, the files are only read again.
        let _ = self.dir.write(&self.audit_path(folder), &bytes);
    }

    fn last_stamps(&self, folder: &Path) -> Vec<Stamp> {
        let bytes = std::fs::read(self.audit_path(folder)).unwrap_or_default();
        bytes.as_chunks().0.iter().copied().map(Stamp::from_le_bytes).collect()
    }

    /// Named as the folder is in the store, with a dash for the slash.
    fn audit_path(&self, folder: &Path) -> PathBuf {
        let name = folder.strip_prefix(&self.dir.root).unwrap_or(folder).to_string_lossy();
        self.dir.path(Area::Audits, name.replace('/', "-"))
    }

    fn is_checkout(&self, folder: &Path) -> bool {
        folder.starts_with(self.dir.area(Area::Checkouts))
    }

    /// Whether reading `place`, through an overlay if it is a redirect, gives the blob's content.
    pub(in crate::store) fn has_file(&self, place: &Path, blob: &Blob) -> bool {
        if self.sharing == Sharing::Redirect && xattr::has_redirect(place, &redirect_target(blob)) {
            return self.blobs.verify(blob).is_ok();
        }
        match fs::hash_file(place) {
            Ok((hash, _)) => hash == blob.hash,
            // The file's mode or a folder's denies access. `has_shape` checks those modes.
            Err(StoreError::Io { source, .. }) => source.kind() == io::ErrorKind::PermissionDenied,
            Err(_) => false,
        }
    }

    /// Whether `folder` has the entries of `tree` and no others, with their sizes, times and modes.
    pub(in crate::store) fn has_shape(&self, folder: &Path, tree: &Tree) -> bool {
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
            // A folder that its owner may not enter cannot be checked, nor changed by mistake.
            let can_enter = mode.bits() & 0o500 == 0o500;
            missing -= 1 + if can_enter { 0 } else { tree.below(path).count() };
            Ok(can_enter)
        });
        walked.is_ok() && missing == 0
    }
}

/// The tree that a file in `audits/` belongs to.
pub fn tree_of_audit_file(name: &str) -> Option<TreeHash> {
    name.split_once('-')?.1.parse().ok()
}
