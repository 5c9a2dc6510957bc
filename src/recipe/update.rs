//! Asking the lock's questions again.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::answers::{Keeping, Need};
use super::error::{Mistake, RecipeError};
use super::lock::Lock;
use super::pin::Round;
use super::query::Query;
use super::{Pinner, Target};
use crate::model::redact_with_digest;

/// One pin that was added, removed or changed.
#[derive(Debug, Serialize)]
pub struct Movement {
    pub name: String,
    pub from: Option<String>,
    pub to: Option<String>,
}

/// What an update sets out to lock of one target, beyond what the old lock held.
#[derive(Clone, Copy, PartialEq)]
enum Aim {
    /// Nothing, and it may even be broken.
    Unwanted,
    Nothing,
    /// What all its arches need. The rest is left until one of them is built.
    Shared,
    Everything,
}

impl Pinner<'_> {
    /// Asks again for the sources or targets in `names`, or for all, and drops the answers that
    /// no target needs. The lock changes only if every question gets an answer.
    pub fn update(&self, names: &[String]) -> Result<Vec<Movement>, RecipeError> {
        if self.is_locked {
            let message = "`update` changes the lock, and `--locked` forbids that";
            return Err(Mistake::new(message, "leave `--locked` out").into());
        }
        let _reserved = Lock::reserve(self.lock_path())?;
        let answers = &self.recipes.context.answers;
        answers.borrow_mut().lock = self.read_lock()?;
        let targets = self.every_target(&answers.borrow().lock)?;
        let before = self.as_locked(&targets)?;
        // Evaluating has opened what is sealed.
        let old = answers.borrow().lock.clone();
        self.recipes.settings().check(self.recipes.reporter)?;
        let aims = self.aims(&targets, &before, names, old.answers.is_empty())?;
        let mut chosen = self
            .named(names, &targets, &before)?
            .unwrap_or_else(|| old.answers.keys().cloned().collect());
        chosen.retain(|query| !query.is_settled());
        answers.borrow_mut().lock.answers.retain(|query, _| !chosen.contains(query));

        loop {
            let round = self.round(&targets);
            let wanted = wanted(&targets, &aims, &round, &chosen)?;
            if wanted.is_empty() {
                break;
            }
            self.ask(&wanted)?;
        }
        let mut new = answers.borrow().lock_of_used();
        new.note_combinations(&targets);
        if new != old || self.lock_holds_token() {
            new.write(self.lock_path())?;
        }
        Ok(movements(&old, &new))
    }

    pub(super) fn every_target(&self, lock: &Lock) -> Result<Vec<Target>, Mistake> {
        let mut targets = Vec::new();
        for (name, &takes_arch) in self.recipes.targets() {
            let arches = match takes_arch {
                true => {
                    let served = self.recipes.served()?;
                    let sets = lock
                        .combinations_of(name)
                        .filter(|set| set.iter().all(|it| served.contains(&it)));
                    served.iter().map(|&arch| arch.into()).chain(sets).map(Some).collect()
                }
                false => vec![None],
            };
            targets.extend(arches.into_iter().map(|arch| Target { name: name.clone(), arch }));
        }
        Ok(targets)
    }

    /// Evaluates as far as the lock and the project's own files allow.
    pub(super) fn as_locked(&self, targets: &[Target]) -> Result<Round, RecipeError> {
        loop {
            let round = self.round(targets);
            let local = round.needs().filter(|need| need.keeping == Keeping::Never);
            match Vec::from_iter(local.cloned()) {
                local if local.is_empty() => return Ok(round),
                local => self.ask(&local)?,
            }
        }
    }

    /// A target keeps the arches that it was locked for. Locking one more can take gigabytes of
    /// wheels, so all are locked only where that is plainly wanted.
    fn aims(
        &self,
        targets: &[Target],
        before: &Round,
        names: &[String],
        is_first: bool,
    ) -> Result<Vec<Aim>, Mistake> {
        let is_locked = |outcome: &Result<Result<_, _>, _>| matches!(outcome, Ok(Ok(_)));
        let outcomes = || targets.iter().zip(&before.targets);
        let locked: BTreeSet<_> =
            outcomes().filter(|(_, it)| is_locked(it)).map(|(it, _)| &it.name).collect();
        let has_listed_arches = self.recipes.settings().arches()?.is_some();
        let optional = self.recipes.settings().optional_targets()?;
        let aim = |(target, outcome): (&Target, _)| match names.contains(&target.name) {
            _ if is_locked(outcome) => Aim::Everything,
            _ if locked.contains(&target.name) => Aim::Nothing,
            false if optional.contains(&target.name) => Aim::Unwanted,
            false if !names.is_empty() => Aim::Nothing,
            is_named if has_listed_arches && (is_named || is_first) => Aim::Everything,
            _ => Aim::Shared,
        };
        Ok(outcomes().map(aim).collect())
    }

    /// A name is a source's (`debs:rocm`, `rocm`, an address), or else a target's. `None` for no names.
    fn named(
        &self,
        names: &[String],
        targets: &[Target],
        before: &Round,
    ) -> Result<Option<BTreeSet<Query>>, RecipeError> {
        let answers = &self.recipes.context.answers;
        let used = answers.borrow().used.clone();
        let answered =
            used.iter().flat_map(|(query, names)| names.iter().map(move |name| (query, name)));
        let open = before.needs().filter_map(|need| Some((need.query.as_ref()?, &need.name)));
        let mut sources: BTreeMap<&str, BTreeSet<Query>> = BTreeMap::new();
        for (query, name) in answered.chain(open) {
            let subject = name.split_once(':').map_or(name.as_str(), |(_, subject)| subject);
            for name in [name, subject].into_iter().chain(query.address()) {
                sources.entry(name).or_default().insert(query.clone());
            }
        }
        let mut chosen = BTreeSet::new();
        for name in names {
            let of_name: Vec<_> = targets.iter().filter(|it| it.name == *name).cloned().collect();
            match sources.get(&*redact_with_digest(name)) {
                Some(queries) => chosen.extend(queries.iter().cloned()),
                None if of_name.is_empty() => {
                    let short = sources.keys().copied().filter(|name| !name.contains(':'));
                    let known =
                        BTreeSet::from_iter(short.chain(targets.iter().map(|it| it.name.as_str())));
                    return Err(Mistake::unknown("source", name, &Vec::from_iter(known)).into());
                }
                None => {
                    self.round(&of_name);
                    chosen.extend(answers.borrow().used.keys().cloned());
                }
            }
        }
        Ok((!names.is_empty()).then_some(chosen))
    }
}

