//! Saving a stopped build's work, and resuming from it.
//!
//! Saved work is a tree with the build's folders, its log so far, and the phase that it was in.

use std::cmp::Reverse;

use crate::model::{Activity, Cost, Entry, Mode, Record, Task, Tree, TreePath};
use crate::realise::build::{Attempt, Progress, Resumed};
use crate::realise::context::Context;
use crate::realise::error::StepError;
use crate::realise::job::Job;
use crate::sandbox::ChangedFile;
use crate::store::StoreError;
use crate::store::fs::At;

const PROGRESS: &str = "progress.json";
const CHANGES: &str = "changes.json";
const LOG: &str = "log";

pub struct Saved {
    pub record: Record,
    /// Whether the build has written nothing since it was resumed.
    pub is_unchanged: bool,
}

/// The saved work of one job, in the store and in the caches.
pub struct SavedWork<'a> {
    context: &'a Context<'a>,
    job: &'a Job,
}

impl<'a> SavedWork<'a> {
    pub fn of(context: &'a Context<'a>, job: &'a Job) -> Self {
        Self { context, job }
    }

    pub fn save(
        &self,
        attempt @ Attempt { build_dir, sandbox, resumed }: &Attempt,
        progress: Progress,
        changes: Vec<ChangedFile>,
    ) -> Result<Saved, StoreError> {
        let Self { context, job } = *self;
        let (store, log) = (context.sources.store, context.sources.store.log_path(job.key));
        let staging = store.stage()?;
        let mut tree = crate::store::saved_dirs::save(&staging, &build_dir.writable(sandbox))?;
        let is_unchanged = match resumed {
            Some(Resumed { progress: before, tree: earlier }) if before.phase == progress.phase => {
                folders(&store.trees.get(*earlier)?).eq(folders(&tree))
            }
            _ => false,
        };
        let json = serde_json::to_vec(&progress).at("write in", store.root())?;
        tree.add_file(PROGRESS, staging.add_bytes(&json, Mode::FILE)?)?;
        if let changes @ [_, ..] = &self.all_changes(attempt, changes)?[..] {
            let json = serde_json::to_vec(changes).at("write in", store.root())?;
            tree.add_file(CHANGES, staging.add_bytes(&json, Mode::FILE)?)?;
        }
        let copy = staging.fresh_path();
        std::fs::copy(&log, &copy).at("copy", &log)?;
        tree.add_file(LOG, staging.adopt(copy, Mode::FILE)?)?;
        let saved = context.record(job, staging.commit(&tree)?, progress.cost);
        store.saved_work.add(&saved).map(|()| Saved { record: saved, is_unchanged })
    }

    /// The owners and capabilities that the attempts before this one have set, and then its `own`.
    pub fn all_changes(
        &self,
        attempt: &Attempt,
        own: Vec<ChangedFile>,
    ) -> Result<Vec<ChangedFile>, StoreError> {
        let store = self.context.sources.store;
        let saved = attempt.resumed.map(|it| store.trees.get(it.tree)).transpose()?;
        let earlier: Vec<_> = match saved.and_then(|it| it.file(CHANGES)) {
            Some(blob) => serde_json::from_slice(&store.blobs.read(&blob)?)
                .map_err(|_| StoreError::MalformedWork)?,
            None => Vec::new(),
        };
        Ok(earlier.into_iter().chain(own).collect())
    }

    pub fn push(&self, saved: &Record) {
        let Self { context, job } = *self;
        match context.graph.private_work(job.id) {
            Some(origin) if context.caches.is_pushing() => context
                .reporter
                .warn(&format!("the work on `{}` stays in this store, since {origin}", saved.name)),
            Some(_) => {}
            None => context.caches.push_saved_work(saved, context.is_fresh),
        }
    }

    /// For work that this run means to resume, though the deadline may come first.
    pub fn try_pushing(&self, saved: &Record) {
        if self.context.graph.private_work(self.job.id).is_none() {
            self.context.caches.try_pushing_saved_work(saved);
        }
    }

    /// The cost so far of each saved attempt.
    pub fn costs(&self) -> Result<Vec<Cost>, StoreError> {
        let Self { context, job } = *self;
        if context.is_fresh || !job.action.is_resumable() {
            return Ok(Vec::new());
        }
        let cached = context.caches.saved_work(job.key, &context.graph[job.id].name);
        Ok(context
            .sources
            .store
            .saved_work
            .get(job.key)?
            .iter()
            .chain(&cached)
            .map(|it| it.cost)
            .collect())
    }

    /// Restores the undamaged work that has got furthest, from the store or from a cache.
    pub fn resume(
        &self,
        prepare: impl Fn(Option<Resumed>) -> Result<Attempt, StepError>,
    ) -> Result<Option<Attempt>, StepError> {
        let Self { context, job } = *self;
        let (store, name) = (context.sources.store, &context.graph[job.id].name);
        let cached = context.caches.saved_work(job.key, name);
        if context.is_fresh && !job.is_retry {
            store.saved_work.remove(job.key)?;
        }
        let cached = cached.into_iter().filter(|_| !context.is_fresh).map(|it| (it, true));
        let own = store.saved_work.get(job.key)?.map(|it| (it, false));
        // Each is tried twice, since a cache can replace a file that the first attempt finds damaged in the store.
        let cached = cached.flat_map(|it| [it.clone(), it]);
        let mut candidates: Vec<_> = own.into_iter().chain(cached).collect();
        candidates.sort_by_key(|(saved, _)| Reverse(saved.cost.milliseconds));
        for (saved, is_cached) in candidates {
            let task = context.reporter.begin(Activity::Restore, name);
            if is_cached && !context.caches.download_saved_work(&saved, name, &*task)? {
                continue;
            }
            match self.restore(&saved, &prepare, &*task) {
                Err(StepError::Store(
                    damage @ (StoreError::Damaged(_) | StoreError::MalformedWork),
                )) => {
                    context
                        .reporter
                        .warn(&format!("not using the saved work of `{name}`: {damage}"));
                    store.saved_work.remove(job.key)?;
                    store.blobs.evict(&damage)?;
                }
                restored => return restored.inspect(|_| task.done()).map(Some),
            }
        }
        Ok(None)
    }

    fn restore(
        &self,
        saved: &Record,
        prepare: impl Fn(Option<Resumed>) -> Result<Attempt, StepError>,
        task: &dyn Task,
    ) -> Result<Attempt, StepError> {
        let store = self.context.sources.store;
        let tree = store.trees.get(saved.tree)?;
        let file = |name| tree.file(name).ok_or(StoreError::MalformedWork);
        let progress = serde_json::from_slice(&store.blobs.read(&file(PROGRESS)?)?);
        let attempt = prepare(Some(Resumed {
            progress: progress.map_err(|_| StoreError::MalformedWork)?,
            tree: saved.tree,
        }))?;
        crate::store::saved_dirs::restore(
            &store.blobs,
            &tree,
            &attempt.build_dir.writable(&attempt.sandbox),
            task,
        )?;
        store.blobs.copy_out(&file(LOG)?, &store.log_path(saved.key))?;
        Ok(attempt)
    }
}

fn folders(work: &Tree) -> impl Iterator<Item = (&TreePath, &Entry)> {
    work.iter().filter(|(path, _)| path.names().next() == Some(b"folders"))
}
