//! Moving a tree's files between the store and one cache.

mod download;
mod upload;

pub use download::{download, manifest, missing_packs};
pub use upload::{Uploaded, upload_manifest, upload_trees};
