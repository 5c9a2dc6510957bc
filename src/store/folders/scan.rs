//! Turning what a build left on disk into a tree, without copying it.

use std::collections::HashMap;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use crate::model::{Attributes, Entry, Mode, SET_ID_BITS, Tree, TreePath};
use crate::store::error::StoreError;
use crate::store::fs::{self, xattr};
use crate::store::objects::staging::Staging;

/// A folder that has been walked, and whose files have not been read yet.
pub struct Scanned {
    /// Holds the folders and links so far.
    pub tree: Tree,
    /// Each file with its path on disk.
    files: Vec<(TreePath, PathBuf, Mode)>,
    /// Pipes and sockets, which a tree cannot hold.
    pub special_files: Vec<TreePath>,
    /// Setuid and setgid bits and hard links.
    pub attributes: Attributes,
}

impl Scanned {
    pub fn folder(folder: &Path) -> Result<Self, StoreError> {
        Self::walk(Tree::default(), folder, |_, _, _, _| Ok(Visit::Take))
    }

    /// What an overlay of `upper` on `lower` shows, ignoring changes to paths that `is_hidden` picks.
    pub fn overlay(
        lower: Tree,
        upper: &Path,
        is_hidden: impl Fn(&TreePath) -> bool,
    ) -> Result<Self, StoreError> {
        Self::walk(lower, upper, |tree, path, place, metadata| {
            if is_hidden(path) {
                return Ok(Visit::Skip);
            }
            if xattr::is_whiteout(metadata) {
                tree.remove(path);
                return Ok(Visit::Skip);
            }
            if metadata.is_dir() && xattr::is_opaque(place)? {
                tree.clear(path);
            }
            Ok(Visit::Take)
        })
    }

    /// Drops the files that `is_unwanted` picks, given their paths in the tree and on disk.
    pub fn leave_out(&mut self, is_unwanted: impl Fn(&TreePath, &Path) -> bool) {
        for (path, ..) in self.files.extract_if(.., |(path, place, _)| is_unwanted(path, place)) {
            self.tree.remove(&path);
        }
    }

    fn walk(
        mut tree: Tree,
        folder: &Path,
        mut visit: impl FnMut(&mut Tree, &TreePath, &Path, &Metadata) -> Result<Visit, StoreError>,
    ) -> Result<Self, StoreError> {
        let (mut files, mut special_files) = (Vec::new(), Vec::new());
        let (mut attributes, mut links) = (Attributes::default(), HashMap::new());
        fs::set_mode(folder, 0o700)?;
        fs::walk(folder, |path, place, metadata| {
            fs::make_accessible(place, metadata)?;
            if visit(&mut tree, path, place, metadata)? == Visit::Skip {
                return Ok(false);
            }
            let (mode, set_id) = (Mode::new(metadata.mode()), metadata.mode() & SET_ID_BITS);
            if set_id != 0 {
                attributes.entry(path.clone()).set_id = set_id;
            }
            if metadata.is_file() && metadata.nlink() > 1 {
                let next = links.len() as u32;
                attributes.entry(path.clone()).link =
                    Some(*links.entry(metadata.ino()).or_insert(next));
            }
            match metadata.file_type() {
                kind if kind.is_dir() => tree.insert(path.clone(), Entry::Folder(mode))?,
                kind if kind.is_symlink() => {
                    tree.insert(path.clone(), Entry::Symlink(fs::read_link(place)?))?
                }
                kind if kind.is_file() => files.push((path.clone(), place.to_owned(), mode)),
                _ => {
                    tree.remove(path);
                    special_files.push(path.clone());
                }
            }
            Ok(true)
        })?;
        Ok(Self { tree, files, special_files, attributes })
    }

    /// Completes the tree with the files at or below `folder`, which `staging` takes over.
    pub fn into_tree(self, staging: &Staging<'_>, folder: &TreePath) -> Result<Tree, StoreError> {
        let Self { mut tree, mut files, .. } = self;
        files.retain(|(path, ..)| path.starts_with(folder));
        // Not in the parallel part: two names of one inode would undo each other's modes.
        files.iter().try_for_each(|(_, place, _)| xattr::strip(place))?;
        let files: Vec<_> = files
            .into_par_iter()
            .with_max_len(8)
            .map(|(path, place, mode)| Ok((path, staging.adopt(place, mode)?)))
            .collect::<Result<_, StoreError>>()?;
        for (path, blob) in files {
            tree.insert(path, Entry::File(blob))?;
        }
        Ok(tree)
    }
}

#[derive(PartialEq)]
enum Visit {
    Take,
    Skip,
}
