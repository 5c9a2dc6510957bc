//! Making one step, once, whatever other processes share the store.

use std::time::{Duration, Instant};

use super::budget::{Demand, Grant};
use super::build::Built;
use super::deadline::Limited;
use super::gauge::Gauge;
use super::watch::Cause;
use super::{Realiser, StepError, bytecode};
use crate::model::{
    Action, Activity, Cost, Document, Key, Outcome, Record, StepId, Task, Tree, TreeHash,
};
use crate::source::debian;
use crate::store::{StepLock, Store};
use crate::{gpu, image, inspect};

/// A step whose inputs are known.
#[derive(Clone)]
pub struct Job {
    pub id: StepId,
    pub action: Action<TreeHash>,
    pub document: Document,
    pub key: Key,
    /// The tree that a cache has offered, and that the keys of later steps already rest on.
    pub offered: Option<TreeHash>,
    pub demand: Demand,
    /// Whether this run has stopped it before, for its memory.
    pub is_retry: bool,
    /// Whether it is run again only to see if it comes out the same.
    pub is_rebuild: bool,
    /// How many of its phases to run, if it is to make no output.
    pub until: Option<usize>,
}

impl Job {
    pub fn new(id: StepId, action: Action<TreeHash>) -> Self {
        let (document, demand) = (action.document(), Demand::default());
        Self {
            id,
            action,
            key: document.key(),
            document,
            offered: None,
            demand,
            is_retry: false,
            is_rebuild: false,
            until: None,
        }
    }
}

pub enum Executed<'s> {
    Made {
        record: Record,
        /// Present while the record has yet to be written.
        lock: Option<StepLock<'s>>,
        outcome: Outcome,
    },
    /// A tree that was offered cannot be had after all.
    Withdrawn,
    Stopped {
        cause: Cause,
        is_saved: bool,
    },
}

impl<'a> Realiser<'a> {
    pub(super) fn execute(
        &self,
        job: &Job,
        grant: &Grant,
        gauge: &Gauge,
    ) -> Result<Executed<'a>, StepError> {
        let (store, name) = (self.sources.store, &self.graph[job.id].name);
        let lock = Some(self.lock(name, job.key)?);
        let may_reuse = !self.must_start_over(job);
        let is_expected = |record: &Record| {
            may_reuse
                && job.offered.is_none_or(|tree| tree == record.tree)
                && !self.is_outdated(job, record)
        };
        if let Some(record) = store.record(job.key)?.filter(is_expected) {
            return Ok(Executed::Made { record, lock: None, outcome: Outcome::Present });
        }
        // A build may have waited hours for its turn, and another machine may have done it.
        let is_worth_asking =
            may_reuse && matches!(grant, Grant::Build(_)) && self.is_cacheable(job.id);
        let pushed_meanwhile = || {
            is_worth_asking
                .then(|| self.caches.find_anew(job.key, name))
                .flatten()
                .map(|it| it.tree)
        };
        if let Some(record) = self.substitute(job, job.offered.or_else(pushed_meanwhile))? {
            return Ok(Executed::Made { record, lock, outcome: Outcome::Substituted });
        }
        if job.offered.is_some() {
            store.drop_note(job.key)?;
            return Ok(Executed::Withdrawn);
        }

        self.remember_attempt(job)?;
        let (tree, cost) = match self.make(job, grant, gauge)? {
            Built::Output(tree, cost) => (tree, cost),
            Built::Stopped { cause, is_saved } => return Ok(Executed::Stopped { cause, is_saved }),
        };
        let cost = Cost { bytes: Some(store.tree(tree)?.size()), ..cost };
        let outcome = if job.action.is_source() { Outcome::Fetched } else { Outcome::Built };
        // The cache keeps the tree that came first, so that is the one that others build on.
        let first = self.substitute(job, pushed_meanwhile().filter(|&first| first != tree))?;
        let record = first.unwrap_or_else(|| self.record(job, tree, cost));
        Ok(Executed::Made { record, lock, outcome })
    }

    pub(super) fn record(&self, job: &Job, tree: TreeHash, cost: Cost) -> Record {
        let (name, document) = (self.graph[job.id].name.clone(), job.document.clone());
        Record { name, key: job.key, tree, document, cost, revision: Record::REVISION }
    }

    /// A task that the deadline interrupts.
    pub(super) fn begin(&self, activity: Activity, name: &str) -> Limited<'a> {
        Limited(self.reporter.begin(activity, name), self.deadline)
    }

    fn substitute(&self, job: &Job, tree: Option<TreeHash>) -> Result<Option<Record>, StepError> {
        let (Some(tree), false) = (tree, self.caches.is_empty()) else { return Ok(None) };
        let name = &self.graph[job.id].name;
        let task = self.begin(Activity::Substitute, name);
        Ok(self.caches.substitute(job.key, tree, name, &task)?.inspect(|_| task.done()))
    }

    fn lock(&self, name: &str, key: Key) -> Result<StepLock<'a>, StepError> {
        let mut waiting = None;
        loop {
            if let Some(lock) = self.sources.store.try_lock_step(key)? {
                return Ok(lock);
            }
            let cause = || format!("for another rdrv to make {name}");
            waiting
                .get_or_insert_with(|| self.begin(Activity::Wait, &cause()))
                .check_cancelled()?;
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    pub(super) fn make(&self, job: &Job, grant: &Grant, gauge: &Gauge) -> Result<Built, StepError> {
        if let (Action::Derivation(derivation), Grant::Build(share)) = (&job.action, grant) {
            return self.build(job, derivation, share, gauge);
        }
        let activity = match job.action {
            Action::Source(_) => Activity::Fetch,
            Action::Check(_) => Activity::Check,
            _ => Activity::Assemble,
        };
        let (task, started) = (self.begin(activity, &self.graph[job.id].name), Instant::now());
        let tree = self.make_without_sandbox(&job.action, &task)?;
        task.done();
        let milliseconds = started.elapsed().as_millis() as u64;
        Ok(Built::Output(tree, Cost { milliseconds, ..Cost::default() }))
    }

    fn make_without_sandbox(
        &self,
        action: &Action<TreeHash>,
        task: &dyn Task,
    ) -> Result<TreeHash, StepError> {
        let store = self.sources.store;
        Ok(match action {
            Action::Derivation(_) => unreachable!("a derivation is always granted jobs"),
            Action::Source(source) => self.sources.fetch(source, task)?,
            Action::UnpackDebs { debs } => debian::unpack(store, *debs, task)?,
            Action::Stack { trees } => stack(store, trees)?,
            Action::Select { tree, selection } => {
                store.add_tree(&store.tree(*tree)?.select(selection)?)?
            }
            Action::ForArch { tree, arch, shared } => {
                store.add_tree(&gpu::for_arch(&store.tree(*tree)?, arch.as_ref(), *shared))?
            }
            Action::Layer { tree } => image::pack_layer(store, *tree, task)?,
            Action::Check(check) => inspect::check(store, check, task)??,
            Action::Image(image) => image::assemble(store, image)?,
        })
    }
}

pub(super) fn stack(store: &Store, trees: &[TreeHash]) -> Result<TreeHash, StepError> {
    if let [only] = trees {
        return Ok(*only);
    }
    let trees: Vec<_> = trees.iter().map(|&tree| store.tree(tree)).collect::<Result<_, _>>()?;
    let mut stacked = Tree::stack(&trees)?;
    trees.iter().for_each(|below| bytecode::drop_outdated(store, below, &mut stacked));
    Ok(store.add_tree(&stacked)?)
}
