//! Writing records and history in the background.
//!
//! A record may only be written once its tree is on disk. Steps that depend on it need not wait
//! for that, and all steps that end during one sync share the next.

use std::sync::mpsc::{self, Sender};
use std::thread::{Scope, ScopedJoinHandle};

use crate::model::{Record, StepId};
use crate::realise::context::Context;
use crate::realise::history;
use crate::store::{StepLock, StoreError};

pub struct Recorder<'scope, 's> {
    records: Queue<'scope, (Record, StepLock<'s>)>,
    history: Queue<'scope, (StepId, Record)>,
}

impl<'scope, 's: 'scope> Recorder<'scope, 's> {
    pub fn start(scope: &'scope Scope<'scope, '_>, context: &'s Context<'s>) -> Self {
        Self {
            records: Queue::start(scope, |batch: &[(Record, _)]| {
                context.sources.store.records.add(batch.iter().map(|(record, _)| record))
            }),
            history: Queue::start(scope, |batch: &[(StepId, _)]| {
                batch
                    .iter()
                    .try_for_each(|(id, record)| history::record_result(context, *id, record))
            }),
        }
    }

    /// The lock is held until the record is there for other processes to find.
    pub fn add(&self, record: Record, lock: StepLock<'s>) {
        self.records.add((record, lock));
    }

    /// Makes `record` the latest of its step's name.
    pub fn add_to_history(&self, id: StepId, record: Record) {
        self.history.add((id, record));
    }

    pub fn finish(self) -> Result<(), StoreError> {
        self.records.finish().and(self.history.finish())
    }
}

/// A thread that writes items in batches: all that have arrived during the last write.
struct Queue<'scope, T> {
    sender: Sender<T>,
    thread: ScopedJoinHandle<'scope, Result<(), StoreError>>,
}

impl<'scope, T: Send + 'scope> Queue<'scope, T> {
    fn start(
        scope: &'scope Scope<'scope, '_>,
        write: impl Fn(&[T]) -> Result<(), StoreError> + Send + 'scope,
    ) -> Self {
        let (sender, pending) = mpsc::channel();
        let thread = scope.spawn(move || {
            let mut outcome = Ok(());
            while let Ok(first) = pending.recv() {
                let batch = Vec::from_iter(std::iter::once(first).chain(pending.try_iter()));
                // Continue after a failure, so that later steps keep their records.
                outcome = outcome.and(write(&batch));
            }
            outcome
        });
        Self { sender, thread }
    }

    fn add(&self, item: T) {
        // The thread listens for as long as `self` lives.
        let _ = self.sender.send(item);
    }

    fn finish(self) -> Result<(), StoreError> {
        drop(self.sender);
        self.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}
