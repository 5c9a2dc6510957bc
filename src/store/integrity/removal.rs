//! Removing many files and folders from the store.

use std::path::PathBuf;

use crate::store::dir::StoreDir;
use crate::store::error::StoreError;
use crate::store::fs;
use crate::store::layout::Area;
use crate::store::locks::GcLock;

/// Moves everything aside first, so that other processes wait for renames and not for deletion.
pub fn remove_all(dir: &StoreDir, paths: &[PathBuf], gc_lock: GcLock) -> Result<(), StoreError> {
    // On a full disk there may be no space for the folder or its entries.
    let trash = dir.session.scratch().ok();
    let mut has_synced = false;
    for (number, path) in paths.iter().enumerate() {
        if !has_synced && path.starts_with(dir.area(Area::Trees)) {
            // A crash must not bring back a record whose tree is gone.
            dir.session.sync()?;
            has_synced = true;
        }
        let aside = trash.as_ref().map(|trash| trash.join(number.to_string()));
        if aside.is_none_or(|aside| std::fs::rename(path, aside).is_err()) {
            fs::remove(path)?;
        }
    }
    drop(gc_lock);
    Ok(())
}
