//! A bundle's *index*: the tree that holds its graph, its patches and its project.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::graph::FrozenStep;
use crate::model::{ArchSet, TreePath};

pub const FORMAT: u32 = 1;
pub const DESCRIPTION: &str = "graph.json";
const PROJECT: &str = "project";

#[derive(Deserialize)]
pub struct Versioned {
    pub format: u32,
}

#[derive(Serialize, Deserialize)]
pub struct Description {
    pub format: u32,
    pub track: String,
    /// What `--set` and the track's variables said.
    pub settings: BTreeMap<String, String>,
    pub choices: BTreeMap<String, serde_json::Value>,
    pub targets: Vec<FrozenTarget>,
    /// Each check, under the target that it belongs to.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<FrozenTarget>,
    pub steps: Vec<FrozenStep>,
}

#[derive(Serialize, Deserialize)]
pub struct FrozenTarget {
    pub name: String,
    pub arch: Option<ArchSet>,
    pub step: usize,
}

pub fn project_folder() -> TreePath {
    TreePath::parse(PROJECT).unwrap_or_default()
}

/// Relative to the project.
pub fn lock_path(track: &str) -> String {
    format!("derivations/tracks/{track}.lock")
}
