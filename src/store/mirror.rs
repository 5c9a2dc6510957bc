//! A folder that follows a tree as it changes, so that Make sees which files are new.

use std::path::Path;

use super::fs::{self, At};
use super::{Store, StoreError};
use crate::model::{Entry, Tree, TreePath};

impl Store {
    /// Turns `folder` from `old` into `new`, dating each changed file now. What an overlay's
    /// `upper` folder holds at a changed path would hide the change, and is removed.
    pub fn mirror(
        &self,
        (old, new): (&Tree, &Tree),
        folder: &Path,
        upper: &Path,
    ) -> Result<(), StoreError> {
        for (path, _) in old.iter().rev().filter(|(path, it)| new.get(path) != Some(it)) {
            fs::remove(&folder.join(path.as_path()))?;
            uncover(upper, path)?;
        }
        for (path, entry) in new.iter().filter(|(path, it)| old.get(path) != Some(it)) {
            let place = folder.join(path.as_path());
            self.copy_entry(entry, &place)?;
            if !entry.is_folder() {
                uncover(upper, path)?;
            }
        }
        Ok(())
    }

    /// Writes a checked copy of `entry` where nothing is.
    pub fn copy_entry(&self, entry: &Entry, place: &Path) -> Result<(), StoreError> {
        match entry {
            Entry::Folder(_) => std::fs::create_dir(place).at("create", place),
            Entry::File(blob) => {
                self.copy_out(blob, place).and_then(|()| fs::set_mode(place, blob.mode.bits()))
            }
            Entry::Symlink(target) => fs::create_link(target, place),
        }
    }
}

/// Removes from `upper` what hides `path`. A build made `upper`, so no link in it is followed.
fn uncover(upper: &Path, path: &TreePath) -> Result<(), StoreError> {
    let mut place = upper.to_owned();
    for name in path.as_path() {
        place.push(name);
        match fs::if_present(place.symlink_metadata()).at("read", &place)? {
            None => return Ok(()),
            Some(found) if found.is_dir() && !super::adopt::is_opaque(&place)? => {}
            Some(_) => break,
        }
    }
    fs::remove(&place)
}
