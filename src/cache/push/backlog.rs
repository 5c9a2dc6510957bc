//! Pushes of finished steps that wait for a cache to come back.

use std::sync::Mutex;

use super::output;
use crate::cache::client::Client;
use crate::cache::error::CacheError;
use crate::cache::format::SigningKey;
use crate::model::{Key, Record, TreeHash};
use crate::runtime::{CancelToken, Deadline, Locked, check_interrupted};

#[derive(Clone)]
pub enum Push {
    Output { record: Record, derived_from: Option<Vec<(Key, TreeHash)>> },
    Record(Record),
    Latest { track: String, record: Record },
}

/// Of one cache. Each method returns the number of pushes that have failed for good.
#[derive(Default)]
pub struct Backlog(Mutex<Vec<Push>>);

impl Backlog {
    /// Sends `push` after those that are waiting, or makes it wait too if an upload has just failed.
    pub fn push(&self, client: &Client<'_>, signer: &SigningKey, push: Push) -> usize {
        self.send_unless_paused(client, signer, Some(push))
    }

    pub fn flush(&self, client: &Client<'_>, signer: &SigningKey) -> usize {
        self.send_unless_paused(client, signer, None)
    }

    fn send_unless_paused(
        &self,
        client: &Client<'_>,
        signer: &SigningKey,
        push: Option<Push>,
    ) -> usize {
        let mut waiting = self.0.locked();
        waiting.extend(push);
        if client.remote.health().is_paused_for_uploads() {
            return 0;
        }
        let pushes = std::mem::take(&mut *waiting);
        drop(waiting);
        self.send(client, signer, pushes)
    }

    /// The last attempt, at the end of the run.
    pub fn finish(&self, client: &Client<'_>, signer: &SigningKey) -> usize {
        let take = || std::mem::take(&mut *self.0.locked());
        let is_late = Deadline::current().is_some_and(|it| it.has_passed());
        let may_try = !is_late && check_interrupted().is_ok();
        let failed = if may_try { self.send(client, signer, take()) } else { 0 };
        failed + take().len()
    }

    fn send(&self, client: &Client<'_>, signer: &SigningKey, pushes: Vec<Push>) -> usize {
        let (client, mut failed) = (client.for_writing(CancelToken::Upload), 0);
        for push in pushes {
            let Err(error) = push.send(&client, signer) else { continue };
            client.warn_of_failed_push(&push.record().name, &error);
            if error.is_outage() || client.remote.is_down() {
                self.0.locked().push(push);
            } else {
                failed += 1;
            }
        }
        failed
    }
}

impl Push {
    fn record(&self) -> &Record {
        let (Self::Output { record, .. } | Self::Record(record) | Self::Latest { record, .. }) =
            self;
        record
    }

    fn send(&self, client: &Client<'_>, signer: &SigningKey) -> Result<(), CacheError> {
        match self {
            Self::Output { record, derived_from } => {
                output::push(client, signer, record, derived_from.as_deref())
            }
            Self::Record(record) => output::push_record(client, signer, record),
            Self::Latest { track, record } => output::push_latest(client, signer, track, record),
        }
    }
}
