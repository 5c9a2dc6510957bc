//! A cache together with what a transfer needs of this run.

use std::sync::{Arc, OnceLock};

use rayon::{ThreadPool, ThreadPoolBuilder};

use super::error::CacheError;
use super::format::{Entry, PublicKey, Slot};
use super::remote::Remote;
use crate::model::{Cancelled, Reporter, Task};
use crate::runtime::{CancelToken, check_interrupted};
use crate::store::Store;

/// Each thread holds a pack in memory, so this bounds the memory of any number of transfers.
const PACKS_IN_FLIGHT: usize = 6;

/// The threads that move packs, started on first use.
pub type PackPool = Arc<OnceLock<Option<ThreadPool>>>;

#[derive(Clone)]
pub struct Client<'a> {
    pub remote: Remote,
    pub store: &'a Store,
    pub reporter: &'a dyn Reporter,
    pub trusted: Arc<[PublicKey]>,
    pub pool: PackPool,
}

impl Client<'_> {
    /// See [`Remote::for_writing`].
    pub fn for_writing(&self, cancel: CancelToken) -> Self {
        Self { remote: self.remote.for_writing(cancel), ..self.clone() }
    }

    /// A trusted entry. A failure is a warning and a miss. `step` is for the warning.
    pub fn entry(&self, slot: Slot, step: &str) -> Option<Arc<Entry>> {
        let entry = self.remote.entry(slot, &self.trusted);
        entry.inspect_err(|error| self.remote.warn(self.reporter, step, error)).ok().flatten()
    }

    pub fn trusts(&self, entry: &Entry, slot: Slot) -> bool {
        entry.check(slot, &self.trusted).is_ok()
    }

    /// An upload outlasts the cutoff at which `task` is cancelled. The task is still asked, for its heartbeat.
    pub fn check_cancelled(&self, task: &dyn Task) -> Result<(), Cancelled> {
        task.check_cancelled().or_else(|_| self.remote.cancel.check())
    }

    pub fn warn_of_failed_push(&self, name: &str, error: &CacheError) {
        if error.is_cancelled() && check_interrupted().is_ok() {
            let address = &self.remote.address;
            self.reporter.warn(&format!("the deadline cut off the push of `{name}` to {address}"));
        }
        self.remote.warn(self.reporter, name, error);
    }

    /// Runs the parallel iterators of `work` on the threads for packs.
    pub fn in_pool<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        let start = || ThreadPoolBuilder::new().num_threads(PACKS_IN_FLIGHT).build().ok();
        match self.pool.get_or_init(start) {
            Some(pool) => pool.install(work),
            None => work(),
        }
    }
}
