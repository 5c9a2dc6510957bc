//! Turning what a build left on disk into a tree, without copying it.

use std::fs::Metadata;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::fs::{self, At};
use super::{Staging, StoreError};
use crate::model::{Blob, Entry, Mode, Tree, TreePath};

pub(super) const OPAQUE: &str = "user.overlay.opaque";

/// A folder that has been walked, and whose files have not been read yet.
pub struct Scanned {
    /// Has its folders and links.
    pub tree: Tree,
    /// Each with where it lies.
    files: Vec<(TreePath, PathBuf, Mode)>,
    /// Pipes and sockets, which a tree cannot hold.
    pub special_files: Vec<TreePath>,
}

impl Scanned {
    pub fn folder(folder: &Path) -> Result<Self, StoreError> {
        Self::walk(Tree::default(), folder, |_, _, _, _| Ok(Visit::Take))
    }

    /// What an overlay of `upper` on `lower` shows, leaving alone the paths that `is_hidden` names.
    pub fn overlay(
        lower: Tree,
        upper: &Path,
        is_hidden: impl Fn(&TreePath) -> bool,
    ) -> Result<Self, StoreError> {
        Self::walk(lower, upper, |tree, path, place, metadata| {
            if is_hidden(path) {
                return Ok(Visit::Skip);
            }
            if is_whiteout(metadata) {
                tree.remove(path);
                return Ok(Visit::Skip);
            }
            if metadata.is_dir() && is_opaque(place)? {
                tree.clear(path);
            }
            Ok(Visit::Take)
        })
    }

    /// Drops the files that `is_unwanted` picks, given their paths and where they lie.
    pub fn leave_out(&mut self, is_unwanted: impl Fn(&TreePath, &Path) -> bool) {
        for (path, ..) in self.files.extract_if(.., |(path, place, _)| is_unwanted(path, place)) {
            self.tree.remove(&path);
        }
    }

    fn walk(
        mut tree: Tree,
        folder: &Path,
        look: impl Fn(&mut Tree, &TreePath, &Path, &Metadata) -> Result<Visit, StoreError>,
    ) -> Result<Self, StoreError> {
        let (mut files, mut special_files) = (Vec::new(), Vec::new());
        fs::set_mode(folder, 0o700)?;
        fs::walk(folder, |path, place, metadata| {
            fs::open_up(place, metadata)?;
            if look(&mut tree, path, place, metadata)? == Visit::Skip {
                return Ok(false);
            }
            let mode = Mode::new(metadata.mode());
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
        Ok(Self { tree, files, special_files })
    }
}

impl Staging<'_> {
    /// Like `adopt`, for one file that a build has written.
    pub fn adopt_output(&self, place: PathBuf, mode: Mode) -> Result<Blob, StoreError> {
        strip_attributes(&place).and_then(|()| self.adopt(place, mode))
    }

    /// Completes the tree with the files at or below `folder`.
    pub fn adopt_all(
        &self,
        Scanned { mut tree, mut files, .. }: Scanned,
        folder: &TreePath,
    ) -> Result<Tree, StoreError> {
        files.retain(|(path, ..)| path.starts_with(folder));
        // Not in the parallel part: two names of one inode would undo each other's modes.
        files.iter().try_for_each(|(_, place, _)| strip_attributes(place))?;
        let files: Vec<_> = files
            .into_par_iter()
            .with_max_len(8)
            .map(|(path, place, mode)| Ok((path, self.adopt(place, mode)?)))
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

pub(super) fn is_whiteout(metadata: &Metadata) -> bool {
    metadata.file_type().is_char_device() && metadata.rdev() == 0
}

/// Whether a folder was removed and made anew, and so hides the one below it.
pub(super) fn is_opaque(folder: &Path) -> Result<bool, StoreError> {
    let mut value = [0; 8];
    match rustix::fs::lgetxattr(folder, OPAQUE, &mut value) {
        Err(rustix::io::Errno::NODATA) => Ok(false),
        length => Ok(value[..length.at("read the attributes of", folder)?] == *b"y"),
    }
}

/// A manifest has no extended attributes, so a stored file must not carry any into later builds.
pub(super) fn strip_attributes(file: &Path) -> Result<(), StoreError> {
    let length = match rustix::fs::llistxattr(file, &mut [0u8; 0]) {
        Ok(0) | Err(rustix::io::Errno::NOTSUP) => return Ok(()),
        length => length.at("read the attributes of", file)?,
    };
    let mut names = vec![0; length];
    rustix::fs::llistxattr(file, &mut names).at("read the attributes of", file)?;
    fs::set_mode(file, 0o600)?;
    names
        .split(|&byte| byte == 0)
        .filter(|name| name.starts_with(b"user.") || name.starts_with(b"system.posix_acl"))
        .try_for_each(|name| rustix::fs::lremovexattr(file, name))
        .at("remove the attributes of", file)
}
