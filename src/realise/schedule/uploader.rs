//! Pushing finished steps while the next ones build.

use std::collections::{HashSet, VecDeque};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use crate::model::{Key, Record, TreeHash};
use crate::realise::context::Context;
use crate::runtime::{Locked, check_interrupted};

/// The upload of a small step is mostly latency, so several run at once.
pub const UPLOADERS: usize = 4;

/// How often the uploads that an outage has held back are looked at.
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

pub struct Upload {
    pub record: Record,
    /// Without its files, only the record is pushed.
    pub is_in_store: bool,
    /// For a step that only rearranges files: the inputs that hold them.
    pub derived_from: Option<Vec<(Key, TreeHash)>>,
}

#[derive(Default)]
pub struct Uploader {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    queue: VecDeque<Upload>,
    /// What has been added, so that another pass over the graph adds nothing again.
    seen: HashSet<(String, Key, TreeHash, bool)>,
    running: HashSet<Key>,
    is_closed: bool,
}

impl Uploader {
    pub fn add(&self, upload: Upload) {
        let (mut state, Record { name, key, tree, .. }) = (self.state.locked(), &upload.record);
        if state.seen.insert((name.clone(), *key, *tree, upload.is_in_store)) {
            state.queue.push_back(upload);
            self.changed.notify_all();
        }
    }

    /// The workers end when they have emptied the queue.
    pub fn close(&self) {
        self.state.locked().is_closed = true;
        self.changed.notify_all();
    }

    pub fn work(&self, context: &Context<'_>) {
        while let Some(Upload { record, is_in_store, derived_from }) = self.next(context) {
            if check_interrupted().is_ok() {
                match is_in_store {
                    true => context.caches.push(&record, derived_from.as_deref()),
                    false => context.caches.push_record(&record),
                }
                context.caches.push_latest(context.track, &record);
            }
            self.state.locked().running.remove(&record.key);
            self.changed.notify_all();
        }
    }

    /// The first upload that is not behind another with its key, or behind one of its `derived_from`.
    fn next(&self, context: &Context<'_>) -> Option<Upload> {
        let mut state = self.state.locked();
        while !(state.is_closed && state.queue.is_empty()) {
            let mut ahead = state.running.clone();
            let position = state.queue.iter().position(|upload| {
                let is_behind =
                    upload.derived_from.iter().flatten().any(|(key, _)| ahead.contains(key));
                ahead.insert(upload.record.key) && !is_behind
            });
            if let Some(upload) = position.and_then(|position| state.queue.remove(position)) {
                state.running.insert(upload.record.key);
                return Some(upload);
            }
            let waited = self.changed.wait_timeout(state, RETRY_INTERVAL);
            let (guard, waited) = waited.unwrap_or_else(PoisonError::into_inner);
            drop(guard);
            // The next step may take hours, and the run may be killed before it ends.
            if waited.timed_out() && check_interrupted().is_ok() {
                context.caches.retry_pushes();
            }
            state = self.state.locked();
        }
        None
    }
}
