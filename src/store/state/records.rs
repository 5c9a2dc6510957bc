//! Records: which tree a key gave.

use std::sync::Arc;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::saved_work::SavedWork;
use crate::model::{Attributes, Cost, Document, Key, Record, TreeHash};
use crate::store::dir::StoreDir;
use crate::store::error::StoreError;
use crate::store::layout::Area;
use crate::store::locks::GcLock;
use crate::store::objects::trees::Trees;
use crate::store::session::Lease;

/// A record without its document, which is slow to parse and which the caller already has.
#[derive(Deserialize)]
struct Summary {
    name: String,
    key: Key,
    tree: TreeHash,
    #[serde(rename = "document")]
    _document: IgnoredAny,
    #[serde(flatten)]
    cost: Cost,
    #[serde(default)]
    revision: u32,
    #[serde(default)]
    attributes: Option<Attributes>,
}

pub struct Records {
    dir: Arc<StoreDir>,
    trees: Trees,
    saved_work: SavedWork,
}

impl Records {
    pub(in crate::store) fn new(dir: Arc<StoreDir>, trees: Trees, saved_work: SavedWork) -> Self {
        Self { dir, trees, saved_work }
    }

    /// The record for `key`, if the store holds it and its tree. From now on `gc` leaves the key
    /// alone, whether it has a record yet or not.
    pub fn get(&self, key: Key) -> Result<Option<Record>, StoreError> {
        Ok(self
            .read_and_lease(&[key], |_| self.dir.read_record(Area::Records, key))?
            .pop()
            .flatten())
    }

    /// Like `get` for many steps, and far faster than one call for each.
    pub fn get_many(&self, steps: &[(Key, &Document)]) -> Result<Vec<Option<Record>>, StoreError> {
        let keys = Vec::from_iter(steps.iter().map(|(key, _)| *key));
        self.read_and_lease(&keys, |index| {
            let (wanted, document) = steps[index];
            let summary =
                self.dir.read_json::<Summary>(Area::Records, wanted)?.filter(|it| it.key == wanted);
            Ok(summary.map(|Summary { name, key, tree, cost, revision, attributes, .. }| Record {
                name,
                key,
                tree,
                document: document.clone(),
                cost,
                revision,
                attributes,
            }))
        })
    }

    fn read_and_lease(
        &self,
        keys: &[Key],
        read: impl Fn(usize) -> Result<Option<Record>, StoreError>,
    ) -> Result<Vec<Option<Record>>, StoreError> {
        let _gc_lock = GcLock::shared(&self.dir.root)?;
        let records =
            (0..keys.len()).map(|index| Ok(read(index)?.filter(|it| self.trees.contains(it.tree))));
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
