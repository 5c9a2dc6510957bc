//! Some targets, evaluated and ready to be planned or made.

use std::collections::BTreeMap;

use super::failure::Failure;
use super::frontend::Frontend;
use super::options::Options;
use super::outcome::{RunOutcome, has_advanced};
use crate::bundle::Bundle;
use crate::cluster::StepFailure;
use crate::image::Base;
use crate::model::{Action, Derivation, Image, ImageConfig, Key, StepId, TreeHash, did_you_mean};
use crate::realise::{self, Builder, Context, StepError, StepResults};
use crate::recipe::{Evaluated, Project, Resolver, Target};
use crate::store::Store;

/// Where the graph comes from.
#[derive(Clone, Copy)]
pub enum Origin<'a> {
    Recipes(&'a Resolver<'a>, &'a Evaluated),
    Bundle(&'a Bundle),
}

pub struct Work<'a> {
    pub options: &'a Options,
    pub ui: &'a dyn Frontend,
    pub project: &'a Project,
    pub origin: Origin<'a>,
    pub targets: &'a [(Target, StepId)],
    pub checks: &'a [(Target, StepId)],
    /// The sources of the project's inputs.
    pub inputs: &'a [StepId],
    /// Of the project, if the user has named it.
    pub address: Option<&'a str>,
    pub choices: &'a BTreeMap<String, serde_json::Value>,
    pub context: Context<'a>,
    pub builder: Builder,
}

