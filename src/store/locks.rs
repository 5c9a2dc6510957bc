//! The file locks that let any number of processes share a store.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};
use nix::libc::{F_UNLCK, F_WRLCK, SEEK_SET, c_int, c_short, flock};

use super::error::StoreError;
use super::fs::{self, At};
use super::layout::{GC_LOCK, STEP_LOCKS};
use crate::model::Key;
use crate::runtime;

/// `gc` holds this lock exclusively. Others share it for the moment in which they look something
/// up or add it, and then lease it. Builds do not hold it, so `gc` never waits for a build.
pub(super) struct GcLock {
    _file: File,
}

impl GcLock {
    pub fn shared(root: &Path) -> Result<Self, StoreError> {
        Self::take(root, runtime::lock_shared)
    }

    pub fn exclusive(root: &Path) -> Result<Self, StoreError> {
        Self::take(root, runtime::lock_exclusive)
    }

    fn take(root: &Path, lock: fn(&File) -> io::Result<()>) -> Result<Self, StoreError> {
        let path = root.join(GC_LOCK);
        let file = fs::open_lock_file(&path)?;
        lock(&file).at("lock", &path)?;
        Ok(Self { _file: file })
    }
}

/// Locks a folder exclusively until the returned file is closed.
pub(super) fn lock_folder(path: &Path) -> Result<File, StoreError> {
    File::open(path)
        .and_then(|folder| runtime::lock_exclusive(&folder).map(|()| folder))
        .at("lock", path)
}

/// A lock for each key. Each is one byte of one file, so that there are no lock files to clean up
/// and no descriptor per step. The locks keep processes apart, but not threads.
pub struct StepLocks {
    file: File,
    path: PathBuf,
}

/// The right to build one key.
pub struct StepLock<'s> {
    locks: &'s StepLocks,
    key: Key,
}

impl StepLocks {
    pub(super) fn open(root: &Path) -> Result<Self, StoreError> {
        let path = root.join(STEP_LOCKS);
        Ok(Self { file: fs::open_lock_file(&path)?, path })
    }

    /// `None` if another process is building this key.
    pub fn try_lock(&self, key: Key) -> Result<Option<StepLock<'_>>, StoreError> {
        match self.set(key, F_WRLCK) {
            Ok(()) => Ok(Some(StepLock { locks: self, key })),
            Err(Errno::EAGAIN | Errno::EACCES) => Ok(None),
            Err(error) => Err(error).at("lock", &self.path),
        }
    }

    /// Whether another process is making `key`, or with `None`, any step.
    pub fn is_held(&self, key: Option<Key>) -> Result<bool, StoreError> {
        let mut range = range(key, F_WRLCK);
        fcntl(&self.file, FcntlArg::F_OFD_GETLK(&mut range)).at("lock", &self.path)?;
        Ok(range.l_type != F_UNLCK as c_short)
    }

    fn set(&self, key: Key, kind: c_int) -> nix::Result<()> {
        fcntl(&self.file, FcntlArg::F_OFD_SETLK(&range(Some(key), kind))).map(drop)
    }
}

/// The byte of `key`, or the whole file.
fn range(key: Option<Key>, kind: c_int) -> flock {
    let (l_start, l_len) = key.map_or((0, 0), |key| (key.prefix(), 1));
    flock { l_type: kind as c_short, l_whence: SEEK_SET as c_short, l_start, l_len, l_pid: 0 }
}

impl Drop for StepLock<'_> {
    fn drop(&mut self) {
        // If this fails, the lock is released when the process ends.
        let _ = self.locks.set(self.key, F_UNLCK);
    }
}
