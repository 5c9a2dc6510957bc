//! Build directories that are kept for a later run. A directory in use is moved into the session's
//! folder, so it needs no lock, and is removed if the process is killed.

use std::path::PathBuf;
use std::sync::Arc;

use crate::model::BlobHash;
use crate::store::dir::StoreDir;
use crate::store::error::StoreError;
use crate::store::fs::{self, At, Scratch};
use crate::store::layout::Area;
use crate::store::locks::GcLock;

pub struct BuildDirs {
    dir: Arc<StoreDir>,
}

impl BuildDirs {
    pub(in crate::store) fn new(dir: Arc<StoreDir>) -> Self {
        Self { dir }
    }

    pub fn take(&self, name: &str) -> Result<Option<Scratch>, StoreError> {
        let (kept, ours) = (self.path(name), self.dir.session.temp_path());
        if !kept.exists() {
            return Ok(None);
        }
        let _gc_lock = GcLock::shared(&self.dir.root)?;
        let taken = fs::if_present(std::fs::rename(&kept, &ours)).at("move", &kept)?;
        Ok(taken.map(|()| Scratch(ours)))
    }

    /// Replaces the directory that was last kept under this name.
    pub fn keep(&self, name: &str, folder: &Scratch) -> Result<(), StoreError> {
        let (kept, _last) = (self.path(name), self.take(name)?);
        self.dir.session.mark_dirty()?;
        match std::fs::rename(folder.path(), &kept) {
            Err(_) if kept.is_dir() => Ok(()),
            renamed => renamed.at("create", &kept),
        }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.dir.path(Area::BuildDirs, BlobHash::of(name.as_bytes()))
    }
}
