//! A cache in a tar file, which is written once and then only read.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;

use super::storage::{Backend, Kind, Name, Stat};
use crate::model::{FIXED_TIME, Task};
use crate::net::NetError;
use crate::runtime::CancelToken;
use crate::store::StoreError;
use crate::store::fs::{self, At};

pub struct Archive {
    path: PathBuf,
    file: File,
    /// Each member's offset and size.
    members: HashMap<String, (u64, u64)>,
}

impl Archive {
    /// The inner error is for a file that is not a whole tar file.
    pub fn open(path: &Path) -> Result<io::Result<Self>, StoreError> {
        let file = File::open(path).at("open", path)?;
        let length = file.metadata().at("read", path)?.len();
        let place = |member: io::Result<tar::Entry<'_, &File>>| {
            let member = member?;
            let (offset, size) = (member.raw_file_position(), member.size());
            if offset.saturating_add(size) > length {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            Ok((
                String::from_utf8_lossy(&member.path_bytes()).trim_start_matches("./").to_owned(),
                (offset, size),
            ))
        };
        let members =
            tar::Archive::new(&file).entries_with_seek().and_then(|all| all.map(place).collect());
        Ok(members.map(|members| Self { path: path.to_owned(), file, members }))
    }

    /// Packs a folder cache, which it empties to spare the disk. The same cache gives the same bytes.
    pub fn write(folder: &Path, to: &mut dyn Write, task: &dyn Task) -> io::Result<()> {
        let mut archive = tar::Builder::new(to);
        for kind in [Kind::Meta, Kind::Releases, Kind::Manifests, Kind::Packs] {
            let objects = folder.join(kind.folder());
            for id in if objects.exists() { fs::list(&objects)? } else { Vec::new() } {
                task.check_cancelled()?;
                let file = File::open(objects.join(&id))?;
                let mut header = tar::Header::new_ustar();
                header.set_size(file.metadata()?.len());
                header.set_mode(0o644);
                header.set_mtime(FIXED_TIME.into());
                archive.append_data(&mut header, kind.named(&id).to_string(), file)?;
                fs::remove(&objects.join(&id))?;
            }
        }
        archive.into_inner()?.flush()
    }

    fn refuse<T>(&self) -> Result<T, NetError> {
        Ok(Err(io::ErrorKind::ReadOnlyFilesystem).at("change", &self.path)?)
    }
}

impl Backend for Archive {
    fn with_cancel(self: Arc<Self>, _: CancelToken) -> Arc<dyn Backend> {
        self
    }

    fn get(&self, name: &Name, limit: u64) -> Result<Option<Vec<u8>>, NetError> {
        let read = |&(offset, size): &(u64, u64)| {
            // Too large to be right, so the part that is read fails its check.
            let mut content = vec![0; size.min(limit) as usize];
            self.file.read_exact_at(&mut content, offset).map(|()| content)
        };
        Ok(self.members.get(&name.to_string()).map(read).transpose().at("read", &self.path)?)
    }

    fn stat(&self, name: &Name) -> Result<Option<Stat>, NetError> {
        let member = self.members.get(&name.to_string());
        Ok(member.map(|&(_, size)| Stat { size, modified: SystemTime::UNIX_EPOCH }))
    }

    fn put(&self, _: &Name, _: Bytes) -> Result<(), NetError> {
        self.refuse()
    }

    fn list(&self, _: Kind) -> Result<Vec<(String, Option<Stat>)>, NetError> {
        self.refuse()
    }

    fn delete(&self, _: &Name) -> Result<(), NetError> {
        self.refuse()
    }
}
