//! Running one derivation outside the scheduler. No record is written unless that is asked for, and
//! no saved work is used or left.

use super::budget::{Budget, Grant, Part};
use super::estimate::demand_after_overrun;
use super::estimate::estimates;
use super::execute::make;
use crate::model::{Action, Cancelled, Cost, Derivation, Record, StepId, TreeHash};
use crate::realise::build::{Builder, Built, MemoryTracker, StopReason};
use crate::realise::context::Context;
use crate::realise::error::StepError;
use crate::realise::history;
use crate::realise::job::Job;

/// Builds a step again, to see whether its output is the same.
pub fn rebuild(
    context: &Context<'_>,
    builder: &Builder,
    id: StepId,
    derivation: Derivation<TreeHash>,
) -> Result<Record, StepError> {
    let job = Job::new(id, Action::Derivation(derivation.clone()));
    match run_single(context, builder, id, derivation, None)? {
        Built::Output(tree, attributes, cost) => {
            let bytes = Some(context.sources.store.trees.get(tree)?.size());
            Ok(Record { attributes, ..context.record(&job, tree, Cost { bytes, ..cost }) })
        }
        Built::Stopped { .. } => Err(Cancelled.into()),
    }
}

/// Replaces the record of its key, in the store and in the writable caches.
pub fn replace(context: &Context<'_>, id: StepId, record: &Record) -> Result<(), StepError> {
    context.sources.store.records.add([record])?;
    context.sources.store.remote_records.remove(record.key)?;
    if context.is_cacheable(id) {
        context.caches.replace(record);
    }
    Ok(())
}

/// Runs the first `phases`, and keeps the folders for `rdrv shell`.
pub fn run_until(
    context: &Context<'_>,
    builder: &Builder,
    id: StepId,
    derivation: Derivation<TreeHash>,
    phases: usize,
) -> Result<(), StepError> {
    match run_single(context, builder, id, derivation, Some(phases))? {
        Built::Stopped { reason: StopReason::Until, .. } => Ok(()),
        _ => Err(Cancelled.into()),
    }
}

fn run_single(
    context: &Context<'_>,
    builder: &Builder,
    id: StepId,
    derivation: Derivation<TreeHash>,
    until: Option<usize>,
) -> Result<Built, StepError> {
    let action = Action::Derivation(Derivation { is_resumable: false, ..derivation });
    let mut job = Job { until, is_rebuild: until.is_none(), ..Job::new(id, action) };
    job.demand = estimates(context, &[id])?.remove(&id).map(|it| it.demand).unwrap_or_default();
    history::record_attempt(context, &job)?;
    let tracker = MemoryTracker::new(context.limits.memory);
    while let Some(ref grant @ Grant::Build(ref share)) =
        Budget::new(context.limits).take(&job, |_| Part::WHOLE)
    {
        match make(context, builder, &job, grant, &tracker)? {
            Built::Stopped { reason: StopReason::Memory(overrun), .. } => {
                job.demand = demand_after_overrun(context, &job, share, overrun)
                    .ok_or(StepError::Memory(overrun))?;
                job.is_retry = true;
            }
            built => return Ok(built),
        }
    }
    Err(Cancelled.into())
}
