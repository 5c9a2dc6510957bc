//! Checkouts: trees as folders, for sandboxes to mount as the lower layers of overlays.
//!
//! A checkout has no hard link, because programs can tell: gzip refuses such a file, `cp -a` and
//! `tar` keep two names of one inode together, and `#pragma once` takes them for one file.

use std::cmp::Reverse;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::fs::Timespec;

use super::fs::{self, At};
use super::write_out::Sharing;
use super::{Area, Scratch, Store, StoreError};
use crate::model::{Tree, TreeHash};

/// Where checkouts are copies, one of this size is removed again before `gc` would.
const LARGE: u64 = 256 << 20;
/// Starts the name of a large copy's lock file in `audits/`, whose mtime is that of its last use.
const LOCK_PREFIX: &str = "copy-";

/// Keep it for as long as its folder is mounted.
pub struct Checkout {
    pub tree: TreeHash,
    pub folder: PathBuf,
    _in_use: Option<File>,
}

impl Store {
    /// Has checkouts hold copies, as they do on a kernel without redirects.
    pub fn with_copied_checkouts(mut self) -> Self {
        self.sharing = Sharing::Copy;
        self
    }

    /// The folder that an overlay of checkouts needs as its data layer.
    pub fn data_layer(&self) -> Option<PathBuf> {
        (self.sharing == Sharing::Redirect).then(|| self.area(Area::Blobs))
    }

    /// A checkout that exists already is not read. Call [`Self::audit_checkout`] before keeping
    /// anything that was made from it.
    pub fn checkout(&self, tree: TreeHash) -> Result<Checkout, StoreError> {
        self.checkout_as(tree, self.sharing)
    }

    /// For a small tree that is to lie above another: only the lowest layer may have redirects.
    pub fn upper_checkout(&self, tree: TreeHash) -> Result<Checkout, StoreError> {
        self.checkout_as(tree, Sharing::Copy)
    }

    fn checkout_as(&self, tree: TreeHash, sharing: Sharing) -> Result<Checkout, StoreError> {
        let folder = self.path(Area::Checkouts, tree);
        let is_large = sharing == Sharing::Copy && self.tree(tree)?.size() >= LARGE;
        let _in_use = is_large.then(|| self.lock_large_copy(tree)).transpose()?;
        if folder.exists() && !self.has_been_audited(&folder) {
            self.discard_unless_sound(&folder, &self.tree(tree)?)?;
        }
        if !folder.exists() {
            if is_large {
                self.remove_idle_copies()?;
            }
            self.write_out(&self.tree(tree)?, &folder, sharing)?;
        }
        Ok(Checkout { tree, folder, _in_use })
    }

    /// An upper layer for one use, with its files dated `seconds` after 1970.
    pub fn dated_copy(&self, tree: &Tree, seconds: u32) -> Result<Scratch, StoreError> {
        self.write_to_scratch(tree, Sharing::Copy, Timespec { tv_sec: seconds.into(), tv_nsec: 0 })
    }

    /// Fails if the checkout, or a stored file behind it, has been damaged.
    pub fn audit_checkout(&self, checkout: &Checkout) -> Result<(), StoreError> {
        match self.still_holds(&checkout.folder, &self.tree(checkout.tree)?) {
            true => Ok(()),
            false => Err(StoreError::Damaged(checkout.folder.clone())),
        }
    }

    /// A store that was copied or restored may have lost its redirects, and one of an earlier rdrv
    /// has hard links in their place.
    fn discard_unless_sound(&self, folder: &Path, tree: &Tree) -> Result<(), StoreError> {
        // One at a time, or the second would discard the checkout that the first has made anew.
        let area = self.area(Area::Checkouts);
        let _turn = File::open(&area).and_then(|it| it.lock().map(|()| it)).at("lock", &area)?;
        if folder.exists() && !self.still_holds(folder, tree) {
            self.discard(folder)
        } else {
            Ok(())
        }
    }

    fn lock_large_copy(&self, tree: TreeHash) -> Result<File, StoreError> {
        let path = self.path(Area::Audits, format!("{LOCK_PREFIX}{tree}"));
        let file = fs::open_lock_file(&path)?;
        file.lock_shared().and_then(|()| file.set_modified(SystemTime::now())).at("lock", &path)?;
        Ok(file)
    }

    /// Of the large copies that no sandbox is using, keeps the two that were used last.
    fn remove_idle_copies(&self) -> Result<(), StoreError> {
        let idle = fs::list(&self.area(Area::Audits))?.into_iter().filter_map(|name| {
            let folder = self.path(Area::Checkouts, name.strip_prefix(LOCK_PREFIX)?);
            let lock = File::open(self.path(Area::Audits, &name)).ok()?;
            let used = lock.metadata().and_then(|it| it.modified()).ok()?;
            (folder.exists() && lock.try_lock().is_ok()).then_some((used, folder, lock))
        });
        let mut idle = Vec::from_iter(idle);
        idle.sort_by_key(|(used, ..)| Reverse(*used));
        idle.iter().skip(2).try_for_each(|(_, folder, _)| self.discard(folder))
    }
}
