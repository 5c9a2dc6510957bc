//! Folders that a build has left for a later run. One that is in use is not in its place, so it
//! needs no lock, and goes with a process that is killed.

use std::path::PathBuf;

use super::fs::{self, At};
use super::locks::Gate;
use super::{Area, Scratch, Store, StoreError};
use crate::model::BlobHash;

impl Store {
    pub fn take_workshop(&self, name: &str) -> Result<Option<Scratch>, StoreError> {
        let (kept, ours) = (self.workshop_path(name), self.session.fresh_path());
        if !kept.exists() {
            return Ok(None);
        }
        let _gate = Gate::shared(&self.root)?;
        let taken = fs::if_present(std::fs::rename(&kept, &ours)).at("move", &kept)?;
        Ok(taken.map(|()| Scratch(ours)))
    }

    /// In place of the last one of this name.
    pub fn keep_workshop(&self, name: &str, folder: &Scratch) -> Result<(), StoreError> {
        let (kept, _last) = (self.workshop_path(name), self.take_workshop(name)?);
        self.session.will_write()?;
        match std::fs::rename(folder.path(), &kept) {
            Err(_) if kept.is_dir() => Ok(()),
            renamed => renamed.at("create", &kept),
        }
    }

    fn workshop_path(&self, name: &str) -> PathBuf {
        self.path(Area::Workshops, BlobHash::of(name.as_bytes()))
    }
}
