//! The records of saved work: which tree holds the folders of a build that was stopped, or a
//! step's compiler cache.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use crate::model::{Key, Record, Superseded, TreeHash};
use crate::store::dir::StoreDir;
use crate::store::error::StoreError;
use crate::store::fs;
use crate::store::layout::Area;
use crate::store::locks::GcLock;
use crate::store::session::Lease;

/// `gc` removes saved work that has not been resumed for this long.
const MAX_AGE: Duration = Duration::from_secs(30 * 24 * 3600);

#[derive(Clone)]
pub struct SavedRecords {
    dir: Arc<StoreDir>,
}

impl SavedRecords {
    pub(in crate::store) fn new(dir: Arc<StoreDir>) -> Self {
        Self { dir }
    }

    pub fn get(&self, key: Key) -> Result<Option<Record>, StoreError> {
        let _gc_lock = GcLock::shared(&self.dir.root)?;
        let saved = self.dir.read_record(Area::Saved, key)?;
        saved.iter().try_for_each(|saved| self.dir.session.lease([Lease::Tree(saved.tree)]))?;
        Ok(saved)
    }

    pub fn add(&self, saved: &Record) -> Result<(), StoreError> {
        self.dir.session.sync()?;
        self.dir.write_json(Area::Saved, saved.key, saved)
    }

    pub fn remove(&self, key: Key) -> Result<(), StoreError> {
        fs::remove(&self.dir.path(Area::Saved, key))
    }

    /// The saved work that `gc` keeps.
    pub(in crate::store) fn live(&self) -> Result<Vec<Record>, StoreError> {
        let mut live = Vec::new();
        for name in self.dir.list(Area::Saved)? {
            let written =
                self.dir.path(Area::Saved, &name).metadata().and_then(|it| it.modified()).ok();
            let is_old = written.is_some_and(|time| time.elapsed().is_ok_and(|age| age > MAX_AGE));
            if let Some(key) = name.parse().ok().filter(|_| !is_old) {
                live.extend(self.dir.read_record(Area::Saved, key)?.map(|it| (written, it)));
            }
        }
        live.sort_by_key(|(written, _)| Reverse(*written));
        let (records, mut superseded) = (live.into_iter().map(|(_, it)| it), Superseded::default());
        Ok(records.filter(|record| !superseded.includes(record)).collect())
    }

    /// The steps that `saved` depends on, directly or not. If such a step were rebuilt, it might
    /// give another tree, and the saved work would then belong to a key that is no longer used.
    pub(in crate::store) fn dependencies_of(
        &self,
        saved: &[Record],
    ) -> Result<Vec<Key>, StoreError> {
        let mut inputs: Vec<_> = saved.iter().flat_map(|it| it.document.hashes()).collect();
        let mut producers: HashMap<TreeHash, Vec<Record>> = HashMap::new();
        for area in [Area::Records, Area::RemoteRecords].into_iter().filter(|_| !inputs.is_empty())
        {
            for key in self.dir.list(area)?.iter().filter_map(|name| name.parse().ok()) {
                if let Some(record) = self.dir.read_record(area, key)? {
                    producers.entry(record.tree).or_default().push(record);
                }
            }
        }
        let mut keys = Vec::new();
        while let Some(input) = inputs.pop() {
            for producer in producers.remove(&input).into_iter().flatten() {
                inputs.extend(producer.document.hashes());
                keys.push(producer.key);
            }
        }
        Ok(keys)
    }
}