impl Round {
    fn needs(&self) -> impl Iterator<Item = &Need> {
        self.targets.iter().flatten().filter_map(|it| it.as_ref().err()).flatten()
    }
}

/// The open questions that this update is to ask.
fn wanted(
    targets: &[Target],
    aims: &[Aim],
    round: &Round,
    chosen: &BTreeSet<Query>,
) -> Result<Vec<Need>, Mistake> {
    let all: Vec<_> = targets.iter().zip(aims).zip(&round.targets).collect();
    let mut wanted = Vec::new();
    for arches in all.chunk_by(|((a, _), _), ((b, _), _)| a.name == b.name) {
        // A recipe may refuse some arches; one that fails for all of them is broken.
        if let ((_, &aim), Err(mistake)) = arches[0]
            && aim != Aim::Unwanted
            && arches.iter().all(|(_, it)| it.is_err())
        {
            return Err(mistake.clone());
        }
        let is_shared = |need: &Need| {
            let mut served = arches.iter().filter_map(|(_, it)| it.as_ref().ok());
            served.all(|it| {
                it.as_ref().is_err_and(|open| open.iter().any(|it| it.query == need.query))
            })
        };
        for &((_, &aim), outcome) in arches {
            let Ok(Err(open)) = outcome else { continue };
            wanted.extend(
                open.iter()
                    .filter(|need| {
                        aim == Aim::Everything
                            || need.keeping == Keeping::Never
                            || need.query.as_ref().is_some_and(|query| chosen.contains(query))
                            || aim == Aim::Shared && is_shared(need)
                    })
                    .cloned(),
            );
        }
    }
    Ok(wanted)
}

fn movements(old: &Lock, new: &Lock) -> Vec<Movement> {
    let pins = |lock: &Lock| {
        let mut pins: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
        for (name, pin) in lock.answers.iter().flat_map(|(query, answer)| query.pins(answer)) {
            pins.entry(name).or_default().insert(pin);
        }
        pins
    };
    let (old, new) = (pins(old), pins(new));
    let shown = |pins: Option<&BTreeSet<String>>| {
        pins.map(|pins| Vec::from_iter(pins.iter().cloned()).join(", "))
    };
    let names: BTreeSet<_> = old.keys().chain(new.keys()).collect();
    let all = names.into_iter().map(|name| Movement {
        name: name.clone(),
        from: shown(old.get(name)),
        to: shown(new.get(name)),
    });
    all.filter(|movement| movement.from != movement.to).collect()
}
