//! Where each step's tree can come from: the store, a cache, or only from making it.

use std::collections::{BTreeMap, BTreeSet};

use super::Realiser;
use super::execute::Job;
use crate::model::{Action, Activity, Key, PrivateOrigin, Record, Source, StepId, Tree, TreeHash};
use crate::runtime::look_up_all;
use crate::source::git;
use crate::store::StoreError;

pub enum Supply {
    Store(Record),
    /// A cache has this record, or had it in an earlier run.
    Cache(Record),
    /// A local or bundled source: its tree is known without copying it.
    Project(TreeHash),
    None,
}

/// Whose tree a key stands for where store and cache disagree, as they can after a build that is
/// not reproducible.
#[derive(Clone, Copy, PartialEq)]
pub enum Precedence {
    Store,
    Cache,
}

/// For each step whose inputs' trees are known, its key and its supply.
pub type Survey = BTreeMap<StepId, (Key, Supply)>;

impl Supply {
    pub fn size(&self) -> Option<u64> {
        match self {
            Self::Store(record) | Self::Cache(record) => record.cost.bytes,
            Self::Project(_) | Self::None => None,
        }
    }

    pub fn tree(&self) -> Option<TreeHash> {
        match self {
            Self::Store(record) | Self::Cache(record) => Some(record.tree),
            Self::Project(tree) => Some(*tree),
            Self::None => None,
        }
    }
}

