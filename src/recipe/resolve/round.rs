//! One evaluation of some targets, with the answers that are known so far.

use std::collections::{BTreeSet, HashMap};

use crate::model::Source;
use crate::recipe::error::InputError;
use crate::recipe::eval::Recipes;
use crate::recipe::lock::{Blocked, Lookup};
use crate::recipe::pending::{Kind, PendingId, PendingSteps};
use crate::recipe::target::{Goal, Target};

pub struct Round {
    /// In the order of the targets.
    pub outcomes: Vec<Outcome>,
    /// The result of pinning each step that the targets reach, except for `local` sources.
    pub pins: HashMap<PendingId, Result<Option<Source>, Blocked>>,
}

/// How far a target has got.
pub enum Outcome {
    /// Every remote source that these steps reach is pinned.
    Ready(Wanted),
    Waiting(Vec<Lookup>),
    Failed(InputError),
}

/// The steps of one target that the command needs.
#[derive(Clone)]
pub struct Wanted {
    pub root: Option<PendingId>,
    pub checks: BTreeSet<PendingId>,
}

impl Wanted {
    fn of(goal: Goal, pending: &PendingSteps, root: PendingId) -> Self {
        let checks = if goal == Goal::Targets { BTreeSet::new() } else { pending.checks_of(root) };
        Self { root: goal.wants_targets().then_some(root), checks }
    }

    pub fn steps(&self) -> impl Iterator<Item = PendingId> {
        self.root.iter().chain(&self.checks).copied()
    }
}

impl Round {
    /// Also records in the context which answers the targets used.
    pub fn run(recipes: &Recipes<'_>, targets: &[Target]) -> Self {
        let context = &recipes.context;
        context.answers.borrow_mut().forget_uses(context.inputs.pins.keys());
        let results = recipes.evaluate(targets);
        let (pending, mut answers) = (context.pending.borrow(), context.answers.borrow_mut());
        let mut pins = HashMap::new();
        let outcome_of = |result: Result<PendingId, Blocked>| {
            let wanted =
                result.as_ref().map(|&root| Wanted::of(context.goal.get(), &pending, root));
            let steps = pending.steps_of(wanted.iter().flat_map(Wanted::steps));
            // A local source is read last, when no question is open, so that it is as fresh as can be.
            let remote =
                steps.into_iter().filter(|&id| !matches!(pending[id].kind, Kind::Local { .. }));
            let blocked = remote.filter_map(|id| {
                pins.entry(id).or_insert_with(|| answers.pin(&pending, id)).as_ref().err().cloned()
            });
            let mut open = Vec::new();
            for reason in blocked.chain(result.clone().err()) {
                match reason {
                    Blocked::Unanswered(lookup) => open.push(*lookup),
                    Blocked::Invalid(error) => return Outcome::Failed(error),
                }
            }
            match wanted {
                Ok(wanted) if open.is_empty() => Outcome::Ready(wanted),
                _ => Outcome::Waiting(open),
            }
        };
        Self { outcomes: results.into_iter().map(outcome_of).collect(), pins }
    }

    pub fn open_lookups(&self) -> impl Iterator<Item = &Lookup> {
        self.outcomes.iter().flat_map(Outcome::open_lookups)
    }
}

impl Outcome {
    pub fn open_lookups(&self) -> &[Lookup] {
        match self {
            Self::Waiting(open) => open,
            Self::Ready(_) | Self::Failed(_) => &[],
        }
    }

    pub fn is_ready(&self) -> bool {
        matches!(self, Self::Ready(_))
    }

    pub fn has_failed(&self) -> bool {
        matches!(self, Self::Failed(_))
    }
}
