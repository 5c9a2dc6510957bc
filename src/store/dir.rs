//! What all parts of the store share: the root folder, and this process's session in it.

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::error::StoreError;
use super::fs::{self, At};
use super::layout::{self, Area};
use super::session::Session;
use crate::model::{Blob, Key, Record};

pub struct StoreDir {
    /// Absolute, with no symlink in it.
    pub root: PathBuf,
    pub session: Session,
}

impl StoreDir {
    pub fn area(&self, area: Area) -> PathBuf {
        self.root.join(area.name())
    }

    pub fn path(&self, area: Area, name: impl ToString) -> PathBuf {
        self.area(area).join(name.to_string())
    }

    pub fn blob_path(&self, blob: &Blob) -> PathBuf {
        self.path(Area::Blobs, layout::blob_name(blob))
    }

    pub fn list(&self, area: Area) -> Result<Vec<String>, StoreError> {
        fs::list(&self.area(area))
    }

    /// Writes a file of the store atomically, without a sync.
    pub fn write(&self, path: &Path, bytes: &[u8]) -> Result<(), StoreError> {
        let temp = self.session.temp_path();
        std::fs::write(&temp, bytes).at("write", &temp)?;
        std::fs::rename(&temp, path).at("write", path)
    }

    /// A file that does not parse was torn by a crash, and counts as absent.
    pub fn read_json<T: DeserializeOwned>(
        &self,
        area: Area,
        name: impl ToString,
    ) -> Result<Option<T>, StoreError> {
        let bytes = fs::read_if_present(&self.path(area, name))?;
        Ok(bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok()))
    }

    pub fn write_json(
        &self,
        area: Area,
        name: impl ToString,
        value: &impl Serialize,
    ) -> Result<(), StoreError> {
        let path = self.path(area, name);
        self.write(&path, &serde_json::to_vec(value).at("write", &path)?)
    }

    /// Reads from one of the areas that hold records, and takes no lease.
    pub fn read_record(&self, area: Area, key: Key) -> Result<Option<Record>, StoreError> {
        Ok(self.read_json::<Record>(area, key)?.filter(|record| record.key == key))
    }

    /// Removes a folder after moving it aside, so that no process sees it half removed.
    pub fn discard(&self, path: &Path) -> Result<(), StoreError> {
        let aside = self.session.temp_path();
        match std::fs::rename(path, &aside) {
            Ok(()) => fs::remove(&aside),
            Err(_) => fs::remove(path),
        }
    }
}
