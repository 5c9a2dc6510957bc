//! The caches of one run. Reads take the first cache that can answer, and writes go to every writable one.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::client::{Client, PackPool};
use super::error::CacheError;
use super::format::{Entry, Flaw, PublicKey, SigningKey, Slot};
use super::push::{self, Backlog, Push};
use super::releases::Releases;
use super::remote::{Rejection, Remote};
use super::transfer;
use crate::model::{BlobHash, Key, Record, Reporter, Task, Tree, TreeHash};
use crate::runtime::{CancelToken, parallel_map};
use crate::store::{Store, StoreError};

pub struct Caches<'a> {
    /// In the order in which they are asked.
    clients: Vec<Client<'a>>,
    /// One for each client.
    backlogs: Vec<Backlog>,
    signer: Option<SigningKey>,
    store: &'a Store,
    reporter: &'a dyn Reporter,
    /// Saved work has a deadline to meet, so its packs do not queue behind those of finished steps.
    saved_work_pool: PackPool,
    failed_uploads: AtomicUsize,
}

impl<'a> Caches<'a> {
    pub fn new(
        remotes: Vec<Remote>,
        mut trusted: Vec<PublicKey>,
        signer: Option<SigningKey>,
        store: &'a Store,
        reporter: &'a dyn Reporter,
    ) -> Self {
        trusted.extend(signer.iter().map(SigningKey::public));
        let (trusted, pool) = (Arc::<[_]>::from(trusted), PackPool::default());
        let client = |remote| Client {
            remote,
            store,
            reporter,
            trusted: trusted.clone(),
            pool: pool.clone(),
        };
        Self {
            backlogs: remotes.iter().map(|_| Backlog::default()).collect(),
            clients: remotes.into_iter().map(client).collect(),
            signer,
            store,
            reporter,
            saved_work_pool: PackPool::default(),
            failed_uploads: AtomicUsize::new(0),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.clients.is_empty()
    }

    pub fn is_pushing(&self) -> bool {
        self.clients.iter().any(|client| client.remote.is_writable)
    }

    /// Whether a miss may have been due to a cache's failure.
    pub fn has_had_outage(&self) -> bool {
        self.clients.iter().any(|client| client.remote.has_failed())
    }

    pub fn failed_uploads(&self) -> usize {
        self.failed_uploads.load(Ordering::Relaxed)
    }

    /// The first trusted record for `key`. Each cache is asked once per run. `step` is for warnings.
    pub fn find(&self, key: Key, step: &str) -> Option<Record> {
        self.records(Slot::Output(key), step).next()
    }

    /// Like `find`, but asks again after a miss: another machine may have pushed since.
    pub fn find_anew(&self, key: Key, step: &str) -> Option<Record> {
        self.clients.iter().for_each(|client| client.remote.forget_miss(Slot::Output(key)));
        self.find(key, step)
    }

    /// Call after other machines have written to the caches.
    pub fn forget_answers(&self) {
        self.clients.iter().for_each(|client| client.remote.forget_all());
    }

    /// The record that was last pushed under this name.
    pub fn latest(&self, track: &str, step: &str) -> Option<Record> {
        self.records(Slot::latest(track, step), step).next()
    }

    /// Each cache's trusted record of saved work for `key`.
    pub fn saved_work(&self, key: Key, step: &str) -> Vec<Record> {
        self.records(Slot::Saved(key), step).collect()
    }

    /// A tree's listing, without the content of its files.
    pub fn manifest(&self, tree: TreeHash) -> Option<Tree> {
        self.clients.iter().find_map(|client| transfer::manifest(&client.remote, tree).ok())
    }

    /// Adds `tree` to the store from the first cache that can deliver it for `key`.
    pub fn substitute(
        &self,
        key: Key,
        tree: TreeHash,
        step: &str,
        task: &dyn Task,
    ) -> Result<Option<Record>, StoreError> {
        self.first_to_succeed(Slot::Output(key), tree, step, |client, entry| {
            transfer::download(client, tree, &entry.contents, task)?;
            Ok(entry.record.clone())
        })
    }

    /// The packs that `substitute` would download, with their sizes.
    pub fn missing_packs(
        &self,
        key: Key,
        tree: TreeHash,
        step: &str,
    ) -> Result<Option<Vec<(BlobHash, u64)>>, StoreError> {
        self.first_to_succeed(Slot::Output(key), tree, step, |client, entry| {
            transfer::missing_packs(client, entry)
        })
    }

    /// Returns whether the files of `saved` could be added to the store.
    pub fn download_saved_work(
        &self,
        saved: &Record,
        step: &str,
        task: &dyn Task,
    ) -> Result<bool, StoreError> {
        let download = |client: &Client<'_>, entry: &Entry| {
            transfer::download(client, saved.tree, &entry.contents, task)
        };
        Ok(self.first_to_succeed(Slot::Saved(saved.key), saved.tree, step, download)?.is_some())
    }

