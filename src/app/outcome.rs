//! Whether a run has succeeded, and if not, what to tell the user.

use super::failure::Failure;
use crate::model::{Action, Outcome, Source, StepId};
use crate::realise::{Builder, Context, StepResult, StepResults};

pub struct RunOutcome<'a> {
    pub context: &'a Context<'a>,
    pub results: &'a StepResults,
    /// Whether the command has made progress, in these results or in earlier ones.
    pub has_advanced: bool,
}

impl RunOutcome<'_> {
    /// `Err` unless every root was made and pushed, and no step failed.
    pub fn check(&self, roots: &[StepId]) -> Result<(), Failure> {
        let with_outcome = |outcome| {
            let found = self.results.iter().filter(|(_, result)| result.outcome == outcome);
            found.map(|(&id, _)| self.context.graph[id].name.as_str()).collect::<Vec<_>>()
        };
        let (suspended, has_lost_uploads) =
            (with_outcome(Outcome::Suspended), self.context.caches.failed_uploads() > 0);
        // A build with work or compiles to save is stopped well before the cutoff.
        let is_late = !suspended.is_empty() || self.context.deadline.is_some();
        match &with_outcome(Outcome::Failed)[..] {
            [] if roots.iter().any(|root| self.results[root].tree.is_none()) => {
                Err(match (is_late, has_lost_uploads) {
                    (false, _) => Failure::new("not every target was made"),
                    (true, false) if !self.has_advanced => self.no_progress(),
                    (true, false) => self.out_of_time(&suspended),
                    (true, true) => Failure::new("stopped at the deadline, and not all was pushed")
                        .hint("the warning above says why; the work is in this store alone"),
                })
            }
            [] if has_lost_uploads => {
                Err(Failure::new("the steps were made, but not all were pushed")
                    .hint("the warning above says why; the same command pushes the rest"))
            }
            [] => Ok(()),
            [name] => Err(Failure::new(format!("1 step failed: {name}"))),
            names => {
                Err(Failure::new(format!("{} steps failed: {}", names.len(), names.join(", "))))
            }
        }
    }

    fn no_progress(&self) -> Failure {
        let graph = self.context.graph;
        let is_build = |id: StepId| matches!(graph[id].action, Action::Derivation(_));
        let stuck = self.results.iter().filter(|(_, it)| it.key.is_some() && it.tree.is_none());
        let builds = Vec::from_iter(stuck.map(|(&id, _)| id).filter(|&id| is_build(id)));
        let failure = Failure::new(
            "stopped at the deadline with nothing finished or saved, so another run would get no further",
        );
        match builds.iter().find(|&&id| !graph[id].action.is_resumable()) {
            Some(&id) => {
                failure.hint(format!("allow more time, or make `{}` `resumable`", graph[id].name))
            }
            None => failure.hint("allow more time"),
        }
    }

    fn out_of_time(&self, suspended: &[&str]) -> Failure {
        let kept = match suspended {
            [] => "the steps that had finished are kept".to_owned(),
            names => format!("the work on {} is saved", names.join(", ")),
        };
        let is_held_back = |(&id, result): (&StepId, &StepResult)| {
            result.outcome == Outcome::Suspended && self.context.graph.private_work(id).is_some()
        };
        let place = if self.context.caches.is_pushing() && !self.results.iter().any(is_held_back) {
            "on any machine with the cache"
        } else {
            "with this store"
        };
        let but = if self.context.is_fresh { " without `--fresh`" } else { "" };
        Failure::out_of_time(format!("stopped at the deadline; {kept}"))
            .hint(format!("the same command{but} continues from there, {place}"))
    }
}

/// Whether a run has left anything that saves the next one time.
pub fn has_advanced(context: &Context<'_>, builder: &Builder, results: &StepResults) -> bool {
    // A run that pushes may be followed by one on another machine, which has to download again.
    let keeps_store = !context.caches.is_pushing();
    results.iter().any(|(&id, result)| match (result.outcome, &context.graph[id].action) {
        (Outcome::Fetched, Action::Source(Source::Local { .. })) => false,
        (Outcome::Fetched, Action::Source(Source::Bundled { .. })) => keeps_store,
        (Outcome::Fetched, _) => keeps_store || context.is_cacheable(id),
        (Outcome::Substituted, _) => keeps_store,
        (Outcome::Built, _) => true,
        _ => builder.has_saved_new_work(id),
    })
}
