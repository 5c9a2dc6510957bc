//! rdrv's own file in a checkout's `.git`, which says which commit is which patch file.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::error::CheckoutError;
use crate::model::{BlobHash, PatchPattern, TreePath};
use crate::source::own_outputs::CHECKOUT_LEDGER;
use crate::store::fs::{self, At};

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct State {
    format: u32,
    pub stages: Vec<Series>,
}

/// The patches of one stage.
#[derive(Serialize, Deserialize)]
pub struct Series {
    pub step: String,
    /// The folder for a new patch, if neither a pattern nor another patch gives one.
    pub default_folder: TreePath,
    pub patterns: Vec<PatchPattern>,
    pub patches: Vec<SavedCommit>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SavedCommit {
    pub commit: String,
    pub subject: String,
    pub file: TreePath,
    pub within: TreePath,
    /// The hash of the file, with its encoding and line ends normalised.
    pub blake3: BlobHash,
}

impl State {
    pub fn new(stages: Vec<Series>) -> Self {
        Self { format: FORMAT, stages }
    }

    pub fn read(checkout: &Path) -> Result<Self, CheckoutError> {
        let json = std::fs::read(path_in(checkout)).ok();
        let state = json.and_then(|json| serde_json::from_slice::<Self>(&json).ok());
        state.filter(|it| it.format == FORMAT).ok_or(CheckoutError::NotACheckout(checkout.into()))
    }

    pub fn write(&self, checkout: &Path) -> Result<(), CheckoutError> {
        let path = path_in(checkout);
        Ok(fs::write_durably(&path, &serde_json::to_vec_pretty(self).at("write", &path)?)?)
    }
}

fn path_in(checkout: &Path) -> PathBuf {
    checkout.join(CHECKOUT_LEDGER)
}
