//! Receipts: what a run that succeeded has left here, so that its repeat can tell, with a `stat`
//! for each file, that all of it is still in place.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::AtFlags;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::fs::At;
use super::{Area, Store, StoreError, history};
use crate::model::{BlobHash, Key, TreeHash};

/// The files of some steps and results.
#[derive(Default, Serialize, Deserialize)]
pub struct Holdings {
    /// Relative to the store. Some need not exist.
    files: Vec<String>,
    results: Vec<Linked>,
    #[serde(skip)]
    made: Vec<(Key, TreeHash)>,
}

/// A `result/` link that has been made.
#[derive(Serialize, Deserialize)]
pub struct Linked {
    pub(super) link: PathBuf,
    pub(super) tree: TreeHash,
    pub(super) root: BlobHash,
}

#[derive(Serialize, Deserialize)]
struct Receipt<T> {
    holdings: Holdings,
    stamps: BlobHash,
    content: T,
}

impl Holdings {
    /// These are all the files that realising a step reads, where it has nothing to make.
    pub fn add_step(&mut self, track: &str, name: &str, key: Key, tree: Option<TreeHash>) {
        self.add(Area::History, history::file_name(track, name));
        self.add(Area::Records, key);
        self.add(Area::Notes, key);
        if let Some(tree) = tree {
            self.add(Area::Trees, tree);
            self.made.push((key, tree));
        }
    }

    pub fn add_result(&mut self, result: Linked) {
        self.add(Area::Roots, result.root);
        self.results.push(result);
    }

    fn add(&mut self, area: Area, name: impl std::fmt::Display) {
        self.files.push(format!("{}/{name}", area.name()));
    }
}

impl Store {
    pub fn leave_receipt(
        &self,
        name: BlobHash,
        holdings: Holdings,
        content: impl Serialize,
    ) -> Result<(), StoreError> {
        let stamps = self.stamps(&holdings)?;
        // `verify --repair` may have taken a step away since the run passed it.
        let is_there = |&(key, tree): &(Key, TreeHash)| {
            self.path(Area::Records, key).exists() && self.has_tree(tree)
                || self.path(Area::Notes, key).exists()
        };
        if !holdings.made.iter().all(is_there) {
            return Ok(());
        }
        self.write_json(Area::Receipts, name, &Receipt { holdings, stamps, content })
    }

    /// The receipt's content, if `is_wanted` takes it and its holdings are as they were.
    pub fn receipt<T: DeserializeOwned>(
        &self,
        name: BlobHash,
        is_wanted: impl FnOnce(&T) -> bool,
    ) -> Result<Option<T>, StoreError> {
        let Some(Receipt { holdings, stamps, content }) = self.read_json(Area::Receipts, name)?
        else {
            return Ok(None);
        };
        let holds = is_wanted(&content)
            && self.stamps(&holdings)? == stamps
            && holdings.results.iter().all(|result| self.is_in_place(result));
        Ok(holds.then_some(content))
    }

    /// Changes when one of the files is written, replaced, removed or made.
    fn stamps(&self, holdings: &Holdings) -> Result<BlobHash, StoreError> {
        let root = std::fs::File::open(&self.root).at("open", &self.root)?;
        let mut hasher = blake3::Hasher::new();
        for file in &holdings.files {
            let found = rustix::fs::statat(&root, file, AtFlags::empty());
            let stamp = found.map(|it| {
                [it.st_ino.into(), it.st_size.into(), it.st_ctime.into(), it.st_ctime_nsec.into()]
            });
            hasher.update(stamp.unwrap_or_default().map(i128::to_le_bytes).as_flattened());
        }
        Ok(hasher.finalize().into())
    }

    fn is_in_place(&self, Linked { link, tree, .. }: &Linked) -> bool {
        let copy = self.path(Area::Results, tree);
        let identity = |path: &Path| path.metadata().ok().map(|it| (it.dev(), it.ino()));
        identity(link) == identity(&copy)
            && self.tree(*tree).is_ok_and(|tree| self.still_holds(&copy, &tree))
    }
}
