//! What to inspect, and what to require of it.

use std::collections::BTreeMap;

use super::Files;
use crate::gpu::Target;
use crate::model::{ArchSet, Requirement, TreePath};

pub struct Subject<'a> {
    pub files: &'a dyn Files,
    /// The file or folder to inspect. Other files are read only as its dependencies.
    pub scope: TreePath,
    /// Whether `files` is the root file system that the scope would run on.
    pub is_on_its_root: bool,
    pub env: BTreeMap<String, String>,
}

pub struct Question {
    pub gpus: Vec<Target>,
    /// The components that must work. `None` means every component that is found.
    pub required: Option<BTreeMap<String, Requirement>>,
}

impl Question {
    pub fn about(
        arches: Option<&ArchSet>,
        required: Option<BTreeMap<String, Requirement>>,
    ) -> Self {
        Self { gpus: arches.iter().flat_map(|set| set.iter()).map(Into::into).collect(), required }
    }
}
