//! `ci matrix`: the jobs that a round of CI can start now.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::failure::Failure;
use super::work::Work;
use crate::cluster::{Job, jobs};
use crate::model::StepId;
use crate::realise;
use crate::recipe::Target;
use crate::runtime::look_up_all;

pub struct Matrix<'a> {
    /// The jobs that wait for no other job, longest first.
    pub ready: Vec<Job>,
    pub made: Vec<&'a Target>,
    pub missing: Vec<&'a Target>,
}

/// Leaves out the steps that have failed in the run called `run`, and what depends on them.
pub fn matrix<'a>(work: &Work<'a>, run: Option<&str>) -> Result<Matrix<'a>, Failure> {
    let (context, graph) = (&work.context, work.context.graph);
    let mut plan = realise::plan(context, &work.roots())?;
    let targets = |is_missing: bool| {
        let found = work.targets.iter().filter(|(_, step)| plan[step].is_missing() == is_missing);
        Vec::from_iter(found.map(|(target, _)| target))
    };
    let (made, missing) = (targets(false), targets(true));

    let candidates = plan.iter().filter(|(_, it)| it.is_missing() && it.key.is_some());
    let has_failed = |&id: &StepId| {
        run.is_some_and(|run| context.caches.has_failed(run, &graph[id].name)).then_some(id)
    };
    let failed = look_up_all(&Vec::from_iter(candidates.map(|(id, _)| *id)), has_failed);
    let failed = BTreeSet::from_iter(failed.into_iter().flatten());
    let mut viable = work.roots();
    viable.retain(|&root| !graph.depends_on(root, |it| failed.contains(it)));
    let wanted = BTreeSet::from_iter(graph.closure(viable.iter().copied()));
    plan.retain(|id, _| wanted.contains(id));

    let mut ready = jobs(context, &plan, &viable, None)?;
    ready.retain(|job| job.needs.is_empty());
    ready.sort_by_key(|job| Reverse(job.milliseconds));
    if context.caches.has_had_outage() {
        return Err(Failure::new("a cache has failed, so it is not known what is missing")
            .hint("try again"));
    }
    Ok(Matrix { ready, made, missing })
}
