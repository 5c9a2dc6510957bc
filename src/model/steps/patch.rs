//! Patches, as a step holds them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::model::{BlobHash, TreePath};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "Keyed", into = "Keyed")]
pub struct Patch {
    /// Relative to the project, or below `@NAME/` for a file of an input.
    pub file: String,
    /// The folder of the source that its paths start from, such as a submodule.
    pub within: TreePath,
    pub blake3: BlobHash,
    pub text: Arc<[u8]>,
}

/// A recipe's `FOLDER/*.ENDING`, which also matches any patch that is saved there later.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PatchPattern {
    pub within: TreePath,
    /// Relative to the project.
    pub folder: TreePath,
    /// Includes the dot.
    pub ending: String,
}

/// The part of a patch that a key covers.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Keyed {
    AtRoot(BlobHash),
    Within { blake3: BlobHash, within: TreePath },
}

impl Patch {
    pub fn new(file: String, within: TreePath, text: Vec<u8>) -> Self {
        Self { file, within, blake3: BlobHash::of(&text), text: text.into() }
    }

    pub fn is_of_input(&self) -> bool {
        self.file.starts_with('@')
    }
}

impl From<Patch> for Keyed {
    fn from(Patch { blake3, within, .. }: Patch) -> Self {
        if within.is_root() { Self::AtRoot(blake3) } else { Self::Within { blake3, within } }
    }
}

impl From<Keyed> for Patch {
    fn from(keyed: Keyed) -> Self {
        let (blake3, within) = match keyed {
            Keyed::AtRoot(blake3) => (blake3, TreePath::root()),
            Keyed::Within { blake3, within } => (blake3, within),
        };
        Self { file: String::new(), within, blake3, text: Arc::default() }
    }
}
