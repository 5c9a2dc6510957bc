//! Following records through the graph as far as they go, without building or downloading outputs.

use std::collections::BTreeMap;

use super::availability::{Availability, Prefer};
use super::walk::Walk;
use crate::model::{Action, Key, StepId, TreeHash};
use crate::realise::context::Context;
use crate::store::StoreError;

pub struct Survey {
    /// The roots and their dependencies, inputs first.
    pub steps: Vec<StepId>,
    /// Those of the steps whose keys could be worked out.
    pub found: BTreeMap<StepId, (Key, Availability)>,
    pub(super) prefer: Prefer,
}

impl Survey {
    /// If a build is needed, this prefers the caches' outputs to the store's, unless that causes
    /// more builds.
    pub fn take(context: &Context<'_>, roots: &[StepId]) -> Result<Self, StoreError> {
        let from_store = Self::preferring(context, roots, Prefer::Store)?;
        let builds = from_store.count_builds(context);
        if context.caches.is_empty() || builds == 0 {
            return Ok(from_store);
        }
        let from_caches = Self::preferring(context, roots, Prefer::Cache)?;
        Ok(if from_caches.count_builds(context) <= builds { from_caches } else { from_store })
    }

    /// Each batch of jobs is looked up in parallel, so the time for requests grows with the graph's
    /// depth and not with its size.
    fn preferring(
        context: &Context<'_>,
        roots: &[StepId],
        prefer: Prefer,
    ) -> Result<Self, StoreError> {
        let (mut walk, mut found) = (Walk::new(context.graph, roots), BTreeMap::new());
        while let jobs @ [_, ..] = &walk.take_jobs()[..] {
            for (job, availability) in jobs.iter().zip(Availability::of_all(context, jobs, prefer)?)
            {
                availability
                    .tree()
                    .inspect(|&tree| walk.set_tree(job.id, tree, availability.record()));
                found.insert(job.id, (job.key, availability));
            }
        }
        Ok(Self { steps: walk.steps(), found, prefer })
    }

    fn tree(&self, id: StepId) -> Option<TreeHash> {
        self.found.get(&id)?.1.tree()
    }

    /// The steps that have to be run, or may have to be.
    pub fn missing(&self) -> impl Iterator<Item = StepId> {
        self.steps.iter().copied().filter(|&id| self.tree(id).is_none())
    }

    fn count_builds(&self, context: &Context<'_>) -> usize {
        self.missing()
            .filter(|&id| matches!(context.graph[id].action, Action::Derivation(_)))
            .count()
    }
}
