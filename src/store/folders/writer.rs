//! Writing a tree out as real files.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

use nix::sys::time::TimeSpec;
use rayon::prelude::*;

use super::audit::Auditor;
use super::sharing::{Sharing, redirect_target};
use crate::model::{Blob, Entry, Mode, Tree};
use crate::runtime::CancelToken;
use crate::store::dir::StoreDir;
use crate::store::error::StoreError;
use crate::store::fs::{self, At, FIXED_TIMESPEC, Scratch, xattr};
use crate::store::layout::stored_mode;
use crate::store::objects::blobs::Blobs;

/// A redirect's attributes take a block of the disk, so a file that fits into one is copied.
const MAX_COPIED_SIZE: u64 = 4096;

#[derive(Clone)]
pub struct TreeWriter {
    dir: Arc<StoreDir>,
    blobs: Blobs,
    auditor: Auditor,
    cancel: CancelToken,
}

impl TreeWriter {
    pub(in crate::store) fn new(dir: Arc<StoreDir>, blobs: Blobs, auditor: Auditor) -> Self {
        Self { dir, blobs, auditor, cancel: CancelToken::Never }
    }

    /// A writer for the inputs of builds, which are of no use once the run is cancelled.
    pub(in crate::store) fn cancellable(self) -> Self {
        Self { cancel: CancelToken::Work, ..self }
    }

    /// Writes `tree` to `path` atomically, unless another writer gets there first.
    pub(in crate::store) fn write(
        &self,
        tree: &Tree,
        path: &Path,
        sharing: Sharing,
    ) -> Result<(), StoreError> {
        let temp = self.write_to_scratch(tree, sharing, FIXED_TIMESPEC)?;
        self.dir.session.mark_dirty()?;
        match std::fs::rename(temp.path(), path) {
            Err(_) if path.is_dir() => return Ok(()),
            renamed => renamed.at("create", path)?,
        }
        let stamps = self.auditor.stamps_of(path, tree);
        // Verified again now that the stamps are taken. Only blobs that have changed are read.
        if self.verify_blobs(tree).is_ok() {
            self.auditor.save_stamps(path, &stamps);
        }
        Ok(())
    }

    /// Files are dated `time`, and folders and links 1980.
    pub(in crate::store) fn write_to_scratch(
        &self,
        tree: &Tree,
        sharing: Sharing,
        time: TimeSpec,
    ) -> Result<Scratch, StoreError> {
        let temp = self.dir.session.scratch()?;
        let folders = || {
            tree.iter().filter_map(|(path, entry)| match entry {
                Entry::Folder(mode) => Some((temp.join(path.as_path()), *mode)),
                _ => None,
            })
        };
        folders().try_for_each(|(place, _)| std::fs::create_dir(&place).at("create", &place))?;

        let mut linked = HashSet::new();
        let mut sharing_of = |entry: &Entry| match (entry, sharing) {
            (Entry::File(blob), Sharing::Redirect) if blob.size > MAX_COPIED_SIZE => sharing,
            // Files with the same content get inodes of their own, as in the tree. Empty files
            // would soon reach the limit on links.
            (Entry::File(blob), Sharing::HardLink)
                if blob.size > 0 && stored_mode(blob.mode) == blob.mode && linked.insert(*blob) =>
            {
                sharing
            }
            _ => Sharing::Copy,
        };
        let leaves = Vec::from_iter(tree.iter().map(|(path, it)| (path, it, sharing_of(it))));
        leaves.into_par_iter().try_for_each(|(path, entry, sharing)| {
            self.cancel.check()?;
            let place = temp.join(path.as_path());
            match entry {
                Entry::Folder(_) => Ok(()),
                Entry::File(blob) => self.write_file(blob, &place, sharing, time),
                Entry::Symlink(target) => {
                    fs::create_link(target, &place)?;
                    fs::set_fixed_time(&place)
                }
            }
        })?;
        self.verify_blobs(tree)?;

        // Innermost first, since a folder's mode may shut us out of it.
        for (place, mode) in folders().rev().chain([(temp.path().to_owned(), Mode::FOLDER)]) {
            fs::set_fixed_time(&place)?;
            fs::set_mode(&place, mode.bits())?;
        }
        Ok(temp)
    }

    fn verify_blobs(&self, tree: &Tree) -> Result<(), StoreError> {
        let blobs: HashSet<_> = tree.files().map(|(_, blob)| blob).collect();
        blobs.into_par_iter().try_for_each(|blob| {
            self.cancel.check()?;
            self.blobs.verify(blob)
        })
    }

    fn write_file(
        &self,
        blob: &Blob,
        place: &Path,
        sharing: Sharing,
        time: TimeSpec,
    ) -> Result<(), StoreError> {
        let stored = self.dir.blob_path(blob);
        if !self.blobs.contains(blob) {
            return Err(StoreError::Damaged(stored));
        }
        if sharing == Sharing::HardLink {
            match std::fs::hard_link(&stored, place) {
                Err(error) if error.kind() == io::ErrorKind::TooManyLinks => {}
                linked => return linked.at("create", place),
            }
        }
        let fill = |mut file: File| {
            if sharing != Sharing::Redirect {
                // Between files this is `copy_file_range`, which makes a reflink where it can.
                return io::copy(&mut File::open(&stored)?, &mut file).map(drop);
            }
            xattr::set_redirect(&file, &redirect_target(blob))?;
            file.set_len(blob.size)
        };
        File::create_new(place).and_then(fill).at("write", place)?;
        fs::set_time(place, time)?;
        fs::set_mode(place, blob.mode.bits())
    }
}
