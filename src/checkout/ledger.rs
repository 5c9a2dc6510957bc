//! What a checkout remembers of the project: which commit is which patch file.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::CheckoutError;
use crate::model::{BlobHash, PatchPattern, TreePath};
use crate::source::own_outputs::CHECKOUT_LEDGER;
use crate::store::fs::{self, At};

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Ledger {
    format: u32,
    pub stages: Vec<Series>,
}

/// The patches of one stage.
#[derive(Serialize, Deserialize)]
pub struct Series {
    pub step: String,
    /// Where patches go that no pattern and no neighbour gives a place.
    pub default_folder: TreePath,
    pub patterns: Vec<PatchPattern>,
    pub patches: Vec<Entry>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    pub commit: String,
    pub subject: String,
    pub file: TreePath,
    pub within: TreePath,
    /// Of the file, however it was saved.
    pub blake3: BlobHash,
}

impl Ledger {
    pub fn new(stages: Vec<Series>) -> Self {
        Self { format: FORMAT, stages }
    }

    pub fn read(checkout: &Path) -> Result<Self, CheckoutError> {
        let json = std::fs::read(path_in(checkout)).ok();
        let ledger = json.and_then(|json| serde_json::from_slice::<Self>(&json).ok());
        ledger.filter(|it| it.format == FORMAT).ok_or(CheckoutError::NotACheckout(checkout.into()))
    }

    pub fn write(&self, checkout: &Path) -> Result<(), CheckoutError> {
        let path = path_in(checkout);
        Ok(fs::write_durably(&path, &serde_json::to_vec_pretty(self).at("write", &path)?)?)
    }
}

fn path_in(checkout: &Path) -> PathBuf {
    checkout.join(CHECKOUT_LEDGER)
}
