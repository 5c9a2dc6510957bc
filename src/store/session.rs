//! One process's folder in the store: its scratch space, and the list of what it is using.
//!
//! The folder is locked for as long as the process lives, and its name starts with the kernel's
//! boot id. So whoever finds it unlocked knows that its owner was killed, and from the name
//! whether the machine went down as well and unsynced files may be torn.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::Duration;

use super::fs::{self, At};
use super::{Area, Store, StoreError};
use crate::model::{Key, TreeHash};
use crate::runtime::Locked;

const LEASES: &str = "leases";
const MOST_REMOVERS: usize = 16;
const WRITE_BACK_PAUSE: Duration = Duration::from_millis(100);

pub(super) struct Session {
    path: PathBuf,
    folder: File,
    /// `None` for a session that has no folder.
    leases: Option<File>,
    next_name: AtomicU64,
    has_written: AtomicBool,
    removers: Mutex<Vec<JoinHandle<()>>>,
}

/// Something that `gc` must leave alone while its session lives.
pub(super) enum Lease {
    Key(Key),
    Tree(TreeHash),
}

impl Session {
    pub fn begin(sessions: &Path) -> Result<Self, StoreError> {
        let prefix = format!("{}-", boot_id());
        loop {
            let made = tempfile::Builder::new().prefix(&prefix).tempdir_in(sessions);
            let path = made.at("create a folder in", sessions)?.keep();
            let locked = File::open(&path).and_then(|folder| folder.lock().map(|()| folder));
            // Until it was locked, another process could take it for a dead one and remove it.
            if !path.exists() {
                continue;
            }
            let folder = locked.at("lock", &path)?;
            super::inheritance::clear(&folder).at("clear the ACLs of", &path)?;
            let leases = path.join(LEASES);
            let leases =
                File::options().append(true).create(true).open(&leases).at("create", &leases)?;
            return Ok(Self::new(path, folder, Some(leases)));
        }
    }

    /// For a full disk. It has no scratch space, and can lease nothing.
    pub fn without_folder(sessions: &Path) -> Result<Self, StoreError> {
        Ok(Self::new(sessions.join("none"), File::open(sessions).at("open", sessions)?, None))
    }

    fn new(path: PathBuf, folder: File, leases: Option<File>) -> Self {
        let (next_name, has_written, removers) = Default::default();
        Self { path, folder, leases, next_name, has_written, removers }
    }

    pub fn fresh_path(&self) -> PathBuf {
        self.path.join(self.next_name.fetch_add(1, Ordering::Relaxed).to_string())
    }

    /// The caller holds the gate.
    pub fn lease(&self, leases: impl IntoIterator<Item = Lease>) -> Result<(), StoreError> {
        let lines = String::from_iter(leases.into_iter().map(|lease| match lease {
            Lease::Key(key) => format!("key {key}\n"),
            Lease::Tree(tree) => format!("tree {tree}\n"),
        }));
        let file = self.leases.as_ref().ok_or(std::io::ErrorKind::StorageFull.into());
        file.and_then(|mut it| it.write_all(lines.as_bytes())).at("write", &self.path.join(LEASES))
    }

    /// Call before putting unsynced data where other processes will trust it: from here on, a
    /// crash of the machine leaves this folder behind as evidence.
    pub fn will_write(&self) -> Result<(), StoreError> {
        if !self.has_written.load(Ordering::Acquire) {
            self.folder.sync_all().at("sync", &self.path)?;
            self.has_written.store(true, Ordering::Release);
        }
        Ok(())
    }

    pub fn sync(&self) -> Result<(), StoreError> {
        rustix::fs::syncfs(&self.folder).at("sync", &self.path)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.removers.locked().drain(..).for_each(|thread| _ = thread.join());
        // What cannot be synced or removed now is left to the next process.
        if !*self.has_written.get_mut() || self.sync().is_ok() {
            let _ = fs::remove(&self.path);
        }
    }
}

/// A private folder on the store's file system, removed when dropped.
pub struct Scratch(pub(super) PathBuf);

impl Scratch {
    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn join(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.join(name)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // Tried again with the whole session.
        let _ = fs::remove(&self.0);
    }
}

impl Store {
    pub fn scratch(&self) -> Result<Scratch, StoreError> {
        let path = self.session.fresh_path();
        fs::create_folder(&path, 0o755)?;
        Ok(Scratch(path))
    }

    /// Removes folders while the caller goes on. On a disk that discards freed blocks, that is mostly waiting.
    pub fn remove_soon(&self, folders: impl Send + 'static) {
        let mut removers = self.session.removers.locked();
        removers.retain(|thread| !thread.is_finished());
        if removers.len() < MOST_REMOVERS {
            removers.extend(std::thread::Builder::new().spawn(|| drop(folders)));
        } else {
            drop(removers);
            drop(folders);
        }
    }

    /// Has the disk write while `work` fills it, so that the sync before the record finds little
    /// left to do. Left alone, the kernel would not start for many seconds.
    pub fn writing_back<T>(&self, work: impl FnOnce() -> T) -> T {
        let (is_working, has_ended) = mpsc::channel::<()>();
        std::thread::scope(|scope| {
            scope.spawn(move || {
                while has_ended.recv_timeout(WRITE_BACK_PAUSE) == Err(RecvTimeoutError::Timeout) {
                    // Not through the session's own descriptor: a descriptor reports a write
                    // error once, and the sync that counts must be the one to hear of it.
                    let _ = File::open(&self.root).map(rustix::fs::syncfs);
                }
            });
            let result = work();
            drop(is_working);
            result
        })
    }

    pub(super) fn clear_dead_sessions(&self) -> Result<(), StoreError> {
        let this_boot = boot_id();
        for name in fs::list(&self.area(Area::Sessions))? {
            let path = self.path(Area::Sessions, &name);
            let Ok(folder) = File::open(&path) else { continue };
            if !path.is_dir() || folder.try_lock().is_err() {
                continue;
            }
            if name.starts_with(&this_boot) {
                self.session.sync()?;
            } else {
                self.drop_unrecorded()?;
            }
            // A killed build's processes may still be on their way out; the next run tries again.
            let _ = fs::remove(&path);
        }
        Ok(())
    }

    /// What all living sessions are using. The caller holds the gate.
    pub(super) fn leases(&self) -> Result<Vec<Lease>, StoreError> {
        let mut leases = Vec::new();
        for name in fs::list(&self.area(Area::Sessions))? {
            let path = self.path(Area::Sessions, &name);
            let is_alive = File::open(&path).is_ok_and(|folder| folder.try_lock_shared().is_err());
            if !is_alive || !name.starts_with(&boot_id()) {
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
}

fn boot_id() -> String {
    let id = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    id.chars().filter(char::is_ascii_hexdigit).collect()
}
