//! A step whose inputs' trees are known, and so has a key.

use super::resources::Demand;
use crate::model::{Action, Attributes, Document, Key, StepId, TreeHash};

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
    pub product: Product,
}

/// What a job's output is.
#[derive(Clone)]
pub enum Product {
    /// The tree that its action makes.
    Tree,
    /// The attributes of that tree. The action is that of this step, which is run again for them.
    AttributesOf(StepId),
    /// These attributes, which another step's record holds.
    KnownAttributes(Attributes),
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
            product: Product::Tree,
        }
    }
}
