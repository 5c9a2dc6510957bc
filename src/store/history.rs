//! What each step name last stood for, so that `why` has something to compare with.

use serde::{Deserialize, Serialize};

use super::{Area, Store, StoreError};
use crate::model::{BlobHash, Cost, Document, Key};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct History {
    /// The key last tried under this name, whether or not it succeeded.
    pub attempt: Option<Key>,
    /// The last document that was made or found.
    pub latest: Option<Document>,
    /// The one before it.
    pub previous: Option<Document>,
    /// What the latest took to make.
    #[serde(default)]
    pub cost: Option<Cost>,
}

impl History {
    /// `gc` keeps a history for as long as it keeps one of these.
    pub(super) fn keys(&self) -> impl Iterator<Item = Key> {
        self.attempt.into_iter().chain(self.latest.iter().chain(&self.previous).map(Document::key))
    }
}

impl Store {
    pub fn history(&self, track: &str, step: &str) -> Result<History, StoreError> {
        Ok(self.read_json(Area::History, file_name(track, step))?.unwrap_or_default())
    }

    pub fn set_history(
        &self,
        track: &str,
        step: &str,
        history: &History,
    ) -> Result<(), StoreError> {
        self.write_json(Area::History, file_name(track, step), history)
    }
}

pub(super) fn file_name(track: &str, step: &str) -> BlobHash {
    BlobHash::of(format!("{track}\0{step}").as_bytes())
}