    fn records(&self, slot: Slot, step: &str) -> impl Iterator<Item = Record> {
        self.clients.iter().filter_map(move |client| Some(client.entry(slot, step)?.record.clone()))
    }

    fn first_to_succeed<T>(
        &self,
        slot: Slot,
        tree: TreeHash,
        step: &str,
        attempt: impl Fn(&Client<'_>, &Entry) -> Result<T, CacheError>,
    ) -> Result<Option<T>, StoreError> {
        for client @ Client { remote, .. } in &self.clients {
            let Some(entry) = client.entry(slot, step).filter(|it| it.record.tree == tree) else {
                continue;
            };
            if !entry.has_files() {
                remote.reject(slot, Rejection::NoFiles);
                continue;
            }
            let mut result = attempt(client, &entry);
            // Waiting a few seconds costs less than building the step.
            if result.as_ref().is_err_and(CacheError::is_outage)
                && let Some(pause) = remote.health().short_pause()
            {
                CancelToken::Work.sleep(pause)?;
                result = attempt(client, &entry);
            }
            let error = match result {
                Ok(result) => return Ok(Some(result)),
                Err(CacheError::Store(error)) => return Err(error),
                Err(error) => error,
            };
            let rejection = match error {
                CacheError::Flaw(Flaw::Damaged(_) | Flaw::TooLarge(..)) => Rejection::Damaged,
                _ if error.is_outage() => Rejection::Unreachable,
                _ => Rejection::Incomplete,
            };
            remote.reject(slot, rejection);
            remote.warn(self.reporter, step, &error);
        }
        Ok(None)
    }

    /// `derived_from` names the steps whose outputs hold all the files of this one, if there are such.
    /// The entry then points at their packs. Call `finish_pushes` after the last push.
    pub fn push(&self, record: &Record, derived_from: Option<&[(Key, TreeHash)]>) {
        self.enqueue(Push::Output {
            record: record.clone(),
            derived_from: derived_from.map(<[_]>::to_vec),
        });
    }

    /// For a step that this run relies on without having its files: readers need its record to
    /// find the keys of its dependents.
    pub fn push_record(&self, record: &Record) {
        self.enqueue(Push::Record(record.clone()));
    }

    /// Notes a record as the last one of its name, for `why` on other machines.
    pub fn push_latest(&self, track: &str, record: &Record) {
        self.enqueue(Push::Latest { track: track.to_owned(), record: record.clone() });
    }

    /// Sends what could not be pushed while a cache was down, if its pause has ended.
    pub fn retry_pushes(&self) {
        for (client, backlog, signer) in self.writable() {
            self.failed_uploads.fetch_add(backlog.flush(client, signer), Ordering::Relaxed);
        }
    }

    /// Tries once more to send what could not be pushed while a cache was down.
    pub fn finish_pushes(&self) {
        for (client, backlog, signer) in self.writable() {
            self.failed_uploads.fetch_add(backlog.finish(client, signer), Ordering::Relaxed);
        }
    }

    /// Pushes `record` even where the cache has another tree for its key.
    pub fn replace(&self, record: &Record) {
        self.write_to_all(&record.name, |client, signer| {
            push::output::replace(&client.for_writing(CancelToken::Upload), signer, record)
        });
    }

    /// Leaves work alone that another machine has taken further, unless told to `replace` it.
    pub fn push_saved_work(&self, saved: &Record, replace: bool) {
        // In parallel, since a cache that is down is tried until the deadline.
        parallel_map(&Vec::from_iter(self.writable()), |&(client, _, signer)| {
            let client = Client { pool: self.saved_work_pool.clone(), ..client.clone() };
            self.note_failure(
                &client,
                &saved.name,
                push::saved::push(&client, signer, saved, replace),
            );
        });
    }

    /// For a build that is about to be resumed: tries once, and a failure does not fail the run.
    pub fn try_pushing_saved_work(&self, saved: &Record) {
        for (client, _, signer) in self.writable() {
            let _ = push::saved::push_once(client, signer, saved, false);
        }
    }

    /// `may_replace` compares the new record for any arch with the one that a cache has.
    /// False if a push has been cut short.
    pub fn push_compiles(
        &self,
        name: &str,
        keys: [Key; 2],
        next: push::compiles::Next<'_>,
        may_replace: &dyn Fn(&Record, &Record) -> bool,
    ) -> bool {
        let is_whole = std::cell::Cell::new(true);
        self.write_to_all(name, |client, signer| {
            let client = client.for_writing(CancelToken::SavedWork);
            match push::compiles::push(&client, signer, name, keys, next, may_replace) {
                // The next run only has more to compile, which must not fail this one.
                Err(error) if error.is_cancelled() || error.is_outage() => {
                    client.warn_of_failed_push(name, &error)
                }
                result => return result,
            }
            is_whole.set(false);
            Ok(())
        });
        is_whole.get()
    }

    /// Tells the other jobs of a run not to try a step again.
    pub fn mark_failed(&self, run: &str, step: &str) {
        self.push_latest(&failure_track(run), &push::release::record_of(step, TreeHash::of(b"")));
        self.finish_pushes();
    }

    pub fn has_failed(&self, run: &str, step: &str) -> bool {
        self.latest(&failure_track(run), step).is_some()
    }

    pub fn releases(&self) -> Releases<'_, 'a> {
        Releases {
            readable: &self.clients,
            writable: self.writable().map(|(client, _, signer)| (client, signer)).collect(),
            store: self.store,
            reporter: self.reporter,
        }
    }

    fn writable(&self) -> impl Iterator<Item = (&Client<'a>, &Backlog, &SigningKey)> {
        let writable =
            self.clients.iter().zip(&self.backlogs).filter(|(it, _)| it.remote.is_writable);
        writable.filter_map(|(client, backlog)| Some((client, backlog, self.signer.as_ref()?)))
    }

    fn enqueue(&self, push: Push) {
        for (client, backlog, signer) in self.writable() {
            self.failed_uploads
                .fetch_add(backlog.push(client, signer, push.clone()), Ordering::Relaxed);
        }
    }

    fn write_to_all(
        &self,
        name: &str,
        write: impl Fn(&Client<'a>, &SigningKey) -> Result<(), CacheError>,
    ) {
        for (client, _, signer) in self.writable() {
            self.note_failure(client, name, write(client, signer));
        }
    }

    fn note_failure(&self, client: &Client<'_>, name: &str, written: Result<(), CacheError>) {
        if let Err(error) = written {
            self.failed_uploads.fetch_add(1, Ordering::Relaxed);
            client.warn_of_failed_push(name, &error);
        }
    }
}

/// No real track has such a name.
fn failure_track(run: &str) -> String {
    format!("failed in {run}")
}