impl Work<'_> {
    pub fn store(&self) -> &Store {
        self.context.sources.store
    }

    /// The target as the user has to write it.
    pub fn typed(&self, target: &Target) -> String {
        self.address.map_or(target.to_string(), |address| format!("{address}#{target}"))
    }

    pub fn roots(&self) -> Vec<StepId> {
        self.targets.iter().map(|(_, step)| *step).collect()
    }

    pub fn sources(&self) -> Vec<StepId> {
        self.context
            .graph
            .iter()
            .filter(|(_, step)| step.action.is_source())
            .map(|(id, _)| id)
            .collect()
    }

    /// For commands that take one target, since `.all` and `.local` may stand for several.
    pub fn only_target(&self) -> Result<(&Target, StepId), Failure> {
        match self.targets {
            [(target, step)] => Ok((target, *step)),
            targets => {
                let names: Vec<_> = targets.iter().map(|(target, _)| target.to_string()).collect();
                Err(Failure::bad_input(format!(
                    "this command takes one target, and that is {}",
                    names.len()
                ))
                .hint(format!("choose one of: {}", names.join(", "))))
            }
        }
    }

    pub fn image(&self, target: &Target, step: StepId) -> Result<&Image<StepId>, Failure> {
        match &self.context.graph[step].action {
            Action::Image(image) => Ok(image),
            _ => Err(Failure::bad_input(format!("`{target}` is not an image"))
                .hint(format!("`rdrv realise {}` puts its files in result/", self.typed(target)))),
        }
    }

    /// An image's configuration with its base's. That of a registry's image has to be fetched.
    pub fn configuration(&self, image: &Image<StepId>) -> Result<ImageConfig, Failure> {
        let base = Base::open(self.store(), image.base.map(|it| self.make_one(it)).transpose()?)?;
        Ok(image.config.clone().on_top_of(base.config))
    }

    /// The step of this name in the one target's graph, or else the target's own.
    pub fn step(&self, name: Option<&str>) -> Result<StepId, Failure> {
        let (target, own) = self.only_target()?;
        let Some(name) = name else { return Ok(own) };
        let steps = || self.context.graph.iter();
        let found = steps()
            .find(|(_, step)| step.name == name)
            .or_else(|| steps().find(|(_, step)| step.stem == name));
        found.map(|(id, _)| id).ok_or_else(|| {
            let names: Vec<_> = steps().map(|(_, step)| &step.name).collect();
            Failure::bad_input(format!("`{target}` has no step `{name}`"))
                .hint(did_you_mean(name, "steps", &names))
        })
    }

    /// Makes `roots`, showing each failure as it happens.
    pub fn attempt(&self, roots: &[StepId]) -> Result<StepResults, Failure> {
        self.attempt_with(roots, &|step, error| self.ui.show_failure(&self.explain(step, error)))
    }

    pub(super) fn attempt_with(
        &self,
        roots: &[StepId],
        on_failure: &dyn Fn(StepId, StepError),
    ) -> Result<StepResults, Failure> {
        let inputs = if self.context.caches.is_pushing() { self.inputs } else { &[] };
        let results =
            realise::realise(&self.context, &self.builder, &[roots, inputs].concat(), on_failure)?;
        self.store()
            .usage
            .note(results.values().filter_map(|it| it.tree.and(it.key)).chain(self.input_keys()));
        if has_advanced(&self.context, &self.builder, &results) {
            self.ui.note_progress();
        }
        Ok(results)
    }

    pub fn input_keys(&self) -> impl Iterator<Item = Key> {
        self.inputs
            .iter()
            .map(|&id| self.context.graph[id].action.map(|it| it.index()).document().key())
    }

    /// `Err` unless every root was made, and nothing failed.
    pub fn check(&self, roots: &[StepId], results: &StepResults) -> Result<(), Failure> {
        crate::runtime::check_interrupted()?;
        RunOutcome { context: &self.context, results, has_advanced: self.ui.has_advanced() }
            .check(roots)
    }

    /// Makes `roots`, and gives a way to find their trees.
    pub fn make(
        &self,
        roots: &[StepId],
    ) -> Result<impl Fn(&StepId) -> Option<TreeHash> + use<>, Failure> {
        let results = self.attempt(roots)?;
        self.check(roots, &results)?;
        Ok(move |step: &StepId| results.get(step)?.tree)
    }

    pub fn make_one(&self, root: StepId) -> Result<TreeHash, Failure> {
        self.make(&[root])?(&root).ok_or_else(|| {
            Failure::new(format!("`{}` was not made", self.context.graph[root].name))
        })
    }

    pub fn explain(&self, step: StepId, error: StepError) -> Failure {
        let is_kept = matches!(error, StepError::Script { is_kept: true, .. });
        let (status, failure) = step_failure(error);
        let mut failure = Failure { status, ..self.explain_failure(step, failure) };
        let command = self.command_for(step, &["shell", "--stopped"]).filter(|_| is_kept);
        failure.hints.extend(command.map(|command| format!("or where it failed: {command}")));
        failure
    }

    pub fn explain_failure(&self, step: StepId, failure: StepFailure) -> Failure {
        let (graph, StepFailure { message, causes, hints, log_end }) =
            (self.context.graph, failure);
        let name = &graph[step].name;
        let mut failure = Failure {
            causes: causes.into(),
            hints,
            ..Failure::new(format!("`{name}` failed: {message}"))
        };
        let [log, shell] = ["log", "shell"].map(|verb| self.command_for(step, &[verb]));
        let (Some(log_end), Some(log), Some(shell)) = (log_end, log, shell) else { return failure };
        failure.log_end = log_end.into();
        failure
            .hint(format!("read the whole log: {log}"))
            .hint(format!("enter its sandbox: {shell}"))
    }

    /// The command for the user to paste that names `step`, by a target that needs it.
    pub fn command_for(&self, step: StepId, verb: &[&str]) -> Option<String> {
        let graph = self.context.graph;
        let own = self.targets.iter().find(|(_, root)| *root == step);
        let mut all = self.targets.iter().chain(self.checks);
        let needing = || all.find(|(_, root)| graph.depends_on(*root, |it| *it == step));
        let target = self.typed(&own.or_else(needing)?.0);
        let mut words = vec![*verb.first()?, &target];
        if own.is_none() {
            words.extend(["--step", &graph[step].name]);
        }
        words.extend(&verb[1..]);
        Some(self.options.command_line(&words))
    }

    /// The step of `name` in the one target's graph, or else the target's own, if it runs a script.
    pub fn derivation(&self, name: Option<&str>) -> Result<(StepId, &Derivation<StepId>), Failure> {
        let (mut id, graph) = (self.step(name)?, self.context.graph);
        // A target may be a part of its build's output.
        if let Action::Select { tree, .. } = graph[id].action
            && matches!(graph[tree].action, Action::Derivation(_))
        {
            id = tree;
        }
        if let Action::Derivation(derivation) = &graph[id].action {
            return Ok((id, derivation));
        }
        let builds = graph.iter().filter(|(_, step)| matches!(step.action, Action::Derivation(_)));
        let builds: Vec<_> = builds.map(|(_, step)| step.name.as_str()).collect();
        let failure = Failure::bad_input(format!(
            "`{}` runs no script, so it has no log and no sandbox",
            graph[id].name
        ));
        Err(match builds.is_empty() {
            true => failure.hint("nor does any step that it needs"),
            false => failure.hint(format!("add `--step` with one of: {}", builds.join(", "))),
        })
    }

    /// A derivation with the trees of its inputs, which `tree_of` knows.
    pub fn with_trees(
        &self,
        id: StepId,
        tree_of: impl Fn(&StepId) -> Option<TreeHash>,
    ) -> Result<Derivation<TreeHash>, Failure> {
        let step = &self.context.graph[id];
        match step.action.try_map(tree_of) {
            Some(Action::Derivation(derivation)) => Ok(derivation),
            _ => Err(Failure::new(format!("the inputs of `{}` were not made", step.name))),
        }
    }
}

/// The number of a derivation's phase.
pub fn phase_of(derivation: &Derivation<StepId>, name: &str) -> Result<usize, Failure> {
    let names = Vec::from_iter(derivation.run.iter().map(|phase| &phase.name));
    names.iter().position(|it| *it == name).ok_or_else(|| {
        Failure::bad_input(format!("unknown phase `{name}`"))
            .hint(did_you_mean(name, "phases", &names))
    })
}

/// With the exit status that it stands for.
pub fn step_failure(error: StepError) -> (u8, StepFailure) {
    let log_end = match &error {
        StepError::Script { log_end, .. } => Some(log_end.clone()),
        _ => None,
    };
    let Failure { status, message, causes, hints, .. } = error.into();
    (status, StepFailure { message, causes: causes.into(), hints, log_end })
}
