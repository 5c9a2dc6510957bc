//! A cache in a folder, which may be on a shared file system.

use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use super::storage::{Backend, Kind, Name, Stat, is_hash};
use crate::net::NetError;
use crate::runtime::{CancelToken, IdleClock};
use crate::store::fs::{self, At};

/// No write takes this long, so an older temporary file was left by a writer that was killed.
const MAX_TEMP_FILE_AGE: Duration = Duration::from_secs(3600);

/// Bytes a second. A write cannot be watched, so it counts as moving for as long as this allows.
const MIN_WRITE_RATE: f64 = (2 << 20) as f64;
const MAX_SYNC_TIME: Duration = Duration::from_secs(2);

pub struct Folder {
    root: Root,
    cancel: CancelToken,
}

impl Folder {
    pub fn new(path: &Path) -> Self {
        Self { root: Root(path.into()), cancel: CancelToken::Work }
    }

    /// On a thread of the runtime, which can be abandoned if a network file system hangs.
    fn run<T: Send + 'static>(
        &self,
        bytes_to_write: usize,
        work: impl FnOnce(Root) -> Result<T, NetError> + Send + 'static,
    ) -> Result<T, NetError> {
        let (root, idle) = (self.root.clone(), IdleClock::default());
        idle.reset(MAX_SYNC_TIME + Duration::from_secs_f64(bytes_to_write as f64 / MIN_WRITE_RATE));
        let done = async { tokio::task::spawn_blocking(move || work(root)).await };
        self.cancel.block_on_transfer(&idle, done)?.at("use", &self.root.0)?
    }
}

impl Backend for Folder {
    fn with_cancel(self: Arc<Self>, cancel: CancelToken) -> Arc<dyn Backend> {
        Arc::new(Self { root: self.root.clone(), cancel })
    }

    fn get(&self, name: &Name, limit: u64) -> Result<Option<Vec<u8>>, NetError> {
        let name = name.clone();
        self.run(0, move |root| root.get(&name, limit))
    }

    fn stat(&self, name: &Name) -> Result<Option<Stat>, NetError> {
        let name = name.clone();
        self.run(0, move |root| root.stat(&name))
    }

    fn put(&self, name: &Name, content: Bytes) -> Result<(), NetError> {
        let name = name.clone();
        self.run(content.len(), move |root| root.put(&name, content))
    }

    fn create(&self, name: &Name, content: Bytes) -> Result<(), NetError> {
        let name = name.clone();
        self.run(content.len(), move |root| root.create(&name, content))
    }

    fn list(&self, kind: Kind) -> Result<Vec<(String, Option<Stat>)>, NetError> {
        self.run(0, move |root| root.list(kind))
    }

    fn delete(&self, name: &Name) -> Result<(), NetError> {
        let name = name.clone();
        self.run(0, move |root| root.delete(&name))
    }
}

/// The folder itself, with the blocking calls.
#[derive(Clone)]
struct Root(Arc<Path>);

impl Root {
    fn path(&self, name: &Name) -> PathBuf {
        self.0.join(name.to_string())
    }

    fn temp_file(&self, name: &Name, content: &[u8]) -> Result<tempfile::NamedTempFile, NetError> {
        let folder = self.0.join(name.kind.folder());
        std::fs::create_dir_all(&folder).at("create", &folder)?;
        // The name is random, since many machines may write here and share no locks.
        let write = || {
            let mode = std::fs::Permissions::from_mode(0o666);
            let mut temp_file = tempfile::Builder::new()
                .prefix(fs::TEMP_PREFIX)
                .permissions(mode)
                .tempfile_in(&folder)?;
            temp_file
                .write_all(content)
                .and_then(|()| temp_file.as_file().sync_all())
                .map(|()| temp_file)
        };
        Ok(write().at("write", &self.path(name))?)
    }

    fn get(&self, name: &Name, limit: u64) -> Result<Option<Vec<u8>>, NetError> {
        let path = self.path(name);
        let read = |file: std::fs::File| {
            let size = file.metadata()?.len();
            if size > limit {
                return Err(io::ErrorKind::FileTooLarge.into());
            }
            let mut content = Vec::with_capacity(size as usize);
            file.take(limit).read_to_end(&mut content).map(|_| content)
        };
        Ok(fs::if_present(std::fs::File::open(&path).and_then(read)).at("read", &path)?)
    }

    fn stat(&self, name: &Name) -> Result<Option<Stat>, NetError> {
        let path = self.path(name);
        let stat = path
            .metadata()
            .and_then(|file| Ok(Stat { size: file.len(), modified: file.modified()? }));
        Ok(fs::if_present(stat).at("read", &path)?)
    }

    fn put(&self, name: &Name, content: Bytes) -> Result<(), NetError> {
        let path = self.path(name);
        Ok(self.temp_file(name, &content)?.persist(&path).map(drop).at("write", &path)?)
    }

    fn create(&self, name: &Name, content: Bytes) -> Result<(), NetError> {
        let path = self.path(name);
        match self.temp_file(name, &content)?.persist_noclobber(&path) {
            Err(refused) if refused.error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
            created => Ok(created.map(drop).at("write", &path)?),
        }
    }

    fn list(&self, kind: Kind) -> Result<Vec<(String, Option<Stat>)>, NetError> {
        let folder = self.0.join(kind.folder());
        let mut objects = Vec::new();
        for id in if folder.exists() { fs::list(&folder)? } else { Vec::new() } {
            let Some(stat) = self.stat(&kind.named(&id))? else { continue };
            let is_abandoned = id.starts_with(fs::TEMP_PREFIX)
                && stat.modified.elapsed().is_ok_and(|age| age > MAX_TEMP_FILE_AGE);
            if is_hash(&id) || is_abandoned {
                objects.push((id, Some(stat)));
            }
        }
        Ok(objects)
    }

    fn delete(&self, name: &Name) -> Result<(), NetError> {
        let path = self.path(name);
        Ok(fs::if_present(std::fs::remove_file(&path)).map(drop).at("remove", &path)?)
    }
}
