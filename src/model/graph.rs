//! The steps that some targets need.

use std::collections::BTreeSet;
use std::ops::Index;

use super::{Action, Key, Step};

/// A step's place in its graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StepId(usize);

impl StepId {
    pub fn index(self) -> usize {
        self.0
    }
}

/// A step can only name steps that were added before it, so there is no cycle, and the order of
/// the list is an order to build in.
#[derive(Debug, Default)]
pub struct Graph {
    steps: Vec<Step>,
    /// For each step that holds or reads something private, the step where that comes from.
    pub(super) private_origins: Vec<Option<StepId>>,
}

impl Graph {
    pub fn add(&mut self, step: Step) -> StepId {
        let id = StepId(self.steps.len());
        self.steps.push(step);
        self.private_origins.push(self.find_private_origin(id));
        id
    }

    pub fn len(&self) -> usize {
        self.steps.len()
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (StepId, &Step)> {
        self.steps.iter().enumerate().map(|(index, step)| (StepId(index), step))
    }

    /// The steps that `id` takes directly, each once.
    pub fn inputs(&self, id: StepId) -> Vec<StepId> {
        let mut inputs: Vec<_> = self[id].action.inputs().into_iter().copied().collect();
        inputs.sort();
        inputs.dedup();
        inputs
    }

    /// The inputs whose files it reads. An image takes only the hash of its root file system, and a
    /// derivation that of its toolchain.
    pub fn materials(&self, id: StepId) -> Vec<StepId> {
        match &self[id].action {
            Action::Image(image) => image.layers.iter().chain(&image.report).copied().collect(),
            Action::Derivation(build) => {
                BTreeSet::from_iter(build.mounted()).into_iter().copied().collect()
            }
            _ => self.inputs(id),
        }
    }

    /// For each step, a hash of it and of all that it rests on. Unlike a key, it needs nothing built.
    pub fn fingerprints(&self) -> Vec<Key> {
        let mut all: Vec<Key> = Vec::new();
        for step in &self.steps {
            all.push(step.action.map(|input| all[input.0]).document().key());
        }
        all
    }

    /// Whether `id`, or any step that it needs, passes `test`.
    pub fn rests_on(&self, id: StepId, test: impl Fn(&StepId) -> bool) -> bool {
        self.closure([id]).iter().any(test)
    }

    /// `roots` and all that they need, inputs first.
    pub fn closure(&self, roots: impl IntoIterator<Item = StepId>) -> Vec<StepId> {
        let mut is_needed = vec![false; self.len()];
        let mut pending: Vec<_> = roots.into_iter().collect();
        while let Some(id) = pending.pop() {
            if !std::mem::replace(&mut is_needed[id.0], true) {
                pending.extend(self.inputs(id));
            }
        }
        (0..self.len()).filter(|&index| is_needed[index]).map(StepId).collect()
    }
}

impl Index<StepId> for Graph {
    type Output = Step;

    fn index(&self, id: StepId) -> &Step {
        &self.steps[id.0]
    }
}
