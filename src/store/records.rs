//! Records: which tree a key gave.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::fs::At;
use super::locks::Gate;
use super::{Area, Lease, Store, StoreError, fs};
use crate::model::{Cost, Document, Key, Record, TreeHash};

/// A record but for its document, which is most of it, and which whoever knows the key has.
#[derive(Deserialize)]
struct Brief {
    name: String,
    key: Key,
    tree: TreeHash,
    #[serde(rename = "document")]
    _document: IgnoredAny,
    #[serde(flatten)]
    cost: Cost,
    #[serde(default)]
    revision: u32,
}

impl Store {
    /// The record for `key`, if the store holds it and its tree. From now on `gc` leaves the key
    /// alone, whether it has a record yet or not.
    pub fn record(&self, key: Key) -> Result<Option<Record>, StoreError> {
        Ok(self.leased(&[key], |_| self.read_record(key))?.pop().flatten())
    }

    /// The same for many steps, in far less time.
    pub fn records(&self, steps: &[(Key, &Document)]) -> Result<Vec<Option<Record>>, StoreError> {
        let keys = Vec::from_iter(steps.iter().map(|(key, _)| *key));
        self.leased(&keys, |index| {
            let (wanted, document) = steps[index];
            let brief =
                self.read_json::<Brief>(Area::Records, wanted)?.filter(|it| it.key == wanted);
            Ok(brief.map(|Brief { name, key, tree, cost, revision, .. }| Record {
                name,
                key,
                tree,
                document: document.clone(),
                cost,
                revision,
            }))
        })
    }

    fn leased(
        &self,
        keys: &[Key],
        read: impl Fn(usize) -> Result<Option<Record>, StoreError>,
    ) -> Result<Vec<Option<Record>>, StoreError> {
        let _gate = Gate::shared(&self.root)?;
        let records =
            (0..keys.len()).map(|index| Ok(read(index)?.filter(|it| self.has_tree(it.tree))));
        let records: Vec<_> = records.collect::<Result<_, StoreError>>()?;
        let trees = records.iter().flatten().map(|record| Lease::Tree(record.tree));
        self.session.lease(keys.iter().copied().map(Lease::Key).chain(trees))?;
        Ok(records)
    }

    /// A cache's record of a tree that was never downloaded. With these, later runs find the keys
    /// of what depends on it without asking the cache again.
    pub fn note(&self, key: Key) -> Result<Option<Record>, StoreError> {
        self.read_record_in(Area::Notes, key)
    }

    /// While it stands, a note overrules the store's own record of its key.
    pub fn add_note(&self, record: &Record) -> Result<(), StoreError> {
        match self.note(record.key)? {
            Some(known) if known.tree == record.tree => Ok(()),
            _ => self.write_json(Area::Notes, record.key, record),
        }
    }

    pub fn drop_note(&self, key: Key) -> Result<(), StoreError> {
        fs::remove(&self.path(Area::Notes, key))
    }

    /// Makes the records' trees durable, with one sync for all, and only then writes the records.
    pub fn add_records<'a>(
        &self,
        records: impl IntoIterator<Item = &'a Record>,
    ) -> Result<(), StoreError> {
        self.session.sync()?;
        records.into_iter().try_for_each(|record| {
            self.write_json(Area::Records, record.key, record)?;
            self.drop_saved_work(record.key)
        })
    }

    pub(super) fn read_record(&self, key: Key) -> Result<Option<Record>, StoreError> {
        self.read_record_in(Area::Records, key)
    }

    pub(super) fn read_record_in(
        &self,
        area: Area,
        key: Key,
    ) -> Result<Option<Record>, StoreError> {
        Ok(self.read_json::<Record>(area, key)?.filter(|record| record.key == key))
    }

    /// A file that does not parse was torn by a crash, and counts as absent.
    pub(super) fn read_json<T: serde::de::DeserializeOwned>(
        &self,
        area: Area,
        name: impl ToString,
    ) -> Result<Option<T>, StoreError> {
        let bytes = fs::read_if_present(&self.path(area, name))?;
        Ok(bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok()))
    }

    pub(super) fn write_json(
        &self,
        area: Area,
        name: impl ToString,
        value: &impl serde::Serialize,
    ) -> Result<(), StoreError> {
        let path = self.path(area, name);
        self.write(&path, &serde_json::to_vec(value).at("write", &path)?)
    }
}
