//! Saving a stopped build's work, and going on from it.
//!
//! Saved work is a tree with the build's folders, its log so far, and the phase that it was in.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use super::build::Attempt;
use super::execute::Job;
use super::{Realiser, StepError};
use crate::model::{Activity, Cost, Mode, Record, Task};
use crate::store::StoreError;
use crate::store::fs::At;

const PROGRESS: &str = "progress.json";
const LOG: &str = "log";

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Progress {
    /// The number of phases that had finished.
    pub phase: usize,
    pub cost: Cost,
}

impl Realiser<'_> {
    pub(super) fn save(
        &self,
        job: &Job,
        Attempt { workshop, sandbox, .. }: &Attempt,
        progress: Progress,
    ) -> Result<Record, StoreError> {
        let (store, log) = (self.sources.store, self.sources.store.log_path(job.key));
        let staging = store.stage()?;
        let mut tree = staging.adopt_work(&workshop.writable(sandbox))?;
        let json = serde_json::to_vec(&progress).at("write in", store.root())?;
        tree.add_file(PROGRESS, staging.add_bytes(&json, Mode::FILE)?)?;
        let copy = staging.fresh_path();
        std::fs::copy(&log, &copy).at("copy", &log)?;
        tree.add_file(LOG, staging.adopt(copy, Mode::FILE)?)?;
        let saved = self.record(job, staging.commit(&tree)?, progress.cost);
        store.add_saved_work(&saved).map(|()| saved)
    }

    pub(super) fn push_saved_work(&self, job: &Job, saved: &Record) {
        match self.graph.private_work(job.id) {
            Some(origin) if self.caches.is_pushing() => self
                .reporter
                .warn(&format!("the work on `{}` stays in this store, since {origin}", saved.name)),
            Some(_) => {}
            None => self.caches.push_saved_work(saved, self.starts_afresh),
        }
    }

    /// What the saved work of a step has taken so far.
    pub(super) fn saved_costs(&self, job: &Job) -> Result<Vec<Cost>, StoreError> {
        if self.starts_afresh || !job.action.is_resumable() {
            return Ok(Vec::new());
        }
        let cached = self.caches.saved_work(job.key, &self.graph[job.id].name);
        Ok(self
            .sources
            .store
            .saved_work(job.key)?
            .iter()
            .chain(&cached)
            .map(|it| it.cost)
            .collect())
    }

    /// Restores the work that has got furthest, of the store's and the caches', and is sound.
    pub(super) fn resume(
        &self,
        job: &Job,
        prepare: impl Fn(Option<Progress>) -> Result<Attempt, StepError>,
    ) -> Result<Option<Attempt>, StepError> {
        let (store, name) = (self.sources.store, &self.graph[job.id].name);
        let cached = self.caches.saved_work(job.key, name);
        if self.starts_afresh && !job.is_retry {
            store.drop_saved_work(job.key)?;
        }
        let cached = cached.into_iter().filter(|_| !self.starts_afresh).map(|it| (it, true));
        let own = store.saved_work(job.key)?.map(|it| (it, false));
        // Twice, since a cache can replace a file that the first attempt finds damaged in the store.
        let cached = cached.flat_map(|it| [it.clone(), it]);
        let mut candidates: Vec<_> = own.into_iter().chain(cached).collect();
        candidates.sort_by_key(|(saved, _)| Reverse(saved.cost.milliseconds));
        for (saved, is_cached) in candidates {
            let task = self.begin(Activity::Restore, name);
            if is_cached && !self.caches.download_saved_work(&saved, name, &task)? {
                continue;
            }
            match self.restore(&saved, &prepare, &task) {
                Err(StepError::Store(
                    damage @ (StoreError::Damaged(_) | StoreError::MalformedWork),
                )) => {
                    self.reporter.warn(&format!("not using the saved work of `{name}`: {damage}"));
                    store.drop_saved_work(job.key)?;
                    store.evict(&damage)?;
                }
                restored => return restored.inspect(|_| task.done()).map(Some),
            }
        }
        Ok(None)
    }

    fn restore(
        &self,
        saved: &Record,
        prepare: impl Fn(Option<Progress>) -> Result<Attempt, StepError>,
        task: &dyn Task,
    ) -> Result<Attempt, StepError> {
        let store = self.sources.store;
        let tree = store.tree(saved.tree)?;
        let file = |name| tree.file(name).ok_or(StoreError::MalformedWork);
        let progress = serde_json::from_slice(&store.read_blob(&file(PROGRESS)?)?);
        let attempt = prepare(Some(progress.map_err(|_| StoreError::MalformedWork)?))?;
        store.restore_work(&tree, &attempt.workshop.writable(&attempt.sandbox), task)?;
        store.copy_out(&file(LOG)?, &store.log_path(saved.key))?;
        Ok(attempt)
    }
}
