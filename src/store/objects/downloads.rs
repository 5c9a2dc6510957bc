//! Downloaded files by SHA-256, so that a change to one package does not fetch its whole set
//! again, and a file that was fetched for the lock is not fetched again for the build.
//!
//! Each is a hard link, usually to a blob, so it takes no space of its own.

use std::io;
use std::path::Path;
use std::sync::Arc;

use crate::model::Sha256;
use crate::store::dir::StoreDir;
use crate::store::error::StoreError;
use crate::store::fs::{self, At};
use crate::store::layout::Area;

pub struct Downloads {
    dir: Arc<StoreDir>,
}

impl Downloads {
    pub(in crate::store) fn new(dir: Arc<StoreDir>) -> Self {
        Self { dir }
    }

    pub fn contains(&self, sha256: Sha256) -> bool {
        self.dir.path(Area::Downloads, sha256).exists()
    }

    /// Hard-links the download with this checksum to `link`. False if it is missing or damaged.
    pub(super) fn link_to(&self, sha256: Sha256, link: &Path) -> Result<bool, StoreError> {
        let kept = self.dir.path(Area::Downloads, sha256);
        if std::fs::hard_link(&kept, link).is_err() {
            return Ok(false);
        }
        if fs::sha256_file(link)? == sha256 {
            return Ok(true);
        }
        fs::remove(&kept).map(|()| false)
    }

    pub(super) fn add(&self, file: &Path, sha256: Sha256) -> Result<(), StoreError> {
        let kept = self.dir.path(Area::Downloads, sha256);
        match std::fs::hard_link(file, &kept) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
            linked => linked.at("create", &kept),
        }
    }
}
