//! Running the checks of some targets.

use std::collections::BTreeSet;

use super::failure::Failure;
use super::work::Work;
use crate::model::{Action, StepId};
use crate::realise::{self, Status};

pub struct Checks {
    pub runnable: Vec<StepId>,
    /// They need a GPU that this machine lacks, and no other machine has left their result.
    pub skipped: Vec<StepId>,
}

impl Checks {
    pub fn of(work: &Work<'_>) -> Result<Self, Failure> {
        let (context, graph) = (&work.context, work.context.graph);
        let all = BTreeSet::from_iter(work.checks.iter().map(|(_, check)| *check));
        let lacks_gpu = |id: &StepId| matches!(&graph[*id].action, Action::Derivation(it) if !context.has_gpu_for(it));
        let impossible = Vec::from_iter(graph.closure(all.clone()).into_iter().filter(lacks_gpu));
        let plan = realise::plan(context, &impossible)?;
        let is_missing = |id: &StepId| {
            impossible.contains(id)
                && !matches!(plan[id].status, Status::Present | Status::Download)
        };
        let (skipped, runnable) = all.into_iter().partition(|&id| graph.depends_on(id, is_missing));
        Ok(Self { runnable, skipped })
    }

    /// Those of `checks` that belong to the target with the step `root`.
    pub fn belonging_to<'a>(
        work: &'a Work<'_>,
        root: StepId,
        checks: &'a [StepId],
    ) -> impl Iterator<Item = StepId> + 'a {
        let is_its =
            move |target| work.targets.iter().any(|(it, step)| it == target && *step == root);
        work.checks
            .iter()
            .filter(move |(target, id)| is_its(target) && checks.contains(id))
            .map(|(_, id)| *id)
    }
}
