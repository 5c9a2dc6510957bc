//! Checkouts: trees as folders, for sandboxes to mount as the lower layers of overlays.
//!
//! A checkout has no hard link, because programs can tell: gzip refuses such a file, `cp -a` and
//! `tar` keep two names of one inode together, and `#pragma once` takes them for one file.

use std::cmp::Reverse;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use nix::sys::time::TimeSpec;

use super::audit::Auditor;
use super::sharing::Sharing;
use super::writer::TreeWriter;
use crate::model::{Tree, TreeHash};
use crate::store::dir::StoreDir;
use crate::store::error::StoreError;
use crate::store::fs::{self, At, Scratch};
use crate::store::layout::Area;
use crate::store::locks::lock_folder;
use crate::store::objects::trees::Trees;

/// A copied checkout of at least this size is removed when idle, without waiting for `gc`.
const LARGE_SIZE: u64 = 256 << 20;
/// The prefix of a large copy's lock file in `audits/`. The file's mtime is the copy's last use.
const LOCK_PREFIX: &str = "copy-";

/// Keep this value for as long as its folder is mounted.
pub struct Checkout {
    pub tree: TreeHash,
    pub folder: PathBuf,
    _in_use: Option<File>,
}

pub struct Checkouts {
    dir: Arc<StoreDir>,
    trees: Trees,
    writer: TreeWriter,
    auditor: Auditor,
    sharing: Sharing,
}

impl Checkouts {
    pub(in crate::store) fn new(
        dir: Arc<StoreDir>,
        trees: Trees,
        writer: TreeWriter,
        auditor: Auditor,
        sharing: Sharing,
    ) -> Self {
        Self { dir, trees, writer, auditor, sharing }
    }

    /// The folder that an overlay of checkouts needs as its data layer.
    pub fn data_layer(&self) -> Option<PathBuf> {
        (self.sharing == Sharing::Redirect).then(|| self.dir.area(Area::Blobs))
    }

    /// A checkout that exists already is not read. Call [`Self::audit`] before keeping
    /// anything that was made from it.
    pub fn get(&self, tree: TreeHash) -> Result<Checkout, StoreError> {
        self.get_with(tree, self.sharing)
    }

    /// For a small tree that is mounted above another: only the lowest layer may have redirects.
    pub fn get_upper(&self, tree: TreeHash) -> Result<Checkout, StoreError> {
        self.get_with(tree, Sharing::Copy)
    }

    fn get_with(&self, tree: TreeHash, sharing: Sharing) -> Result<Checkout, StoreError> {
        let folder = self.dir.path(Area::Checkouts, tree);
        let is_large = sharing == Sharing::Copy && self.trees.get(tree)?.size() >= LARGE_SIZE;
        let _in_use = is_large.then(|| self.lock_large_copy(tree)).transpose()?;
        if folder.exists() && !self.auditor.has_been_audited(&folder) {
            self.discard_if_damaged(&folder, &self.trees.get(tree)?)?;
        }
        if !folder.exists() {
            if is_large {
                self.remove_idle_copies()?;
            }
            self.writer.write(&self.trees.get(tree)?, &folder, sharing)?;
        }
        Ok(Checkout { tree, folder, _in_use })
    }

    /// A writable, temporary copy of a tree, with its files dated `seconds` after 1970.
    pub fn dated_copy(&self, tree: &Tree, seconds: u32) -> Result<Scratch, StoreError> {
        self.writer.write_to_scratch(tree, Sharing::Copy, TimeSpec::new(seconds.into(), 0))
    }

    /// Fails if the checkout, or a stored file behind it, has been damaged.
    pub fn audit(&self, checkout: &Checkout) -> Result<(), StoreError> {
        match self.auditor.matches(&checkout.folder, &self.trees.get(checkout.tree)?) {
            true => Ok(()),
            false => Err(StoreError::Damaged(checkout.folder.clone())),
        }
    }

    /// A store that was copied or restored may have lost its redirects, and the store of an
    /// older rdrv has hard links in their place.
    fn discard_if_damaged(&self, folder: &Path, tree: &Tree) -> Result<(), StoreError> {
        // One at a time, or a second caller would discard the checkout that the first has rewritten.
        let _lock = lock_folder(&self.dir.area(Area::Checkouts))?;
        if folder.exists() && !self.auditor.matches(folder, tree) {
            self.dir.discard(folder)
        } else {
            Ok(())
        }
    }

    fn lock_large_copy(&self, tree: TreeHash) -> Result<File, StoreError> {
        let path = self.dir.path(Area::Audits, format!("{LOCK_PREFIX}{tree}"));
        let file = fs::open_lock_file(&path)?;
        crate::runtime::lock_shared(&file)
            .and_then(|()| file.set_modified(SystemTime::now()))
            .at("lock", &path)?;
        Ok(file)
    }

    /// Of the large copies that no sandbox is using, keeps the two that were used last.
    fn remove_idle_copies(&self) -> Result<(), StoreError> {
        let idle = self.dir.list(Area::Audits)?.into_iter().filter_map(|name| {
            let folder = self.dir.path(Area::Checkouts, name.strip_prefix(LOCK_PREFIX)?);
            let lock = File::open(self.dir.path(Area::Audits, &name)).ok()?;
            let used = lock.metadata().and_then(|it| it.modified()).ok()?;
            (folder.exists() && lock.try_lock().is_ok()).then_some((used, folder, lock))
        });
        let mut idle = Vec::from_iter(idle);
        idle.sort_by_key(|(used, ..)| Reverse(*used));
        idle.iter().skip(2).try_for_each(|(_, folder, _)| self.dir.discard(folder))
    }
}
