//! A folder that follows a tree as it changes, so that Make sees which files are new.

use std::path::Path;

use crate::model::{Tree, TreePath};
use crate::store::error::StoreError;
use crate::store::fs::{self, At, xattr};
use crate::store::objects::blobs::Blobs;

/// Turns `folder` from `old` into `new`, dating each changed file now. What an overlay's
/// `upper` folder holds at a changed path would hide the change, and is removed.
pub fn mirror(
    blobs: &Blobs,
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
        blobs.copy_entry(entry, &place)?;
        if !entry.is_folder() {
            uncover(upper, path)?;
        }
    }
    Ok(())
}

/// Removes from `upper` what hides `path`. A build made `upper`, so no link in it is followed.
fn uncover(upper: &Path, path: &TreePath) -> Result<(), StoreError> {
    let mut place = upper.to_owned();
    for name in path.as_path() {
        place.push(name);
        match fs::if_present(place.symlink_metadata()).at("read", &place)? {
            None => return Ok(()),
            Some(found) if found.is_dir() && !xattr::is_opaque(&place)? => {}
            Some(_) => break,
        }
    }
    fs::remove(&place)
}
