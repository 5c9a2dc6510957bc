//! The tree that is being patched, with edits that can be undone.

use std::collections::HashMap;

use crate::model::{Blob, BlobHash, Entry, Mode, Tree, TreeError, TreeHash, TreePath};
use crate::store::{Staging, Store, StoreError};

pub struct Worktree<'s> {
    store: &'s Store,
    staging: Staging<'s>,
    tree: Tree,
    /// The content of patched files, which is not in the store yet.
    staged: HashMap<BlobHash, Vec<u8>>,
    /// The earlier entry at each path that this transaction changed. Copying a whole tree would be
    /// too slow.
    undo: Vec<(TreePath, Option<Entry>)>,
}

impl<'s> Worktree<'s> {
    pub fn open(store: &'s Store, source: Option<TreeHash>) -> Result<Self, StoreError> {
        let tree = source.map(|source| store.trees.get(source)).transpose()?.unwrap_or_default();
        Ok(Self { store, staging: store.stage()?, tree, staged: HashMap::new(), undo: Vec::new() })
    }

    pub fn commit(self) -> Result<TreeHash, StoreError> {
        self.staging.commit(&self.tree)
    }

    /// Leaves the tree as it was if `edit` fails.
    pub fn transaction<E: From<StoreError>>(
        &mut self,
        edit: impl FnOnce(&mut Self) -> Result<(), E>,
    ) -> Result<(), E> {
        self.undo.clear();
        let result = edit(self);
        if result.is_err() {
            while let Some((path, entry)) = self.undo.pop() {
                match entry {
                    Some(entry) => self.tree.insert(path, entry).map_err(StoreError::from)?,
                    None => self.tree.remove(&path),
                }
            }
        }
        result
    }

    pub fn get(&self, path: &TreePath) -> Option<&Entry> {
        self.tree.get(path)
    }

    pub fn has_entries_in(&self, folder: &TreePath) -> bool {
        self.tree.below(folder).next().is_some()
    }

    pub fn is_below_link_loop(&self, path: &TreePath) -> bool {
        self.tree.resolve(&path.parent()).is_none()
    }

    pub fn read(&self, blob: &Blob) -> Result<Vec<u8>, StoreError> {
        self.staged.get(&blob.hash).cloned().map_or_else(|| self.store.blobs.read(blob), Ok)
    }

    pub fn stage(&mut self, content: Vec<u8>, mode: Mode) -> Result<Blob, StoreError> {
        let blob = self.staging.add_bytes(&content, mode)?;
        self.staged.insert(blob.hash, content);
        Ok(blob)
    }

    /// `path` must not be a folder with entries.
    pub fn insert(&mut self, path: &TreePath, entry: Entry) -> Result<(), TreeError> {
        let new_folders = path.ancestors().take_while(|it| self.tree.get(it).is_none());
        self.undo.extend(new_folders.last().map(|outermost| (outermost, None)));
        self.undo.push((path.clone(), self.tree.get(path).cloned()));
        self.tree.insert(path.clone(), entry)
    }

    /// Removes a file or link, and the folders below `top` that this leaves empty.
    pub fn remove(&mut self, path: &TreePath, top: &TreePath) {
        for path in path.and_ancestors() {
            if path == *top || self.has_entries_in(&path) {
                break;
            }
            self.undo.push((path.clone(), self.tree.get(&path).cloned()));
            self.tree.remove(&path);
        }
    }
}
