//! A step's source as a git repository with a commit for each patch, and those commits back as
//! the project's patches.
//!
//! The history is a run of *stages*. Each starts with a commit of rdrv's that holds a step's
//! `src`, and goes on with that step's patches. A source that a step has transformed, as hipify
//! does, has two.

mod error;
mod git;
mod ledger;
mod mail;
mod names;
mod save;
mod write;

pub use error::CheckoutError;
pub use save::{Saved, save};
pub use write::write;

use crate::model::{Action, Derivation, Graph, StepId};

/// Marks the commit that starts a stage. Unlike its id, this outlasts a rebase.
const TRAILER: &str = "Rdrv-Source-Of";

/// One step that takes a source.
pub struct Stage<'a> {
    pub id: StepId,
    pub src: StepId,
    derivation: &'a Derivation<StepId>,
}

/// The stages that end in the source of `id`, from upstream on. None if it has no source.
pub fn stages(graph: &Graph, id: StepId) -> Vec<Stage<'_>> {
    let stage = |id: StepId| match &graph[id].action {
        Action::Derivation(derivation) => Some(Stage { id, src: derivation.src?, derivation }),
        _ => None,
    };
    let mut stages = Vec::from_iter(std::iter::successors(stage(id), |later| stage(later.src)));
    stages.reverse();
    stages
}
