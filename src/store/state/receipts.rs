//! Receipts: the store's files that a successful run relied on. A repeat of the run checks, with
//! one `stat` for each file, that none has changed.

use std::sync::Arc;

use nix::fcntl::AtFlags;
use nix::sys::stat::fstatat;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::history;
use super::results::{ResultLink, Results};
use crate::model::{BlobHash, Key, TreeHash};
use crate::store::dir::StoreDir;
use crate::store::error::StoreError;
use crate::store::fs::At;
use crate::store::layout::Area;

/// The files that a receipt covers.
#[derive(Default, Serialize, Deserialize)]
pub struct ReceiptFiles {
    /// Relative to the store. Some need not exist.
    paths: Vec<String>,
    results: Vec<ResultLink>,
    #[serde(skip)]
    made: Vec<(Key, TreeHash)>,
}

#[derive(Serialize, Deserialize)]
struct Receipt<T> {
    files: ReceiptFiles,
    stamps: BlobHash,
    content: T,
}

impl ReceiptFiles {
    /// Adds every file that realising a step reads when there is nothing to build.
    pub fn add_step(&mut self, track: &str, name: &str, key: Key, tree: Option<TreeHash>) {
        self.add(Area::History, history::file_name(track, name));
        self.add(Area::Records, key);
        self.add(Area::RemoteRecords, key);
        if let Some(tree) = tree {
            self.add(Area::Trees, tree);
            self.made.push((key, tree));
        }
    }

    pub fn add_result(&mut self, result: ResultLink) {
        self.add(Area::Roots, result.root);
        self.results.push(result);
    }

    fn add(&mut self, area: Area, name: impl std::fmt::Display) {
        self.paths.push(format!("{}/{name}", area.name()));
    }
}

pub struct Receipts {
    dir: Arc<StoreDir>,
    results: Results,
}

impl Receipts {
    pub(in crate::store) fn new(dir: Arc<StoreDir>, results: Results) -> Self {
        Self { dir, results }
    }

    pub fn add(
        &self,
        name: BlobHash,
        files: ReceiptFiles,
        content: impl Serialize,
    ) -> Result<(), StoreError> {
        let stamps = self.stamps(&files)?;
        // `verify --repair` may have removed a step since the run checked it.
        let is_there = |&(key, tree): &(Key, TreeHash)| {
            self.dir.path(Area::Records, key).exists() && self.dir.path(Area::Trees, tree).exists()
                || self.dir.path(Area::RemoteRecords, key).exists()
        };
        if !files.made.iter().all(is_there) {
            return Ok(());
        }
        self.dir.write_json(Area::Receipts, name, &Receipt { files, stamps, content })
    }

    /// The receipt's content, if `is_wanted` accepts it and its files are unchanged.
    pub fn get<T: DeserializeOwned>(
        &self,
        name: BlobHash,
        is_wanted: impl FnOnce(&T) -> bool,
    ) -> Result<Option<T>, StoreError> {
        let Some(Receipt { files, stamps, content }) = self.dir.read_json(Area::Receipts, name)?
        else {
            return Ok(None);
        };
        let is_valid = is_wanted(&content)
            && self.stamps(&files)? == stamps
            && files.results.iter().all(|result| self.results.is_intact(result));
        Ok(is_valid.then_some(content))
    }

    /// Changes when one of the files is written, replaced, removed or made.
    fn stamps(&self, files: &ReceiptFiles) -> Result<BlobHash, StoreError> {
        let root = std::fs::File::open(&self.dir.root).at("open", &self.dir.root)?;
        let mut hasher = blake3::Hasher::new();
        for file in &files.paths {
            let found = fstatat(&root, file.as_str(), AtFlags::empty());
            let stamp = found.map(|it| {
                [it.st_ino.into(), it.st_size.into(), it.st_ctime.into(), it.st_ctime_nsec.into()]
            });
            hasher.update(stamp.unwrap_or_default().map(i128::to_le_bytes).as_flattened());
        }
        Ok(hasher.finalize().into())
    }
}
