//! Keeping the store's history of each step name up to date.

use super::context::Context;
use super::job::Job;
use crate::model::{Action, Document, Record, Step, StepId};
use crate::store::{History, StoreError};

/// Each step also has a history across all tracks and arches. `why` uses it for a step that is new
/// to its track or arch.
const ANY_TRACK: &str = "";

pub fn record_attempt(context: &Context<'_>, job: &Job) -> Result<(), StoreError> {
    let (store, name) = (context.sources.store, &context.graph[job.id].name);
    // `rdrv log` finds the log by this key, and only a build has a log.
    if !matches!(job.action, Action::Derivation(_)) {
        return Ok(());
    }
    store.history.set(
        context.track,
        name,
        &History { attempt: Some(job.key), ..store.history.get(context.track, name)? },
    )
}

pub fn record_result(context: &Context<'_>, id: StepId, record: &Record) -> Result<(), StoreError> {
    let (document, cost) = (&record.document, Some(record.cost));
    let (store, step) = (context.sources.store, &context.graph[id]);
    let old = store.history.get(context.track, &step.name)?;
    let attempt = Some(record.key);
    if old.latest.as_ref() == Some(document) {
        let is_current = old.attempt == attempt && old.cost.is_some();
        return if is_current {
            Ok(())
        } else {
            store.history.set(context.track, &step.name, &History { attempt, cost, ..old })
        };
    }
    let previous = baseline(context, step, old)?;
    let latest = Some(document.clone());
    store.history.set(
        ANY_TRACK,
        &step.stem,
        &History { latest: latest.clone(), ..History::default() },
    )?;
    store.history.set(context.track, &step.name, &History { attempt, latest, previous, cost })
}

/// The document to compare a step with before it is made.
pub fn baseline(
    context: &Context<'_>,
    step: &Step,
    own: History,
) -> Result<Option<Document>, StoreError> {
    match own.latest {
        Some(latest) => Ok(Some(latest)),
        None => Ok(context.sources.store.history.get(ANY_TRACK, &step.stem)?.latest),
    }
}
