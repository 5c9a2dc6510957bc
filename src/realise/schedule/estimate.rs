//! What each build is likely to take, judging by its recipe and its last record.

use std::collections::HashMap;

use crate::realise::context::Context;
use crate::realise::job::Job;
use crate::realise::resources::{Demand, Overrun, Share};
use crate::runtime::look_up_all;

use crate::model::{Action, Cost, Derivation, StepId};
use crate::store::StoreError;

pub const MINUTE: u64 = 60_000;

pub struct Estimate {
    pub milliseconds: u64,
    pub demand: Demand,
}

pub fn estimates(
    context: &Context<'_>,
    steps: &[StepId],
) -> Result<HashMap<StepId, Estimate>, StoreError> {
    let mut builds = Vec::new();
    for &id in steps {
        if let Action::Derivation(derivation) = &context.graph[id].action {
            builds.push((id, derivation, last_cost(context, id)?));
        }
    }
    let estimate = |&(id, derivation, cost): &(StepId, &Derivation<StepId>, Option<Cost>)| {
        let cached =
            || context.caches.latest(context.track, &context.graph[id].name).map(|it| it.cost);
        (id, Estimate::of(derivation, cost.or_else(|| derivation.is_long().then(cached)?)))
    };
    Ok(look_up_all(&builds, estimate).into_iter().collect())
}

/// What a step took when it was last made under its name, here or for a cache.
pub fn known_cost(context: &Context<'_>, id: StepId) -> Result<Option<Cost>, StoreError> {
    let cached = || context.caches.latest(context.track, &context.graph[id].name).map(|it| it.cost);
    Ok(last_cost(context, id)?.or_else(cached))
}

fn last_cost(context: &Context<'_>, id: StepId) -> Result<Option<Cost>, StoreError> {
    Ok(context.sources.store.history.get(context.track, &context.graph[id].name)?.cost)
}

fn memory_to_expect(cost: Cost) -> Option<u64> {
    cost.memory_per_job().map(|it| it.saturating_add(it / 4))
}

/// The demand of a build that resumes from work which took `cost`. The rest may need more memory,
/// so this never lowers the demand.
pub fn demand_after_resuming(demand: Demand, cost: Cost) -> Demand {
    Demand {
        memory_per_job: demand.memory_per_job.max(memory_to_expect(cost).unwrap_or(0)),
        ..demand
    }
}

impl Estimate {
    pub fn of(derivation: &Derivation<StepId>, last: Option<Cost>) -> Self {
        let stated = derivation.memory_per_job.map_or(0, |size| size.0);
        let seen = last.and_then(memory_to_expect);
        let guessed_time = if derivation.is_resumable { 60 * MINUTE } else { MINUTE };
        let milliseconds = last.map_or(guessed_time, |cost| cost.milliseconds);
        // A short build may have had nothing to do, so it does not lower the stated memory.
        let least = if milliseconds < MINUTE { stated } else { 0 };
        let memory_per_job = seen.map_or(stated, |seen| seen.max(least));
        Self { milliseconds, demand: Demand { memory_per_job, ..Demand::default() } }
    }
}

/// The demand to retry a build with after it has used too much memory. `None` if nothing would help.
pub fn demand_after_overrun(
    context: &Context<'_>,
    job: &Job,
    share: &Share,
    overrun: Overrun,
) -> Option<Demand> {
    let Overrun { used, limit } = overrun;
    let (demand, remedy) = match share.jobs.len() {
        1 if used > limit || share.memory >= context.limits.memory.0 => return None,
        1 => {
            let whole = Demand { memory_per_job: context.limits.memory.0, max_jobs: 1 };
            (whole, "when it can have all of that".to_owned())
        }
        jobs => {
            let halved = Demand { max_jobs: jobs / 2, ..job.demand };
            (halved, format!("with half the jobs: {} instead of {jobs}", jobs / 2))
        }
    };
    context.reporter.warn(&format!(
            "`{}` was stopped at {used} of memory, as builds may have {limit} together; retrying {remedy}",
            context.graph[job.id].name
        ));
    Some(demand)
}
