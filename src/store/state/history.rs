//! The last documents of each step name, so that `why` has something to compare with.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::model::{BlobHash, Cost, Document, Key};
use crate::store::dir::StoreDir;
use crate::store::error::StoreError;
use crate::store::layout::Area;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct History {
    /// The key last tried under this name, whether or not it succeeded.
    pub attempt: Option<Key>,
    /// The last document that was made or found.
    pub latest: Option<Document>,
    /// The document before `latest`.
    pub previous: Option<Document>,
    /// What `latest` cost to build.
    #[serde(default)]
    pub cost: Option<Cost>,
}

impl History {
    /// `gc` keeps a history for as long as it keeps one of these keys.
    pub(in crate::store) fn keys(&self) -> impl Iterator<Item = Key> {
        self.attempt.into_iter().chain(self.latest.iter().chain(&self.previous).map(Document::key))
    }
}

pub struct Histories {
    dir: Arc<StoreDir>,
}

impl Histories {
    pub(in crate::store) fn new(dir: Arc<StoreDir>) -> Self {
        Self { dir }
    }

    pub fn get(&self, track: &str, step: &str) -> Result<History, StoreError> {
        Ok(self.dir.read_json(Area::History, file_name(track, step))?.unwrap_or_default())
    }

    pub fn set(&self, track: &str, step: &str, history: &History) -> Result<(), StoreError> {
        self.dir.write_json(Area::History, file_name(track, step), history)
    }
}

pub(super) fn file_name(track: &str, step: &str) -> BlobHash {
    BlobHash::of(format!("{track}\0{step}").as_bytes())
}
