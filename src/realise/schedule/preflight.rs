//! What is found out before the first compile starts.

use std::collections::HashSet;

use crate::model::{Action, ByteSize, Graph, StepId};
use crate::realise::context::Context;
use crate::realise::error::StepError;
use crate::store::fs::{self, At};

/// The checks that builds wait for, although they are not their inputs.
pub struct Gates([Gate; 2]);

/// `builds` do not start while any of `checks` is unfinished.
#[derive(Default)]
struct Gate {
    checks: HashSet<StepId>,
    builds: HashSet<StepId>,
}

type StepTest = fn(&Action<StepId>) -> bool;

impl Gates {
    /// `steps` has inputs first.
    pub fn new(graph: &Graph, steps: &[StepId]) -> Self {
        let is_setting: StepTest =
            |it| matches!(it, Action::CheckUser { .. } | Action::CheckBase { .. });
        let is_compile: StepTest = |it| matches!(it, Action::Derivation(it) if it.is_compile());
        // A check of the files may need a short compile, such as a test program's.
        Self([
            Gate::new(graph, steps, is_setting, is_compile),
            Gate::new(graph, steps, Action::is_check, Action::is_resumable),
        ])
    }

    pub fn holds(&self, build: StepId) -> bool {
        self.0.iter().any(|gate| !gate.checks.is_empty() && gate.builds.contains(&build))
    }

    /// Notes that a step has finished. Returns whether that has opened a gate.
    pub fn finish(&mut self, step: StepId) -> bool {
        let is_last = |gate: &mut Gate| gate.checks.remove(&step) && gate.checks.is_empty();
        self.0.each_mut().map(is_last).contains(&true)
    }

    /// Stops waiting for the checks of the first closed gate. Returns whether there was one.
    pub fn force_open(&mut self) -> bool {
        self.0.iter_mut().find(|gate| !gate.checks.is_empty()).map(std::mem::take).is_some()
    }
}

impl Gate {
    /// Takes only the checks that depend on none of the builds.
    fn new(graph: &Graph, steps: &[StepId], is_check: StepTest, is_build: StepTest) -> Self {
        let (mut gate, mut late) = (Self::default(), HashSet::new());
        // `is_build` may read every script, and most runs have no check.
        if !steps.iter().any(|&id| is_check(&graph[id].action)) {
            return gate;
        }
        for &id in steps {
            let action = &graph[id].action;
            if is_build(action) {
                gate.builds.insert(id);
                late.insert(id);
            } else if graph.inputs(id).iter().any(|it| late.contains(it)) {
                late.insert(id);
            } else if is_check(action) {
                gate.checks.insert(id);
            }
        }
        gate
    }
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
