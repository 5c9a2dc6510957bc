//! Turning targets into a graph: evaluating them, answering what they ask, and evaluating again.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use super::answers::{Blocked, Keeping, Need};
use super::ask::unanswered;
use super::draft::{DraftId, Kind};
use super::error::{Mistake, RecipeError};
use super::lock::Lock;
use super::query::{Answer, Query};
use super::text::TextFile;
use super::{Recipes, Target};
use crate::model::{Action, Graph, Privacy, Source, Step, StepId, redact};
use crate::source::Sources;
use crate::source::local::Reading;

pub struct Evaluated {
    pub graph: Graph,
    pub targets: Vec<(Target, StepId)>,
    /// What each `choose` gave.
    pub choices: BTreeMap<String, serde_json::Value>,
}

pub struct Pinner<'a> {
    pub recipes: &'a Recipes<'a>,
    pub sources: &'a Sources<'a>,
    /// Whether a missing answer is an error, instead of a question to ask.
    pub is_locked: bool,
    pub reading: Reading,
    /// The lock of an earlier release. Its answers come before the project's own.
    pub earlier: Option<&'a [u8]>,
}

/// How far one evaluation of some targets has got.
pub(super) struct Round {
    /// For each target, its draft or else the questions that hold it up.
    pub targets: Vec<Result<Result<DraftId, Vec<Need>>, Mistake>>,
    pins: HashMap<DraftId, Result<Option<Source>, Blocked>>,
}

