//! Folders for git's clones: one per remote, used by one thread of one process at a time.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::model::{BlobHash, Task};
use crate::store::dir::StoreDir;
use crate::store::error::StoreError;
use crate::store::fs::At;
use crate::store::layout::Area;
use crate::store::locks::GcLock;

/// A folder that is locked until this is dropped. It may hold what an earlier run left.
pub struct CloneFolder {
    pub path: PathBuf,
    _lock: File,
}

pub struct Clones {
    dir: Arc<StoreDir>,
}

impl Clones {
    pub(in crate::store) fn new(dir: Arc<StoreDir>) -> Self {
        Self { dir }
    }

    pub fn lock(&self, remote: &str, task: &dyn Task) -> Result<CloneFolder, StoreError> {
        let path = self.dir.path(Area::Clones, BlobHash::of(remote.as_bytes()));
        loop {
            let gc_lock = GcLock::shared(&self.dir.root)?;
            std::fs::create_dir_all(&path).at("create", &path)?;
            let lock = File::open(&path).at("open", &path)?;
            if lock.try_lock().is_ok() {
                return Ok(CloneFolder { path, _lock: lock });
            }
            drop(gc_lock);
            task.check_cancelled()?;
            crate::runtime::CancelToken::Work.sleep(Duration::from_millis(20))?;
        }
    }

    /// The caller holds the `GcLock`, so no clone can be locked meanwhile.
    pub(in crate::store) fn idle(&self) -> Result<Vec<PathBuf>, StoreError> {
        let names = self.dir.list(Area::Clones)?;
        let paths = names.iter().map(|name| self.dir.path(Area::Clones, name));
        Ok(paths.filter(|path| File::open(path).is_ok_and(|it| it.try_lock().is_ok())).collect())
    }
}
