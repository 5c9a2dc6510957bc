//! The records of saved work: which tree holds the folders of a build that was stopped, or a
//! step's compiler cache.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::time::Duration;

use super::locks::Gate;
use super::{Area, Lease, Store, StoreError, fs};
use crate::model::{Key, Record, Superseded, TreeHash};

/// `gc` takes work that no one has gone on with for this long.
const LIFETIME: Duration = Duration::from_secs(30 * 24 * 3600);

impl Store {
    pub fn saved_work(&self, key: Key) -> Result<Option<Record>, StoreError> {
        let _gate = Gate::shared(&self.root)?;
        let saved = self.read_record_in(Area::Saved, key)?;
        saved.iter().try_for_each(|saved| self.session.lease([Lease::Tree(saved.tree)]))?;
        Ok(saved)
    }

    pub fn add_saved_work(&self, saved: &Record) -> Result<(), StoreError> {
        self.session.sync()?;
        self.write_json(Area::Saved, saved.key, saved)
    }

    pub fn drop_saved_work(&self, key: Key) -> Result<(), StoreError> {
        fs::remove(&self.path(Area::Saved, key))
    }

    /// The saved work that `gc` keeps.
    pub(super) fn living_saved_work(&self) -> Result<Vec<Record>, StoreError> {
        let mut living = Vec::new();
        for name in fs::list(&self.area(Area::Saved))? {
            let written =
                self.path(Area::Saved, &name).metadata().and_then(|it| it.modified()).ok();
            let is_old = written.is_some_and(|time| time.elapsed().is_ok_and(|age| age > LIFETIME));
            if let Some(key) = name.parse().ok().filter(|_| !is_old) {
                living.extend(self.read_record_in(Area::Saved, key)?.map(|it| (written, it)));
            }
        }
        living.sort_by_key(|(written, _)| Reverse(*written));
        let (records, mut superseded) =
            (living.into_iter().map(|(_, it)| it), Superseded::default());
        Ok(records.filter(|record| !superseded.includes(record)).collect())
    }

    /// The steps that `saved` was begun with. Made again, one might give another tree, and the
    /// work would then be for another key.
    pub(super) fn steps_behind(&self, saved: &[Record]) -> Result<Vec<Key>, StoreError> {
        let mut inputs: Vec<_> = saved.iter().flat_map(|it| it.document.hashes()).collect();
        let mut makers: HashMap<TreeHash, Vec<Record>> = HashMap::new();
        for area in [Area::Records, Area::Notes].into_iter().filter(|_| !inputs.is_empty()) {
            for key in fs::list(&self.area(area))?.iter().filter_map(|name| name.parse().ok()) {
                if let Some(record) = self.read_record_in(area, key)? {
                    makers.entry(record.tree).or_default().push(record);
                }
            }
        }
        let mut keys = Vec::new();
        while let Some(input) = inputs.pop() {
            for maker in makers.remove(&input).into_iter().flatten() {
                inputs.extend(maker.document.hashes());
                keys.push(maker.key);
            }
        }
        Ok(keys)
    }
}
