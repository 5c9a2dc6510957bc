//! A step whose inputs' trees are known, and so has a key.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::resources::Demand;
use crate::model::{Action, BuildAttributes, Document, ExactPath, Key, StepId, Tree, TreeHash};

#[derive(Clone)]
pub struct Job {
    pub id: StepId,
    pub action: Action<TreeHash>,
    pub document: Document,
    pub key: Key,
    /// The tree that a cache has offered. The keys of later steps already depend on it.
    pub offered: Option<TreeHash>,
    pub demand: Demand,
    /// Whether this run has already stopped the job for using too much memory.
    pub is_retry: bool,
    /// Whether it runs only to see if its output is the same as before.
    pub is_rebuild: bool,
    /// For `--until`: how many phases to run. The job then has no output.
    pub until: Option<usize>,
    /// Set if its output is the attributes of another step.
    pub attributes: Option<Box<AttributesJob>>,
}

#[derive(Clone)]
pub struct AttributesJob {
    pub origin: StepId,
    /// The origin's output.
    pub tree: TreeHash,
    /// `None` if the origin's record lacks them. The job's action is then the origin's, which runs again.
    pub recorded: Option<Arc<BuildAttributes>>,
    /// As much of `tree` as `recorded` needs, if that is known without the tree's files.
    pub manifest: Option<Arc<Tree>>,
    /// See [`Action::Attributes`].
    pub mounted: BTreeMap<ExactPath, TreeHash>,
}

impl Job {
    pub fn new(id: StepId, action: Action<TreeHash>) -> Self {
        let document = action.document();
        Self {
            id,
            action,
            key: document.key(),
            document,
            offered: None,
            demand: Demand::default(),
            is_retry: false,
            is_rebuild: false,
            until: None,
            attributes: None,
        }
    }
}
