//! A cache in a folder, which may be on a shared file system.

use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::time::Duration;

use bytes::Bytes;

use super::{Backend, Kind, Name, Stat, is_hash};
use crate::net::NetError;
use crate::store::fs::{self, At};

/// No write takes this long, so an older draft is a killed writer's.
const OLDEST_DRAFT: Duration = Duration::from_secs(3600);

pub struct Folder(pub PathBuf);

impl Folder {
    fn path(&self, name: &Name) -> PathBuf {
        self.0.join(name.to_string())
    }

    fn draft(&self, name: &Name, content: &[u8]) -> Result<tempfile::NamedTempFile, NetError> {
        let folder = self.0.join(name.kind.folder());
        std::fs::create_dir_all(&folder).at("create", &folder)?;
        // Its name is its own, since many machines may write here and share no locks.
        let write = || {
            let mode = std::fs::Permissions::from_mode(0o666);
            let mut draft = tempfile::Builder::new()
                .prefix(fs::TEMP_PREFIX)
                .permissions(mode)
                .tempfile_in(&folder)?;
            draft.write_all(content).and_then(|()| draft.as_file().sync_all()).map(|()| draft)
        };
        Ok(write().at("write", &self.path(name))?)
    }
}

impl Backend for Folder {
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
        Ok(self.draft(name, &content)?.persist(&path).map(drop).at("write", &path)?)
    }

    fn create(&self, name: &Name, content: Bytes) -> Result<(), NetError> {
        let path = self.path(name);
        match self.draft(name, &content)?.persist_noclobber(&path) {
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
                && stat.modified.elapsed().is_ok_and(|age| age > OLDEST_DRAFT);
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
