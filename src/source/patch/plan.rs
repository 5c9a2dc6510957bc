//! What a diff's changes will do to the tree. The tree changes only after every file has been worked
//! out, so that a file can take the place of a folder that a later change empties.

use std::collections::{BTreeMap, BTreeSet};

use super::error::{Failure, reject};
use super::worktree::Worktree;
use crate::model::{Entry, TreePath};

#[derive(Default)]
pub struct Plan {
    removed: BTreeSet<TreePath>,
    written: BTreeMap<TreePath, Written>,
    /// Writes that later changes do not see yet, in order.
    queued: Vec<(TreePath, Written)>,
    /// Whether the latest change had git's header.
    pub last_was_from_git: bool,
}

pub struct Written {
    pub entry: Entry,
    /// The line number of the change in the patch.
    pub line: usize,
}

impl Plan {
    pub fn get<'a>(&'a self, tree: &'a Worktree<'_>, path: &TreePath) -> Option<&'a Entry> {
        let written = self.written.get(path).map(|written| &written.entry);
        written.or_else(|| tree.get(path).filter(|_| !self.removed.contains(path)))
    }

    pub fn writes(&self, path: &TreePath) -> bool {
        self.written.contains_key(path)
    }

    pub fn removes(&self, path: &TreePath) -> bool {
        self.removed.contains(path)
    }

    /// Whether there is a file above or below `path`, or was one at any point of the diff.
    pub fn has_file_around(&self, tree: &Worktree<'_>, path: &TreePath) -> bool {
        let next_removed = self.removed.range(path..).find(|it| *it != path);
        let next_written = self.written.range(path..).map(|(it, _)| it).find(|it| *it != path);
        let was_file = |it: &TreePath| {
            self.removes(it) || self.writes(it) || tree.get(it).is_some_and(|it| !it.is_folder())
        };
        next_removed.into_iter().chain(next_written).any(|next| next.starts_with(path))
            || path.ancestors().any(|parent| was_file(&parent))
    }

    pub fn write(&mut self, path: TreePath, written: Written) {
        self.written.insert(path, written);
    }

    pub fn queue(&mut self, path: TreePath, written: Written) {
        self.queued.push((path, written));
    }

    pub fn flush(&mut self) {
        self.written.extend(self.queued.drain(..));
    }

    /// Does nothing unless a write to `path` is queued.
    pub fn flush_up_to(&mut self, path: &TreePath) {
        if let Some(last) = self.queued.iter().position(|(queued, _)| queued == path) {
            self.written.extend(self.queued.drain(..=last));
        }
    }

    /// Removes the file that the tree has, and keeps any that a change has written in its place.
    pub fn remove_original(&mut self, path: TreePath) {
        self.removed.insert(path);
    }

    pub fn remove(&mut self, path: TreePath) {
        self.written.remove(&path);
        self.removed.insert(path);
    }

    /// Changes the tree. Folders below `top` that become empty are removed.
    pub fn apply(mut self, tree: &mut Worktree<'_>, top: &TreePath) -> Result<(), Failure> {
        self.flush();
        for path in self.removed.iter().filter(|path| !self.writes(path)) {
            tree.remove(path, top);
        }
        for (path, Written { entry, line }) in self.written {
            if tree.has_entries_in(&path) {
                return Err(reject(line, &path, "the patch creates it, but it is a folder"));
            }
            tree.insert(&path, entry).map_err(|error| reject(line, &path, error))?;
        }
        Ok(())
    }
}
