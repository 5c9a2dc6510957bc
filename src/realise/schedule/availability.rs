//! Where a job's output can come from: the store, a cache, the project, or only from running it.

use crate::model::{Action, Record, Source, Tree, TreeHash};
use crate::realise::context::Context;
use crate::realise::job::Job;
use crate::runtime::look_up_all;
use crate::source::git;
use crate::store::StoreError;

pub enum Availability {
    Store(Record),
    /// A cache has this record, or had it in an earlier run.
    Cache(Record),
    /// A local or bundled source, whose tree is known without copying its files.
    Project(TreeHash),
    Missing,
}

/// Which tree to use when the store and a cache have different trees for one key, as they can after
/// a build that is not reproducible.
#[derive(Clone, Copy, PartialEq)]
pub enum Prefer {
    Store,
    Cache,
}

impl Availability {
    /// Looks the jobs up, in parallel where that takes requests.
    pub fn of_all(
        context: &Context<'_>,
        jobs: &[Job],
        prefer: Prefer,
    ) -> Result<Vec<Self>, StoreError> {
        let keys = Vec::from_iter(jobs.iter().map(|job| job.key));
        let stored =
            Vec::from_iter(jobs.iter().zip(context.sources.store.records.get_many(&keys)?));
        let look_up =
            |(job, record): &(&Job, Option<Record>)| Self::of(context, job, record.clone(), prefer);
        look_up_all(&stored, look_up).into_iter().collect()
    }

    fn of(
        context: &Context<'_>,
        job: &Job,
        stored: Option<Record>,
        prefer: Prefer,
    ) -> Result<Self, StoreError> {
        if context.ignores_record(job) {
            return Ok(Self::Missing);
        }
        let is_current = |record: &Record| !predates_lfsconfig(context, job, record);
        let remote_record = context.sources.store.remote_records.get(job.key)?.filter(is_current);
        let local = match (stored.filter(is_current), remote_record, &job.action) {
            (Some(record), Some(remote_record), _) if remote_record.tree != record.tree => {
                Self::Cache(remote_record)
            }
            (Some(record), ..) => Self::Store(record),
            (
                None,
                _,
                Action::Source(Source::Local { tree, .. } | Source::Bundled { tree, .. }),
            ) => Self::Project(*tree),
            (None, remote_record, _) => remote_record.map_or(Self::Missing, Self::Cache),
        };
        if !context.is_cacheable(job.id) || local.tree().is_some() && prefer == Prefer::Store {
            return Ok(local);
        }
        let cached = context.caches.find(job.key, &context.graph[job.id].name);
        let cached = cached.filter(|it| Some(it.tree) != local.tree() && is_current(it));
        Ok(cached.map_or(local, Self::Cache))
    }

    pub fn record(&self) -> Option<&Record> {
        match self {
            Self::Store(record) | Self::Cache(record) => Some(record),
            Self::Project(_) | Self::Missing => None,
        }
    }

    pub fn size(&self) -> Option<u64> {
        self.record()?.cost.bytes
    }

    pub fn tree(&self) -> Option<TreeHash> {
        match self {
            Self::Store(record) | Self::Cache(record) => Some(record.tree),
            Self::Project(tree) => Some(*tree),
            Self::Missing => None,
        }
    }
}

/// Whether `record` is of a git source that may have an `.lfsconfig`, and was made before rdrv
/// honoured that file. A source with `paths` does not show whether its repository has one.
pub fn predates_lfsconfig(context: &Context<'_>, job: &Job, record: &Record) -> bool {
    let Action::Source(Source::Git { paths, .. }) = &job.action else { return false };
    let stored = || context.sources.store.trees.get(record.tree).ok();
    let tree = || stored().or_else(|| context.caches.manifest(record.tree));
    let has_config = |tree: Tree| tree.files().any(|(path, _)| path.name() == git::LFS_CONFIG);
    record.revision == 0 && (paths.is_some() || tree().is_some_and(has_config))
}
