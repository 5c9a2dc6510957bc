//! Asking the lock's questions again.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::ask::Asker;
use super::patch_folders::PatchFolders;
use super::round::{Outcome, Round};
use crate::model::redact_with_digest;
use crate::recipe::error::{InputError, RecipeError};
use crate::recipe::eval::Recipes;
use crate::recipe::lock::{Lock, Lookup, Persistence, Query};
use crate::recipe::project::Settings;
use crate::recipe::target::Target;

/// One pin that was added, removed or changed.
#[derive(Debug, Serialize)]
pub struct PinChange {
    pub name: String,
    pub from: Option<String>,
    pub to: Option<String>,
}

/// How much of a target an update locks, besides asking the old lock's questions again.
#[derive(Clone, Copy, PartialEq)]
enum Scope {
    /// Nothing more, and the target may even fail to evaluate.
    Optional,
    /// Nothing more.
    Existing,
    /// What all of its arches need. The rest is locked when an arch is built.
    Shared,
    Everything,
}

pub fn run(asker: &Asker<'_>, names: &[String]) -> Result<Vec<PinChange>, RecipeError> {
    let recipes = asker.recipes;
    let (file, answers) = (recipes.lock_file(), &recipes.context.answers);
    let _reservation = file.reserve()?;
    let (inputs, on_disk) = (&recipes.context.inputs, file.read()?);
    answers.borrow_mut().lock = on_disk.clone();
    answers.borrow_mut().lock.answers.extend(inputs.pins.clone());
    let targets = recipes.every_target(&answers.borrow().lock)?;
    let before = asker.evaluate_locked(&targets)?;
    let patch_folders = PatchFolders::of(recipes, &before);
    // Taken after evaluating, which has decrypted the sealed answers.
    let mut old = answers.borrow().lock.clone();
    old.answers.retain(|query, _| query.input().is_none());
    let is_first = old.answers.is_empty();
    old.answers.extend(on_disk.answers.into_iter().filter(|(query, _)| query.input().is_some()));
    recipes.settings().check(recipes.reporter)?;

    // The inputs have moved already, before the recipes were loaded.
    let (of_inputs, others): (Vec<_>, Vec<_>) =
        names.iter().cloned().partition(|it| inputs.has(it));
    let scopes = scopes(recipes.settings(), &targets, &before, &others, is_first)?;
    let mut chosen = match names {
        [] => old.answers.keys().cloned().collect(),
        _ => queries_named(recipes, &others, &targets, &before)?,
    };
    chosen.retain(|query| !query.is_immutable() && query.input().is_none());
    answers.borrow_mut().lock.answers.retain(|query, _| !chosen.contains(query));
    answers.borrow_mut().fresh.retain(|query, _| !chosen.contains(query));

    loop {
        let round = Round::run(recipes, &targets);
        let wanted = wanted(&targets, &scopes, &round, &chosen)?;
        if wanted.is_empty() {
            patch_folders.check_move_to(&PatchFolders::of(recipes, &round), recipes)?;
            break;
        }
        asker.ask(&wanted)?;
    }
    let mut new = answers.borrow().lock_of_used();
    // A moved input may stop a target at a new question, and hide that it still needs the later answers.
    if !of_inputs.is_empty() && Round::run(recipes, &targets).open_lookups().next().is_some() {
        let mut kept = answers.borrow().lock.clone();
        kept.answers.retain(|query, _| query.input().is_none() && !new.answers.contains_key(query));
        new.sealed.extend(kept.sealed.into_iter().filter(|it| kept.answers.contains_key(it)));
        new.answers.extend(kept.answers);
    }
    new.note_combinations(&targets);
    if new != old || file.holds_token(&answers.borrow().lock) {
        file.write(&new)?;
    }
    Ok(changes(&old, &new))
}

/// A target keeps the arches that it was locked for. Locking one more can download gigabytes of
/// wheels, so all arches are locked only for a named target, or for the first lock.
fn scopes(
    settings: &Settings,
    targets: &[Target],
    before: &Round,
    names: &[String],
    is_first: bool,
) -> Result<Vec<Scope>, InputError> {
    let outcomes = || targets.iter().zip(&before.outcomes);
    let locked: BTreeSet<_> =
        outcomes().filter(|(_, it)| it.is_ready()).map(|(it, _)| &it.name).collect();
    let has_listed_arches = settings.arches()?.is_some();
    let optional = settings.optional_targets()?;
    let scope = |(target, outcome): (&Target, &Outcome)| match names.contains(&target.name) {
        _ if outcome.is_ready() => Scope::Everything,
        _ if locked.contains(&target.name) => Scope::Existing,
        false if optional.contains(&target.name) => Scope::Optional,
        false if !names.is_empty() => Scope::Existing,
        is_named if has_listed_arches && (is_named || is_first) => Scope::Everything,
        _ => Scope::Shared,
    };
    Ok(outcomes().map(scope).collect())
}

/// A name is a source's (`debs:rocm`, `rocm`, an address), or else a target's.
fn queries_named(
    recipes: &Recipes<'_>,
    names: &[String],
    targets: &[Target],
    before: &Round,
) -> Result<BTreeSet<Query>, RecipeError> {
    let answers = &recipes.context.answers;
    let used = answers.borrow().used.clone();
    let answered =
        used.iter().flat_map(|(query, names)| names.iter().map(move |name| (query, name)));
    let open =
        before.open_lookups().filter_map(|lookup| Some((lookup.query.as_ref()?, &lookup.name)));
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
                return Err(InputError::unknown("source", name, &Vec::from_iter(known)).into());
            }
            None => {
                Round::run(recipes, &of_name);
                chosen.extend(answers.borrow().used.keys().cloned());
            }
        }
    }
    Ok(chosen)
}

/// The open questions that this update is to ask.
fn wanted(
    targets: &[Target],
    scopes: &[Scope],
    round: &Round,
    chosen: &BTreeSet<Query>,
) -> Result<Vec<Lookup>, InputError> {
    let all: Vec<_> = targets.iter().zip(scopes).zip(&round.outcomes).collect();
    let mut wanted = Vec::new();
    for arches in all.chunk_by(|((a, _), _), ((b, _), _)| a.name == b.name) {
        // A recipe may refuse some arches. If it fails for all of them, it is broken.
        if let ((_, &scope), Outcome::Failed(error)) = arches[0]
            && scope != Scope::Optional
            && arches.iter().all(|(_, outcome)| outcome.has_failed())
        {
            return Err(error.clone());
        }
        let is_shared = |lookup: &Lookup| {
            let mut served = arches.iter().filter(|(_, outcome)| !outcome.has_failed());
            served.all(|(_, outcome)| {
                outcome.open_lookups().iter().any(|it| it.query == lookup.query)
            })
        };
        for &((_, &scope), outcome) in arches {
            let is_wanted = |lookup: &&Lookup| {
                scope == Scope::Everything
                    || lookup.persistence == Persistence::Never
                    || lookup.query.as_ref().is_some_and(|query| chosen.contains(query))
                    || scope == Scope::Shared && is_shared(lookup)
            };
            wanted.extend(outcome.open_lookups().iter().filter(is_wanted).cloned());
        }
    }
    Ok(wanted)
}

fn changes(old: &Lock, new: &Lock) -> Vec<PinChange> {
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
    let all = names.into_iter().map(|name| PinChange {
        name: name.clone(),
        from: shown(old.get(name)),
        to: shown(new.get(name)),
    });
    all.filter(|change| change.from != change.to).collect()
}
