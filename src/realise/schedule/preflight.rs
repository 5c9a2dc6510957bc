//! What is found out before the first long build starts.

use std::collections::{BTreeSet, HashSet};

use crate::model::{Action, ByteSize, Graph, StepId};
use crate::realise::context::Context;
use crate::realise::error::StepError;
use crate::store::fs::{self, At};

/// Those of `steps` that check files and depend on no long build. `steps` has inputs first.
pub fn early_checks(graph: &Graph, steps: &[StepId]) -> BTreeSet<StepId> {
    let mut late = HashSet::new();
    for &id in steps {
        if graph[id].action.is_resumable() || graph.inputs(id).iter().any(|it| late.contains(it)) {
            late.insert(id);
        }
    }
    let is_early = |id: &StepId| graph[*id].action.is_check() && !late.contains(id);
    steps.iter().copied().filter(is_early).collect()
}

/// Whether the store's disk has room for the largest of `steps`.
pub fn check_disk(context: &Context<'_>, steps: &[StepId]) -> Result<(), StepError> {
    let stated = steps.iter().filter_map(|&id| match &context.graph[id].action {
        Action::Derivation(build) => Some((build.disk?, id)),
        _ => None,
    });
    let Some((needed, id)) = stated.max() else { return Ok(()) };
    let store = context.sources.store.root();
    match ByteSize(fs::free_space(store).at("measure", store)?) {
        free if free >= needed => Ok(()),
        free => Err(StepError::Disk {
            step: context.graph[id].name.clone(),
            needed,
            free,
            store: store.to_owned(),
        }),
    }
}
