//! Writing records and history behind the scheduler's back.
//!
//! A record may only be written once its tree is on disk. Steps that depend on it need not wait
//! for that, and all steps that end during one sync share the next.

use std::sync::mpsc::{self, Sender};
use std::thread::{Scope, ScopedJoinHandle};

use super::Realiser;
use crate::model::{Record, StepId};
use crate::store::{StepLock, StoreError};

pub struct Recorder<'scope, 's> {
    records: Queue<'scope, (Record, StepLock<'s>)>,
    history: Queue<'scope, (StepId, Record)>,
}

impl<'scope, 's: 'scope> Recorder<'scope, 's> {
    pub fn start(scope: &'scope Scope<'scope, '_>, realiser: &'s Realiser<'s>) -> Self {
        Self {
            records: Queue::start(scope, |batch: &[(Record, _)]| {
                realiser.sources.store.add_records(batch.iter().map(|(record, _)| record))
            }),
            history: Queue::start(scope, |batch: &[(StepId, _)]| {
                batch.iter().try_for_each(|(id, record)| realiser.remember(*id, record))
            }),
        }
    }

    /// The lock is held until the record is there for other processes to find.
    pub fn add(&self, record: Record, lock: StepLock<'s>) {
        self.records.add((record, lock));
    }

    /// Makes `record` the latest of its step's name.
    pub fn remember(&self, id: StepId, record: Record) {
        self.history.add((id, record));
    }

    pub fn finish(self) -> Result<(), StoreError> {
        self.records.finish().and(self.history.finish())
    }
}

/// A thread that takes all that has gathered since it last looked.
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
                // One full disk should not cost the records of later steps too.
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
