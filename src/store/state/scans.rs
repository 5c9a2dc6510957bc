//! What the last scan of each `local` source found, so that unchanged files are not hashed again.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::model::BlobHash;
use crate::store::dir::StoreDir;
use crate::store::error::StoreError;
use crate::store::fs;
use crate::store::layout::Area;

pub struct Scans {
    dir: Arc<StoreDir>,
}

impl Scans {
    pub(in crate::store) fn new(dir: Arc<StoreDir>) -> Self {
        Self { dir }
    }

    /// Empty if `folder` has not been scanned.
    pub fn get(&self, folder: &Path) -> Result<Vec<u8>, StoreError> {
        Ok(fs::read_if_present(&self.path(folder))?.unwrap_or_default())
    }

    pub fn set(&self, folder: &Path, scan: &[u8]) -> Result<(), StoreError> {
        self.dir.write(&self.path(folder), scan)
    }

    fn path(&self, folder: &Path) -> PathBuf {
        self.dir.path(Area::Scans, BlobHash::of(folder.as_os_str().as_encoded_bytes()))
    }
}
