//! Tree manifests, by hash.

use std::sync::Arc;

use super::blobs::Blobs;
use crate::model::{Tree, TreeHash};
use crate::store::dir::StoreDir;
use crate::store::error::StoreError;
use crate::store::fs;
use crate::store::layout::Area;
use crate::store::locks::GcLock;
use crate::store::session::Lease;

#[derive(Clone)]
pub struct Trees {
    dir: Arc<StoreDir>,
    blobs: Blobs,
}

impl Trees {
    pub(in crate::store) fn new(dir: Arc<StoreDir>, blobs: Blobs) -> Self {
        Self { dir, blobs }
    }

    pub fn get(&self, hash: TreeHash) -> Result<Tree, StoreError> {
        let path = self.dir.path(Area::Trees, hash);
        let bytes = fs::read_if_present(&path)?.filter(|bytes| TreeHash::of(bytes) == hash);
        bytes.and_then(|bytes| Tree::decode(&bytes).ok()).ok_or(StoreError::Damaged(path))
    }

    pub fn contains(&self, hash: TreeHash) -> bool {
        self.dir.path(Area::Trees, hash).exists()
    }

    /// Protects from `gc` a tree that another session has added.
    pub fn lease(&self, tree: TreeHash) -> Result<(), StoreError> {
        self.dir.session.lease([Lease::Tree(tree)])
    }

    /// Whether the store has `tree` with all its files. If so, the tree is now safe from `gc`.
    pub fn lease_if_complete(&self, tree: &Tree) -> Result<bool, StoreError> {
        let (hash, _gc_lock) = (tree.hash(), GcLock::shared(&self.dir.root)?);
        let is_complete =
            self.get(hash).is_ok() && tree.files().all(|(_, blob)| self.blobs.contains(blob));
        self.dir.session.lease(is_complete.then_some(Lease::Tree(hash))).map(|()| is_complete)
    }

    /// Adds a tree whose files all come from trees that this session has leased.
    pub fn add(&self, tree: &Tree) -> Result<TreeHash, StoreError> {
        self.add_with(tree, || Ok(()))
    }

    /// `add_blobs` runs before the manifest is written, and while `gc` is locked out.
    pub(super) fn add_with(
        &self,
        tree: &Tree,
        add_blobs: impl FnOnce() -> Result<(), StoreError>,
    ) -> Result<TreeHash, StoreError> {
        let manifest = tree.encode();
        let hash = TreeHash::of(&manifest);
        self.dir.session.mark_dirty()?;
        let _gc_lock = GcLock::shared(&self.dir.root)?;
        self.lease(hash)?;
        add_blobs()?;
        let path = self.dir.path(Area::Trees, hash);
        if fs::read_if_present(&path)?.as_ref() != Some(&manifest) {
            self.dir.write(&path, &manifest)?;
        }
        Ok(hash)
    }
}
