//! A cache's records of trees that were never downloaded. With these, later runs work out the keys
//! of dependent steps without asking the cache again.

use std::sync::Arc;

use crate::model::{Key, Record};
use crate::store::dir::StoreDir;
use crate::store::error::StoreError;
use crate::store::fs;
use crate::store::layout::Area;

pub struct RemoteRecords {
    dir: Arc<StoreDir>,
}

impl RemoteRecords {
    pub(in crate::store) fn new(dir: Arc<StoreDir>) -> Self {
        Self { dir }
    }

    pub fn get(&self, key: Key) -> Result<Option<Record>, StoreError> {
        self.dir.read_record(Area::RemoteRecords, key)
    }

    /// Until it is removed, this record overrides the store's own record of the same key.
    pub fn add(&self, record: &Record) -> Result<(), StoreError> {
        match self.get(record.key)? {
            Some(known) if known.tree == record.tree => Ok(()),
            _ => self.dir.write_json(Area::RemoteRecords, record.key, record),
        }
    }

    pub fn remove(&self, key: Key) -> Result<(), StoreError> {
        fs::remove(&self.dir.path(Area::RemoteRecords, key))
    }
}
