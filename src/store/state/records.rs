//! Records: which tree a key gave.

use std::sync::Arc;

use super::saved_work::SavedRecords;
use crate::model::{Key, Record};
use crate::store::dir::StoreDir;
use crate::store::error::StoreError;
use crate::store::layout::Area;
use crate::store::locks::GcLock;
use crate::store::objects::trees::Trees;
use crate::store::session::Lease;

pub struct Records {
    dir: Arc<StoreDir>,
    trees: Trees,
    saved_work: SavedRecords,
}

impl Records {
    pub(in crate::store) fn new(
        dir: Arc<StoreDir>,
        trees: Trees,
        saved_work: SavedRecords,
    ) -> Self {
        Self { dir, trees, saved_work }
    }

    /// The record for `key`, if the store holds it and its tree. From now on `gc` leaves the key
    /// alone, whether it has a record yet or not.
    pub fn get(&self, key: Key) -> Result<Option<Record>, StoreError> {
        Ok(self.get_many(&[key])?.pop().flatten())
    }

    /// Like `get`, with one lock and one lease for all.
    pub fn get_many(&self, keys: &[Key]) -> Result<Vec<Option<Record>>, StoreError> {
        let _gc_lock = GcLock::shared(&self.dir.root)?;
        let records = keys.iter().map(|&key| {
            Ok(self.dir.read_record(Area::Records, key)?.filter(|it| self.trees.contains(it.tree)))
        });
        let records: Vec<_> = records.collect::<Result<_, StoreError>>()?;
        let trees = records.iter().flatten().map(|record| Lease::Tree(record.tree));
        self.dir.session.lease(keys.iter().copied().map(Lease::Key).chain(trees))?;
        Ok(records)
    }

    /// Makes the records' trees durable, with one sync for all, and only then writes the records.
    pub fn add<'a>(&self, records: impl IntoIterator<Item = &'a Record>) -> Result<(), StoreError> {
        self.dir.session.sync()?;
        records.into_iter().try_for_each(|record| {
            self.dir.write_json(Area::Records, record.key, record)?;
            self.saved_work.remove(record.key)
        })
    }
}
