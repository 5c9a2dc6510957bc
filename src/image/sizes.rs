//! What takes the room in a layer.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use crate::model::{Entry, Tree, TreePath};

/// A part has at least this share of its layer.
const SHARE: u64 = 20;
const MIN_SIZE: u64 = 1 << 20;
const MAX_PARTS: usize = 5;

/// A file, or a folder without the parts in it.
#[derive(Serialize, Deserialize)]
pub struct LargePart {
    /// A folder's ends with a slash.
    pub path: String,
    /// Unpacked.
    pub size: u64,
}

/// The largest files, and the innermost folders whose other files add up to as much.
pub fn large_parts(tree: &Tree) -> Vec<LargePart> {
    let least = MIN_SIZE.max(tree.size() / SHARE);
    let (mut parts, mut rest) = (Vec::new(), HashMap::<TreePath, u64>::new());
    for (path, entry) in tree.iter().rev() {
        let (size, slash) = match entry {
            Entry::File(blob) => (blob.size, ""),
            _ => (rest.remove(path).unwrap_or(0), "/"),
        };
        match size >= least {
            true => parts.push(LargePart { path: format!("/{path}{slash}"), size }),
            false => *rest.entry(path.parent()).or_default() += size,
        }
    }
    largest(parts)
}

pub fn largest(mut parts: Vec<LargePart>) -> Vec<LargePart> {
    parts.sort_by(|one, other| other.size.cmp(&one.size).then_with(|| one.path.cmp(&other.path)));
    parts.truncate(MAX_PARTS);
    parts
}