impl Pinner<'_> {
    pub fn evaluate(&self, targets: Vec<Target>) -> Result<Evaluated, RecipeError> {
        let answers = &self.recipes.context.answers;
        answers.borrow_mut().lock = self.known_answers()?;
        let has_gathered = self.may_lack_marks();
        if has_gathered {
            self.gather_marks()?;
        }
        let mut reserved = None;
        let mut graph = self.settle(&targets, &mut reserved);
        if !has_gathered && self.may_lack_marks() {
            self.gather_marks()?;
            graph = self.settle(&targets, &mut reserved);
        }
        // What was answered before a failure is kept.
        let answers = answers.borrow();
        let is_new = |query: &Query| !answers.lock.answers.contains_key(query);
        let has_leak = || !answers.leaked.is_empty() || self.lock_holds_token();
        if !self.is_locked && (answers.used.keys().any(is_new) || has_leak()) {
            let _reserved = reserved.map_or_else(|| Lock::reserve(self.lock_path()), Ok)?;
            let (mut lock, mut on_disk) = (answers.lock_of_used(), self.read_lock()?);
            // A known answer keeps its form, since other targets may use it too.
            lock.answers.retain(|query, _| {
                on_disk.unseal(query);
                !on_disk.answers.contains_key(query)
            });
            lock.merge(on_disk);
            lock.answers.retain(|query, _| !answers.leaked.contains(query));
            lock.note_combinations(&targets);
            lock.write(self.lock_path())?;
            // Seen twice over, it voids this run's receipt, which would outlive a `git restore`.
            self.read_lock()?;
        }
        let (graph, roots) = graph?;
        let choice = |query: &Query| match (
            query,
            answers.lock.answers.get(query).or(answers.fresh.get(query))?,
        ) {
            (Query::Choice { name, .. }, Answer::Fact(value)) => {
                Some((name.clone(), value.clone()))
            }
            _ => None,
        };
        let choices = answers.used.keys().filter_map(choice).collect();
        Ok(Evaluated { graph, targets: targets.into_iter().zip(roots).collect(), choices })
    }

    /// The part of the lock that the evaluated targets rest on.
    pub fn used_lock(&self, with_private: bool) -> String {
        let (answers, private) = (self.recipes.context.answers.borrow(), self.private_askers());
        let mut lock = answers.lock_of_used();
        lock.answers.retain(|query, _| with_private || answers.used[query].is_disjoint(&private));
        lock.to_text()
    }

    /// An earlier rdrv locked an address with its query as written.
    pub(super) fn lock_holds_token(&self) -> bool {
        let has_query = |query: &Query| query.address().is_some_and(|it| it.contains('?'));
        let holds_token = |line: &str| line.starts_with("url = ") && redact(line) != line;
        self.recipes.context.answers.borrow().lock.answers.keys().any(has_query)
            && std::fs::read_to_string(self.lock_path()).is_ok_and(|it| it.lines().any(holds_token))
    }

    fn settle(
        &self,
        targets: &[Target],
        reserved: &mut Option<std::fs::File>,
    ) -> Result<(Graph, Vec<StepId>), RecipeError> {
        let answers = &self.recipes.context.answers;
        loop {
            let round = self.round(targets);
            let (mut roots, mut needs) = (Vec::new(), Vec::new());
            for outcome in &round.targets {
                match outcome.as_ref().map_err(Mistake::clone)? {
                    Ok(root) => roots.push(*root),
                    Err(open) => needs.extend_from_slice(open),
                }
            }
            self.recipes.settings().check(self.recipes.reporter)?;
            match needs.iter().find(|need| need.keeping != Keeping::Never) {
                _ if needs.is_empty() => return self.graph(&roots, round),
                Some(need) if self.is_locked => return Err(self.not_locked(need).into()),
                // Another run may have answered it meanwhile.
                Some(_) if reserved.is_none() => {
                    *reserved = Some(Lock::reserve(self.lock_path())?);
                    answers.borrow_mut().lock = self.known_answers()?;
                }
                _ => self.ask(&needs).inspect_err(|_| drop(self.round(targets)))?,
            }
        }
    }

    /// Evaluates the targets with what is known, and notes which answers they used.
    pub(super) fn round(&self, targets: &[Target]) -> Round {
        let context = &self.recipes.context;
        context.answers.borrow_mut().used.clear();
        let drafted = self.recipes.draft(targets);
        let (drafts, mut answers) = (context.drafts.borrow(), context.answers.borrow_mut());
        let mut pins = HashMap::new();
        let mut complete = |drafted: Result<DraftId, Blocked>| {
            let steps = drafts.steps_of(drafted.iter().copied());
            // A local source is read when nothing else is open, so that it is as fresh as can be.
            let remote =
                steps.into_iter().filter(|&id| !matches!(drafts[id].kind, Kind::Local { .. }));
            let obstacles = remote.filter_map(|id| {
                pins.entry(id).or_insert_with(|| answers.pin(&drafts, id)).as_ref().err().cloned()
            });
            let mut needs = Vec::new();
            for obstacle in obstacles.chain(drafted.clone().err()) {
                match obstacle {
                    Blocked::Needs(need) => needs.push(*need),
                    Blocked::Wrong(mistake) => return Err(mistake),
                }
            }
            Ok(drafted.ok().filter(|_| needs.is_empty()).ok_or(needs))
        };
        Round { targets: drafted.into_iter().map(&mut complete).collect(), pins }
    }

    fn graph(
        &self,
        roots: &[DraftId],
        mut round: Round,
    ) -> Result<(Graph, Vec<StepId>), RecipeError> {
        let context = &self.recipes.context;
        let (drafts, mut answers) = (context.drafts.borrow(), context.answers.borrow_mut());
        let mut graph = Graph::default();
        let mut steps: HashMap<DraftId, StepId> = HashMap::new();
        let mut uses_of_name: HashMap<String, usize> = HashMap::new();
        for id in drafts.steps_of(roots.iter().copied()) {
            let draft = &drafts[id];
            let action = match &draft.kind {
                Kind::Made(action) => action.map(|input| steps[input]),
                _ => {
                    let source =
                        match round.pins.remove(&id).unwrap_or_else(|| answers.pin(&drafts, id)) {
                            Err(Blocked::Needs(need)) => {
                                self.scan(draft).map_err(|error| unanswered(&need, error))?
                            }
                            pinned => pinned.ok().flatten(),
                        };
                    Action::Source(source.expect("the round has pinned all but the local sources"))
                }
            };
            let uses = uses_of_name.entry(draft.name()).and_modify(|uses| *uses += 1).or_insert(1);
            let name = if *uses == 1 { draft.name() } else { format!("{}~{uses}", draft.name()) };
            let source = if let Action::Source(source) = &action { Some(source) } else { None };
            let secret = context.marks.borrow().secret_of(&context.project, draft, source);
            let privacy = Privacy { secret, ..draft.privacy.clone() };
            steps.insert(id, graph.add(Step { name, stem: draft.stem.clone(), action, privacy }));
        }
        context.edited.iter().try_for_each(|source| source.check_used(&graph))?;
        Ok((graph, roots.iter().map(|root| steps[root]).collect()))
    }

    pub(super) fn lock_path(&self) -> &Path {
        &self.recipes.settings().track.lock
    }

    pub(super) fn read_lock(&self) -> Result<Lock, RecipeError> {
        self.recipes.early_lock.take();
        self.recipes.project().read_lock(self.lock_path())
    }

    fn known_answers(&self) -> Result<Lock, RecipeError> {
        let early = self.recipes.early_lock.take().and_then(|reader| reader.join().ok());
        let mut lock = early.unwrap_or_else(|| self.read_lock())?;
        if let Some(text) = self.earlier {
            lock.merge(Lock::parse(&TextFile::decode("the release's lock".to_owned(), text)?)?);
        }
        Ok(lock)
    }

    fn not_locked(&self, need: &Need) -> Mistake {
        let lock = self.recipes.project().shown(self.lock_path());
        let message =
            format!("`{lock}` has no answer for `{}`, and `--locked` forbids asking", need.name);
        Mistake::new(message, "run once without `--locked`, and keep the lock")
            .at(need.location.clone())
    }
}
