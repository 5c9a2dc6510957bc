//! Pushing finished steps while the next ones build.

use std::collections::{HashSet, VecDeque};
use std::sync::{Condvar, Mutex, PoisonError};

use super::Realiser;
use crate::model::{Key, Record, TreeHash};
use crate::runtime::Locked;

/// Small steps are mostly waiting for answers, so several go at once.
pub const UPLOADERS: usize = 4;

pub struct Upload {
    pub record: Record,
    /// Without its files, only the record is pushed.
    pub is_in_store: bool,
    /// The steps that hold all of its files, where it only rearranges them.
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
    under_way: HashSet<Key>,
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

    pub fn work(&self, realiser: &Realiser<'_>) {
        while let Some(Upload { record, is_in_store, cut_from }) = self.next() {
            if realiser.reporter.check_cancelled().is_ok() {
                match is_in_store {
                    true => realiser.caches.push(&record, cut_from.as_deref()),
                    false => realiser.caches.push_record(&record),
                }
                realiser.caches.push_latest(realiser.track, &record);
            }
            self.state.locked().under_way.remove(&record.key);
            self.changed.notify_all();
        }
    }

    /// The first upload that need not wait: for one of its own key, or for those that it is cut from.
    fn next(&self) -> Option<Upload> {
        let mut state = self.state.locked();
        while !(state.is_closed && state.queue.is_empty()) {
            let mut ahead = state.under_way.clone();
            let position = state.queue.iter().position(|upload| {
                let is_behind =
                    upload.cut_from.iter().flatten().any(|(key, _)| ahead.contains(key));
                ahead.insert(upload.record.key) && !is_behind
            });
            if let Some(upload) = position.and_then(|position| state.queue.remove(position)) {
                state.under_way.insert(upload.record.key);
                return Some(upload);
            }
            state = self.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
        None
    }
}
