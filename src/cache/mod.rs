//! Remote caches: signed records, manifests and packs on dumb storage. `docs/formats.md` gives the
//! format, and the rules that let pushes and `gc` run side by side.
//!
//! A cache is never needed, so what goes wrong with one is a warning, and the caller moves on.

mod backend;
mod compiles;
mod entry;
mod error;
mod gc;
mod keep;
mod pack;
mod push;
mod release;
mod remote;
mod saved;
mod signing;
mod substitute;
mod sweep;
mod upload;

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

pub use backend::{Address, Aws};
pub use error::CacheError;
pub use gc::Retention;
pub use keep::Keeping;
use rayon::{ThreadPool, ThreadPoolBuilder};
pub use release::{Release, ReleaseError};
pub use remote::Remote;
pub use signing::{PublicKey, SigningKey};

use self::entry::{Entry, Slot};
use self::error::Flaw;
use self::remote::Doubt;
use crate::model::{BlobHash, Key, Record, Reporter, Task, Tree, TreeHash};
use crate::store::{Store, StoreError};

const FORMAT: u32 = 1;

/// Each holds a pack in memory, so this bounds the memory of any number of transfers.
const PACKS_IN_FLIGHT: usize = 6;

/// The caches of one run, in the order in which they are asked.
pub struct Caches<'a> {
    remotes: Vec<Remote<'a>>,
    trusted: Vec<PublicKey>,
    signer: Option<SigningKey>,
    store: &'a Store,
    reporter: &'a dyn Reporter,
    transfers: OnceLock<Option<ThreadPool>>,
    failed_uploads: AtomicUsize,
}

impl<'a> Caches<'a> {
    pub fn new(
        remotes: Vec<Remote<'a>>,
        mut trusted: Vec<PublicKey>,
        signer: Option<SigningKey>,
        store: &'a Store,
        reporter: &'a dyn Reporter,
    ) -> Self {
        trusted.extend(signer.iter().map(SigningKey::public));
        Self {
            remotes,
            trusted,
            signer,
            store,
            reporter,
            transfers: OnceLock::new(),
            failed_uploads: AtomicUsize::new(0),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.remotes.is_empty()
    }

    pub fn is_pushing(&self) -> bool {
        self.remotes.iter().any(|remote| remote.is_writable)
    }

    /// Whether some answer may have been "no" only because a cache failed.
    pub fn has_had_outage(&self) -> bool {
        self.remotes.iter().any(Remote::has_failed)
    }

    pub fn failed_uploads(&self) -> usize {
        self.failed_uploads.load(Ordering::Relaxed)
    }

    /// The first trusted record for `key`. Each cache is asked once per run. `step` is for warnings.
    pub fn find(&self, key: Key, step: &str) -> Option<Record> {
        self.remotes
            .iter()
            .find_map(|remote| self.entry(remote, Slot::Output(key), step))
            .map(|entry| entry.record.clone())
    }

    /// Like `find`, but asks again where the answer was no: another machine may have pushed since.
    pub fn find_anew(&self, key: Key, step: &str) -> Option<Record> {
        self.remotes.iter().for_each(|remote| remote.forget_miss(Slot::Output(key)));
        self.find(key, step)
    }

    /// For when other machines have been at work.
    pub fn forget_answers(&self) {
        self.remotes.iter().for_each(Remote::forget_all);
    }

    /// The record that was last pushed under this name.
    pub fn latest(&self, track: &str, step: &str) -> Option<Record> {
        let entry = self
            .remotes
            .iter()
            .find_map(|remote| self.entry(remote, Slot::latest(track, step), step))?;
        Some(entry.record.clone())
    }

    /// What a tree holds, without its files.
    pub fn manifest(&self, tree: TreeHash) -> Option<Tree> {
        self.remotes.iter().find_map(|remote| substitute::manifest(remote, tree).ok())
    }

    /// Adds `tree` to the store from the first cache that can deliver it for `key`.
    pub fn substitute(
        &self,
        key: Key,
        tree: TreeHash,
        step: &str,
        task: &dyn Task,
    ) -> Result<Option<Record>, StoreError> {
        self.first_to_succeed(Slot::Output(key), tree, step, |remote, entry| {
            self.download(remote, tree, &entry.contents, task)?;
            Ok(entry.record.clone())
        })
    }

    /// How many bytes `substitute` would download, apart from the packs in `counted`, which it adds to.
    pub fn download_size(
        &self,
        key: Key,
        tree: TreeHash,
        step: &str,
        counted: &Mutex<HashSet<BlobHash>>,
    ) -> Result<Option<u64>, StoreError> {
        self.first_to_succeed(Slot::Output(key), tree, step, |remote, entry| {
            self.measure(remote, entry, counted)
        })
    }

    fn first_to_succeed<T>(
        &self,
        slot: Slot,
        tree: TreeHash,
        step: &str,
        attempt: impl Fn(&Remote<'_>, &Entry) -> Result<T, CacheError>,
    ) -> Result<Option<T>, StoreError> {
        for remote in &self.remotes {
            let Some(entry) =
                self.entry(remote, slot, step).filter(|entry| entry.record.tree == tree)
            else {
                continue;
            };
            if !entry.has_files() {
                remote.doubt(slot, Doubt::NoFiles);
                continue;
            }
            match attempt(remote, &entry) {
                Ok(result) => return Ok(Some(result)),
                Err(CacheError::Store(error)) => return Err(error),
                Err(error) => {
                    self.reporter.check_cancelled()?;
                    let is_damaged =
                        matches!(error, CacheError::Flaw(Flaw::Damaged(_) | Flaw::TooLarge(..)));
                    remote.doubt(slot, if is_damaged { Doubt::Damaged } else { Doubt::Incomplete });
                    remote.complain(self.reporter, step, &error);
                }
            }
        }
        Ok(None)
    }

    fn entry(&self, remote: &Remote<'_>, slot: Slot, step: &str) -> Option<Arc<Entry>> {
        remote
            .entry(slot, &self.trusted)
            .inspect_err(|error| remote.complain(self.reporter, step, error))
            .ok()
            .flatten()
    }

    /// Runs parallel iterators on the threads that are kept for packs.
    fn transferring<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        match self
            .transfers
            .get_or_init(|| ThreadPoolBuilder::new().num_threads(PACKS_IN_FLIGHT).build().ok())
        {
            Some(pool) => pool.install(work),
            None => work(),
        }
    }
}