impl Realiser<'_> {
    /// Local sources are at hand wherever the recipes are.
    pub(super) fn is_cacheable(&self, id: StepId) -> bool {
        self.graph.private_output(id).is_none() && !self.is_local(id)
    }

    /// Why a run that pushes leaves out a step that it would otherwise push.
    pub fn held_back(&self, id: StepId) -> Option<PrivateOrigin<'_>> {
        self.graph.private_output(id).filter(|_| self.caches.is_pushing() && !self.is_local(id))
    }

    fn is_local(&self, id: StepId) -> bool {
        matches!(self.graph[id].action, Action::Source(Source::Local { .. }))
    }

    /// The record of an edited source's build may hold leftovers of the builds before it.
    pub(super) fn must_start_over(&self, job: &Job) -> bool {
        self.starts_afresh && job.action.is_incremental()
    }

    /// Copies in the local sources that a step may have to read, before hours pass and they are edited.
    pub(super) fn copy_local_sources(&self, steps: &[StepId], survey: &Survey) {
        let is_unmade = |id: &&StepId| survey.get(id).is_none_or(|(_, it)| it.tree().is_none());
        let read = steps.iter().filter(is_unmade).flat_map(|&id| self.graph.materials(id));
        for id in BTreeSet::from_iter(read) {
            if let Action::Source(source @ Source::Local { .. }) = &self.graph[id].action
                && matches!(survey.get(&id), Some((_, Supply::Project(_))))
            {
                // The source's own step reports a failure.
                let _ = self
                    .sources
                    .fetch(source, &self.begin(Activity::Assemble, &self.graph[id].name));
            }
        }
    }

    /// Looks the jobs up, all at once where that takes requests.
    pub(super) fn supplies(
        &self,
        jobs: &[Job],
        precedence: Precedence,
    ) -> Result<Vec<Supply>, StoreError> {
        let steps = Vec::from_iter(jobs.iter().map(|job| (job.key, &job.document)));
        let stored = Vec::from_iter(jobs.iter().zip(self.sources.store.records(&steps)?));
        let supply =
            |(job, record): &(&Job, Option<Record>)| self.supply(job, record.clone(), precedence);
        self.for_each(&stored, supply).into_iter().collect()
    }

    /// On threads only where the work makes requests: starting them costs more than reading the store.
    pub fn for_each<T: Sync, U: Send>(&self, items: &[T], work: impl Fn(&T) -> U + Sync) -> Vec<U> {
        if self.caches.is_empty() {
            items.iter().map(work).collect()
        } else {
            look_up_all(items, work)
        }
    }

    fn supply(
        &self,
        job: &Job,
        stored: Option<Record>,
        precedence: Precedence,
    ) -> Result<Supply, StoreError> {
        if self.must_start_over(job) {
            return Ok(Supply::None);
        }
        let is_current = |record: &Record| !self.is_outdated(job, record);
        let note = self.sources.store.note(job.key)?.filter(is_current);
        let own = match (stored.filter(is_current), note, &job.action) {
            (Some(record), Some(note), _) if note.tree != record.tree => Supply::Cache(note),
            (Some(record), ..) => Supply::Store(record),
            (
                None,
                _,
                Action::Source(Source::Local { tree, .. } | Source::Bundled { tree, .. }),
            ) => Supply::Project(*tree),
            (None, note, _) => note.map_or(Supply::None, Supply::Cache),
        };
        let is_worth_asking =
            self.is_cacheable(job.id) && (own.tree().is_none() || precedence == Precedence::Cache);
        let cached =
            is_worth_asking.then(|| self.caches.find(job.key, &self.graph[job.id].name)).flatten();
        let cached = cached.filter(|record| Some(record.tree) != own.tree() && is_current(record));
        Ok(cached.map_or(own, Supply::Cache))
    }

    /// Whether it is of a git source, and was made without regard to an `.lfsconfig` that it may have.
    pub(super) fn is_outdated(&self, job: &Job, record: &Record) -> bool {
        let Action::Source(Source::Git { paths, .. }) = &job.action else { return false };
        let tree = || {
            self.sources.store.tree(record.tree).ok().or_else(|| self.caches.manifest(record.tree))
        };
        let has_config = |tree: Tree| tree.files().any(|(path, _)| path.name() == git::LFS_CONFIG);
        record.revision == 0 && (paths.is_some() || tree().is_some_and(has_config))
    }

    /// Walks the records as far as they go, which downloads no output. The store's trees give way
    /// to a cache's if something has to be built, and that leaves no more to build.
    pub(super) fn survey(&self, steps: &[StepId]) -> Result<(Precedence, Survey), StoreError> {
        let builds_left = |survey: &Survey| {
            let is_unmade =
                |id: &&StepId| survey.get(id).is_none_or(|(_, supply)| supply.tree().is_none());
            steps
                .iter()
                .filter(is_unmade)
                .filter(|&&id| matches!(self.graph[id].action, Action::Derivation(_)))
                .count()
        };
        let ours = self.survey_with(steps, Precedence::Store)?;
        if !self.caches.is_empty() && builds_left(&ours) > 0 {
            let theirs = self.survey_with(steps, Precedence::Cache)?;
            if builds_left(&theirs) <= builds_left(&ours) {
                return Ok((Precedence::Cache, theirs));
            }
        }
        Ok((Precedence::Store, ours))
    }

    /// In waves, so that the time that requests take grows with the graph's depth and not its size.
    fn survey_with(&self, steps: &[StepId], precedence: Precedence) -> Result<Survey, StoreError> {
        let mut depths: BTreeMap<StepId, usize> = BTreeMap::new();
        let mut waves: BTreeMap<usize, Vec<StepId>> = BTreeMap::new();
        for &id in steps {
            let depth =
                self.graph.inputs(id).iter().map(|input| depths[input] + 1).max().unwrap_or(0);
            depths.insert(id, depth);
            waves.entry(depth).or_default().push(id);
        }
        let mut survey = Survey::new();
        for wave in waves.into_values() {
            let job = |id: StepId| {
                Some(Job::new(
                    id,
                    self.graph[id].action.try_map(|input| survey.get(input)?.1.tree())?,
                ))
            };
            let jobs: Vec<_> = wave.into_iter().filter_map(job).collect();
            let supplies = self.supplies(&jobs, precedence)?;
            survey
                .extend(jobs.iter().zip(supplies).map(|(job, supply)| (job.id, (job.key, supply))));
        }
        Ok(survey)
    }
}
