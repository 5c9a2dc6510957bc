//! The steps whose sources and patches make up one checkout.

use crate::model::{Action, Derivation, Graph, StepId};

/// The trailer of the commit that starts a stage. Unlike the commit's id, it survives a rebase.
pub const TRAILER: &str = "Rdrv-Source-Of";

/// One step that takes a source.
pub struct Stage<'a> {
    pub id: StepId,
    pub src: StepId,
    pub(super) derivation: &'a Derivation<StepId>,
}

/// The stages that end in the source of `id`, from upstream on. Empty if it has no source.
pub fn stages(graph: &Graph, id: StepId) -> Vec<Stage<'_>> {
    let stage = |id: StepId| match &graph[id].action {
        Action::Derivation(derivation) => Some(Stage { id, src: derivation.src?, derivation }),
        _ => None,
    };
    let mut stages = Vec::from_iter(std::iter::successors(stage(id), |later| stage(later.src)));
    stages.reverse();
    stages
}
