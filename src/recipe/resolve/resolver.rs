//! From targets to a graph, with the lock read before and written after.

use std::fs::File;

use super::ask::{Asker, unanswered_about};
use super::graph::Evaluated;
use super::round::{Outcome, Round};
use super::tokens::Tokens;
use super::update::PinChange;
use super::{graph, marks, own_files, update};
use crate::model::{Source, Task, TreeHash};
use crate::recipe::error::{InputError, RecipeError};
use crate::recipe::eval::Recipes;
use crate::recipe::lock::{Lock, Persistence};
use crate::recipe::target::{Goal, Target};
use crate::recipe::text::TextFile;
use crate::source::Sources;
use crate::source::local::Reading;

/// Resolves targets to a graph whose sources are pinned, and keeps the lock up to date.
pub struct Resolver<'a> {
    pub recipes: &'a Recipes<'a>,
    pub sources: &'a Sources<'a>,
    /// Whether a missing answer is an error, instead of a question to ask.
    pub is_locked: bool,
    pub reading: Reading,
    /// The lock of an earlier release. Its answers take precedence over the project's own.
    pub earlier: Option<&'a [u8]>,
}

impl Resolver<'_> {
    pub fn evaluate(&self, targets: Vec<Target>, goal: Goal) -> Result<Evaluated, RecipeError> {
        let answers = &self.recipes.context.answers;
        self.recipes.context.goal.set(goal);
        self.recipes.context.is_locked.set(self.is_locked);
        answers.borrow_mut().lock = self.known_answers()?;
        let has_gathered = marks::may_be_incomplete(self.recipes);
        if has_gathered {
            marks::gather(&self.asker())?;
        }
        let mut reservation = None;
        let mut graph = self.resolve(&targets, &mut reservation);
        if !has_gathered && marks::may_be_incomplete(self.recipes) {
            marks::gather(&self.asker())?;
            graph = self.resolve(&targets, &mut reservation);
        }
        // The answers that were fetched before a failure are kept.
        if !self.is_locked && !self.recipes.context.inputs.is_overridden {
            self.save_new_answers(&targets, reservation)?;
        }
        graph
    }

    /// Asks the questions of the sources or targets in `names` again, or all if there are no names,
    /// and drops the answers that no target needs. The lock changes only if all are answered.
    pub fn update(&self, names: &[String]) -> Result<Vec<PinChange>, RecipeError> {
        if self.is_locked {
            let message = "`update` changes the lock, and `--locked` forbids that";
            return Err(InputError::new(message, "leave `--locked` out").into());
        }
        if self.recipes.context.inputs.is_overridden {
            let message = "`update` changes the lock, and `--override-input` leaves it alone";
            return Err(InputError::new(message, "leave `--override-input` out").into());
        }
        update::run(&self.asker(), names)
    }

    /// The part of the lock that the evaluated targets use.
    pub fn used_lock(&self, with_private: bool) -> String {
        let (answers, private) =
            (self.recipes.context.answers.borrow(), marks::private_sources(self.recipes));
        let mut lock = answers.lock_of_used();
        lock.answers.retain(|query, _| with_private || answers.used[query].is_disjoint(&private));
        lock.to_text()
    }

    /// The project's files that the recipes need, without the private ones.
    pub fn own_files(&self) -> Result<Vec<Source>, RecipeError> {
        own_files::scan(&self.asker())
    }

    /// Adds one of [`Self::own_files`] to the store.
    pub fn fetch_own(&self, source: &Source, task: &dyn Task) -> Result<TreeHash, RecipeError> {
        crate::source::fetch(self.sources, source, task).map_err(unanswered_about("the project"))
    }

    pub fn tokens(&self) -> Tokens {
        Tokens::of(self.recipes)
    }

    fn asker(&self) -> Asker<'_> {
        Asker { recipes: self.recipes, sources: self.sources, reading: self.reading }
    }

    /// Evaluates and asks in turn until no question is open. Reserves the lock file before it asks
    /// anything that the lock keeps.
    fn resolve(
        &self,
        targets: &[Target],
        reservation: &mut Option<File>,
    ) -> Result<Evaluated, RecipeError> {
        let asker = self.asker();
        loop {
            let round = Round::run(self.recipes, targets);
            let (mut roots, mut open, mut refused) = (Vec::new(), Vec::new(), Vec::new());
            let outcomes = || targets.iter().zip(&round.outcomes);
            let has_other_arch = |target: &Target| {
                outcomes().any(|(it, outcome)| it.name == target.name && !outcome.has_failed())
            };
            let may_refuse_arch = self.recipes.context.goal.get() == Goal::AllChecks;
            for (target, outcome) in outcomes() {
                match outcome {
                    Outcome::Ready(wanted) => roots.push((target, wanted.clone())),
                    Outcome::Waiting(lookups) => open.extend_from_slice(lookups),
                    Outcome::Failed(error)
                        if error.is_refusal && may_refuse_arch && has_other_arch(target) =>
                    {
                        refused.push(format!("`{target}` is not checked: {error}"));
                    }
                    Outcome::Failed(error) => return Err(error.clone().into()),
                }
            }
            self.recipes.settings().check(self.recipes.reporter)?;
            match open.iter().find(|lookup| lookup.persistence != Persistence::Never) {
                _ if open.is_empty() => {
                    refused.iter().for_each(|it| self.recipes.reporter.warn(it));
                    return graph::build(&asker, &roots, round);
                }
                Some(lookup) if self.is_locked => {
                    let error = self.recipes.lock_file().lacks(&lookup.name);
                    return Err(error.at(lookup.location.clone()).into());
                }
                // Another run may have answered the question meanwhile.
                Some(_) if reservation.is_none() => {
                    *reservation = Some(self.recipes.lock_file().reserve()?);
                    self.recipes.context.answers.borrow_mut().lock = self.known_answers()?;
                }
                // After a failure, one more round marks the answers that did arrive as used.
                _ => asker.ask(&open).inspect_err(|_| drop(Round::run(self.recipes, targets)))?,
            }
        }
    }

    /// Adds this run's answers to the lock file, and removes private data from it.
    fn save_new_answers(
        &self,
        targets: &[Target],
        reservation: Option<File>,
    ) -> Result<(), RecipeError> {
        let (answers, file) = (self.recipes.context.answers.borrow(), self.recipes.lock_file());
        let has_new = answers.used.keys().any(|query| !answers.lock.answers.contains_key(query));
        if !has_new && answers.leaked.is_empty() && !file.holds_token(&answers.lock) {
            return Ok(());
        }
        let _reservation = reservation.map_or_else(|| file.reserve(), Ok)?;
        let (mut lock, mut on_disk) = (answers.lock_of_used(), file.read()?);
        // An answer that is on disk stays sealed or plain as it is, since other targets may use it.
        lock.answers.retain(|query, _| {
            on_disk.unseal(query);
            !on_disk.answers.contains_key(query)
        });
        for query in &answers.leaked {
            on_disk.unseal(query);
            on_disk.answers.remove(query);
            lock.answers.remove(query);
        }
        lock.merge(on_disk);
        lock.note_combinations(targets);
        file.write(&lock)?;
        // The read set now has two versions of the file, which voids this run's receipt. Otherwise
        // the receipt would still match after a `git restore` of the lock.
        file.read().map(drop)
    }

    fn known_answers(&self) -> Result<Lock, RecipeError> {
        let mut lock = self.recipes.lock_file().read()?;
        if let Some(text) = self.earlier {
            lock.merge(Lock::parse(&TextFile::decode("the release's lock".to_owned(), text)?)?);
        }
        Ok(lock)
    }
}
