//! One process's folder in the store: its scratch space, and the list of what it is using.
//!
//! The folder is locked for as long as the process lives, and its name starts with the kernel's
//! boot id. So an unlocked folder means that its process was killed. Another boot id means that
//! the machine went down as well, and that unsynced files may be torn.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::Duration;

use nix::unistd::syncfs;

use super::error::StoreError;
use super::fs::{self, At, Scratch, xattr};
use super::locks::lock_folder;
use crate::model::{Key, TreeHash};
use crate::runtime::Locked;

const LEASES: &str = "leases";
const MAX_REMOVERS: usize = 16;
const WRITEBACK_INTERVAL: Duration = Duration::from_millis(100);

pub struct Session {
    path: PathBuf,
    folder: File,
    /// `None` for a session that has no folder.
    leases: Option<File>,
    next_name: AtomicU64,
    is_dirty: AtomicBool,
    removers: Mutex<Vec<JoinHandle<()>>>,
}

/// Something that `gc` must leave alone while its session lives.
pub(super) enum Lease {
    Key(Key),
    Tree(TreeHash),
}

impl Session {
    pub(super) fn begin(sessions: &Path) -> Result<Self, StoreError> {
        let prefix = format!("{}-", boot_id());
        loop {
            let made = tempfile::Builder::new().prefix(&prefix).tempdir_in(sessions);
            let path = made.at("create a folder in", sessions)?.keep();
            let locked = lock_folder(&path);
            // Before the lock, another process could remove the folder as a dead session.
            if !path.exists() {
                continue;
            }
            let folder = locked?;
            // Every file of the store and of a build is created below this folder.
            xattr::clear_inherited(&folder).at("clear the ACLs of", &path)?;
            let leases = path.join(LEASES);
            let leases =
                File::options().append(true).create(true).open(&leases).at("create", &leases)?;
            return Ok(Self::new(path, folder, Some(leases)));
        }
    }

    /// For a full disk. This session has no scratch space, and can lease nothing.
    pub(super) fn without_folder(sessions: &Path) -> Result<Self, StoreError> {
        Ok(Self::new(sessions.join("none"), File::open(sessions).at("open", sessions)?, None))
    }

    fn new(path: PathBuf, folder: File, leases: Option<File>) -> Self {
        let (next_name, is_dirty, removers) = Default::default();
        Self { path, folder, leases, next_name, is_dirty, removers }
    }

    /// A path in the session's folder that is not in use.
    pub(super) fn temp_path(&self) -> PathBuf {
        self.path.join(self.next_name.fetch_add(1, Ordering::Relaxed).to_string())
    }

    /// The caller holds the `GcLock`.
    pub(super) fn lease(&self, leases: impl IntoIterator<Item = Lease>) -> Result<(), StoreError> {
        let lines = String::from_iter(leases.into_iter().map(|lease| match lease {
            Lease::Key(key) => format!("key {key}\n"),
            Lease::Tree(tree) => format!("tree {tree}\n"),
        }));
        let file = self.leases.as_ref().ok_or(std::io::ErrorKind::StorageFull.into());
        file.and_then(|mut it| it.write_all(lines.as_bytes())).at("write", &self.path.join(LEASES))
    }

    /// Call before putting unsynced data where other processes will trust it: from here on, a
    /// crash of the machine leaves this folder behind as evidence.
    pub(super) fn mark_dirty(&self) -> Result<(), StoreError> {
        if !self.is_dirty.load(Ordering::Acquire) {
            self.folder.sync_all().at("sync", &self.path)?;
            self.is_dirty.store(true, Ordering::Release);
        }
        Ok(())
    }

    pub(super) fn sync(&self) -> Result<(), StoreError> {
        syncfs(&self.folder).at("sync", &self.path)
    }

    pub(super) fn scratch(&self) -> Result<Scratch, StoreError> {
        let path = self.temp_path();
        fs::create_folder(&path, 0o755)?;
        Ok(Scratch(path))
    }

    /// Drops `folders`, and so removes them, on another thread. On a disk that discards freed
    /// blocks, removal is mostly waiting.
    pub fn remove_in_background(&self, folders: impl Send + 'static) {
        let mut removers = self.removers.locked();
        removers.retain(|thread| !thread.is_finished());
        if removers.len() < MAX_REMOVERS {
            removers.extend(std::thread::Builder::new().spawn(|| drop(folders)));
        } else {
            drop(removers);
            drop(folders);
        }
    }

    /// Flushes to disk while `work` writes files, so that the sync before the record has little
    /// left to do. Left alone, the kernel would not start for many seconds.
    pub fn with_writeback<T>(&self, work: impl FnOnce() -> T) -> T {
        let (is_working, has_ended) = mpsc::channel::<()>();
        std::thread::scope(|scope| {
            scope.spawn(move || {
                while has_ended.recv_timeout(WRITEBACK_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                    // Not through the session's own descriptor: a descriptor reports a write
                    // error once, and the sync before the record must be the call that gets it.
                    let _ = File::open(&self.path).map(syncfs);
                }
            });
            let result = work();
            drop(is_working);
            result
        })
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.removers.locked().drain(..).for_each(|thread| _ = thread.join());
        // What cannot be synced or removed now is left to the next process.
        if !*self.is_dirty.get_mut() || self.sync().is_ok() {
            let _ = fs::remove(&self.path);
        }
    }
}

/// The leases of all running sessions in `sessions`. The caller holds the `GcLock`.
pub(super) fn all_leases(sessions: &Path) -> Result<Vec<Lease>, StoreError> {
    let mut leases = Vec::new();
    for name in fs::list(sessions)? {
        let path = sessions.join(&name);
        let is_alive = File::open(&path).is_ok_and(|folder| folder.try_lock_shared().is_err());
        if !is_alive || !is_of_this_boot(&name) {
            continue;
        }
        let text = fs::read_if_present(&path.join(LEASES))?.unwrap_or_default();
        leases.extend(String::from_utf8_lossy(&text).lines().filter_map(|line| {
            match line.split_once(' ')? {
                ("key", key) => key.parse().ok().map(Lease::Key),
                (_, tree) => tree.parse().ok().map(Lease::Tree),
            }
        }));
    }
    Ok(leases)
}

/// Whether the session folder of this name was created since the machine last started.
pub(super) fn is_of_this_boot(name: &str) -> bool {
    name.starts_with(&boot_id())
}

fn boot_id() -> String {
    let id = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    id.chars().filter(char::is_ascii_hexdigit).collect()
}
