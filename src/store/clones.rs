//! Room for git's clones: one per remote, used by one thread of one process at a time.

use std::fs::File;
use std::path::PathBuf;
use std::time::Duration;

use super::fs::{self, At};
use super::locks::Gate;
use super::{Area, Store, StoreError};
use crate::model::{BlobHash, Task};

/// A folder that is ours alone until this is dropped. It may hold what an earlier user left.
pub struct CloneFolder {
    pub path: PathBuf,
    _lock: File,
}

impl Store {
    pub fn clone_folder(&self, remote: &str, task: &dyn Task) -> Result<CloneFolder, StoreError> {
        let path = self.path(Area::Clones, BlobHash::of(remote.as_bytes()));
        loop {
            let gate = Gate::shared(&self.root)?;
            std::fs::create_dir_all(&path).at("create", &path)?;
            let lock = File::open(&path).at("open", &path)?;
            if lock.try_lock().is_ok() {
                return Ok(CloneFolder { path, _lock: lock });
            }
            drop(gate);
            task.check_cancelled()?;
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    /// The caller holds the gate, so none of them is taken meanwhile.
    pub(super) fn idle_clones(&self) -> Result<Vec<PathBuf>, StoreError> {
        let names = fs::list(&self.area(Area::Clones))?;
        let paths = names.iter().map(|name| self.path(Area::Clones, name));
        Ok(paths.filter(|path| File::open(path).is_ok_and(|it| it.try_lock().is_ok())).collect())
    }
}
