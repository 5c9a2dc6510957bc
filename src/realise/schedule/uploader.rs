//! Pushing finished steps while the next ones build.

use std::collections::{HashSet, VecDeque};
use std::sync::{Condvar, Mutex, PoisonError};

use crate::model::{Key, Record, TreeHash};
use crate::realise::context::Context;
use crate::runtime::{Locked, check_interrupted};

/// The upload of a small step is mostly latency, so several run at once.
pub const UPLOADERS: usize = 4;

pub struct Upload {
    pub record: Record,
    /// Without its files, only the record is pushed.
    pub is_in_store: bool,
    /// For a step that only rearranges files: the inputs that hold them.
    pub cut_from: Option<Vec<(Key, TreeHash)>>,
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
        while let Some(Upload { record, is_in_store, cut_from }) = self.next() {
            if check_interrupted().is_ok() {
                match is_in_store {
                    true => context.caches.push(&record, cut_from.as_deref()),
                    false => context.caches.push_record(&record),
                }
                context.caches.push_latest(context.track, &record);
            }
            self.state.locked().running.remove(&record.key);
            self.changed.notify_all();
        }
    }

    /// The first upload that is not behind another with its key, or behind one of its `cut_from`.
    fn next(&self) -> Option<Upload> {
        let mut state = self.state.locked();
        while !(state.is_closed && state.queue.is_empty()) {
            let mut ahead = state.running.clone();
            let position = state.queue.iter().position(|upload| {
                let is_behind =
                    upload.cut_from.iter().flatten().any(|(key, _)| ahead.contains(key));
                ahead.insert(upload.record.key) && !is_behind
            });
            if let Some(upload) = position.and_then(|position| state.queue.remove(position)) {
                state.running.insert(upload.record.key);
                return Some(upload);
            }
            state = self.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
        None
    }
}
