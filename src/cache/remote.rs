//! One cache, and what this run has learnt about it.

use std::collections::{HashMap, HashSet};
use std::error::Error;
use std::mem::{Discriminant, discriminant};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use super::backend::{Address, Backend, Name};
use super::error::CacheError;
use super::format::{Entry, FORMAT, Flaw, MAX_ENTRY_SIZE, PublicKey, Slot};
use super::health::Health;
use crate::model::{Diagnostic, Reporter, format_number};
use crate::net::{Aws, Net, NetError};
use crate::runtime::{CancelToken, Locked, check_interrupted, parallel_map};

const FORMAT_PREFIX: &str = "rdrv cache ";

/// Why a correctly signed entry cannot be used. The entry is a miss for the rest of the run.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Rejection {
    /// The entry is only a record.
    NoFiles,
    /// The cache went down during the download. The entry itself may be sound.
    Unreachable,
    Incomplete,
    Damaged,
    /// The user has had the step built again, and the output differs.
    Outdated,
}

/// A handle to a cache. Clones share what is known about the cache.
#[derive(Clone)]
pub struct Remote {
    pub(super) address: Address,
    pub(super) is_writable: bool,
    pub(super) cancel: CancelToken,
    backend: Arc<dyn Backend>,
    /// For the handle of one write: when the write began. Earlier failures do not stop it.
    writing_since: Option<Instant>,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    /// Whether the cache has its format file, once asked. Every thread waits for that first
    /// request, so a cache that hangs costs one timeout.
    has_format: Mutex<Option<bool>>,
    health: Health,
    entries: Mutex<HashMap<Slot, Option<Arc<Entry>>>>,
    rejections: Mutex<HashMap<Slot, Rejection>>,
    warned: Mutex<HashSet<Warning>>,
}

/// Each kind is given once.
#[derive(PartialEq, Eq, Hash)]
enum Warning {
    Outage,
    Refusal,
    Flaw(Discriminant<Flaw>),
}

impl Remote {
    /// Makes no request. The error says what is wrong with the address.
    pub fn new(
        address: Address,
        is_writable: bool,
        net: &Net,
        aws: &Aws,
    ) -> Result<Self, &'static str> {
        Ok(Self::on(address.open(is_writable, net, aws)?, address, is_writable))
    }

    pub(super) fn on(backend: Arc<dyn Backend>, address: Address, is_writable: bool) -> Self {
        let (cancel, state) = (CancelToken::Work, Arc::default());
        Self { address, is_writable, cancel, backend, writing_since: None, state }
    }

    /// A handle for one write, which tries the cache even if it was down a moment ago.
    pub(super) fn for_writing(&self, cancel: CancelToken) -> Self {
        Self { writing_since: Some(Instant::now()), ..self.with_cancel(cancel) }
    }

    /// A handle for removing leases and markers, which still works for a moment after cancellation.
    pub(super) fn for_cleanup(&self) -> Self {
        Self { writing_since: None, ..self.with_cancel(CancelToken::Cleanup) }
    }

    fn with_cancel(&self, cancel: CancelToken) -> Self {
        Self { cancel, backend: Arc::clone(&self.backend).with_cancel(cancel), ..self.clone() }
    }

    pub(super) fn health(&self) -> &Health {
        &self.state.health
    }

    /// Whether this handle's requests fail without being sent.
    pub(super) fn is_down(&self) -> bool {
        match self.writing_since {
            Some(start) => self.health().has_write_failed_since(start),
            None => self.health().is_paused(),
        }
    }

    /// Every request goes through here, so that none is sent while the cache is down.
    pub(super) fn request<T>(
        &self,
        send: impl FnOnce(&dyn Backend) -> Result<T, NetError>,
    ) -> Result<T, CacheError> {
        self.has_format()?;
        self.watching_health(CacheError::is_outage, || Ok(send(&*self.backend)?))
    }

    fn watching_health<T>(
        &self,
        is_outage: fn(&CacheError) -> bool,
        send: impl FnOnce() -> Result<T, CacheError>,
    ) -> Result<T, CacheError> {
        self.cancel.check()?;
        if self.is_down() {
            return Err(CacheError::Down);
        }
        let (start, result) = (Instant::now(), send());
        // An upload is cancelled for stalling, so the uploads after it would stall too.
        let has_stalled =
            |error: &CacheError| error.is_cancelled() && self.cancel == CancelToken::Upload;
        match &result {
            Ok(_) => self.health().note_success(start),
            Err(error) if is_outage(error) || has_stalled(error) => {
                self.health().note_failure(start, self.writing_since.is_some(), error.is_timeout());
            }
            Err(_) => {}
        }
        result
    }

    pub(super) fn has_format(&self) -> Result<bool, CacheError> {
        let mut has_format = self.state.has_format.locked();
        if let Some(known) = *has_format {
            return Ok(known);
        }
        // Whatever keeps us from reading this file makes the whole cache useless.
        let found = self.watching_health(|error| !error.is_cancelled(), || self.read_format())?;
        Ok(*has_format.insert(found))
    }

    fn read_format(&self) -> Result<bool, CacheError> {
        let Some(text) = self.backend.get(&Name::format(), 1 << 20)? else { return Ok(false) };
        match format_number(&text, FORMAT_PREFIX) {
            Some(FORMAT) => Ok(true),
            Some(newer) if newer > FORMAT => Err(CacheError::NewerFormat(newer)),
            _ => Err(CacheError::NotACache),
        }
    }

    pub(super) fn write_format(&self) -> Result<(), CacheError> {
        if !self.has_format()? {
            self.request(|backend| {
                backend.create(&Name::format(), format!("{FORMAT_PREFIX}{FORMAT}\n").into())
            })?;
            *self.state.has_format.locked() = Some(true);
        }
        Ok(())
    }

    /// The entry as it is in the cache now, unchecked.
    pub(super) fn raw_entry(&self, slot: Slot) -> Result<Option<Entry>, CacheError> {
        let bytes = self.request(|backend| backend.get(&slot.name(), MAX_ENTRY_SIZE))?;
        Ok(bytes.map(|bytes| Entry::decode(&bytes)).transpose()?)
    }

    /// Like `raw_entry`, with a malformed entry as a miss.
    pub(super) fn readable_entry(&self, slot: Slot) -> Result<Option<Entry>, CacheError> {
        match self.raw_entry(slot) {
            Err(CacheError::Flaw(_)) => Ok(None),
            entry => entry,
        }
    }

    /// A checked entry, asked for once per run. A flaw is an error the first time, and a miss from then on.
    pub(super) fn entry(
        &self,
        slot: Slot,
        trusted: &[PublicKey],
    ) -> Result<Option<Arc<Entry>>, CacheError> {
        if self.state.rejections.locked().contains_key(&slot) {
            return Ok(None);
        }
        if let Some(known) = self.state.entries.locked().get(&slot) {
            return Ok(known.clone());
        }
        let checked = self.raw_entry(slot).and_then(|entry| {
            entry.iter().try_for_each(|entry| entry.check(slot, trusted))?;
            Ok(entry.map(Arc::new))
        });
        if !checked.as_ref().is_err_and(|error| error.is_outage() || error.is_cancelled()) {
            self.state.entries.locked().insert(slot, checked.as_ref().ok().cloned().flatten());
        }
        checked
    }

    /// Whether the cache has every manifest and pack that `entry` names.
    pub(super) fn is_complete(&self, entry: &Entry) -> Result<bool, CacheError> {
        let objects = Vec::from_iter(entry.objects().collect::<HashSet<_>>());
        let stats = parallel_map(&objects, |name| self.request(|backend| backend.stat(name)));
        stats.into_iter().try_fold(true, |is_complete, stat| Ok(stat?.is_some() && is_complete))
    }

    /// Whether this run has found an entry in `slot`.
    pub(super) fn has_seen(&self, slot: Slot) -> bool {
        matches!(self.state.entries.locked().get(&slot), Some(Some(_)))
    }

    pub(super) fn forget_miss(&self, slot: Slot) {
        self.state
            .rejections
            .locked()
            .retain(|it, why| (*it, *why) != (slot, Rejection::Unreachable));
        let mut entries = self.state.entries.locked();
        if matches!(entries.get(&slot), Some(None)) {
            entries.remove(&slot);
        }
    }

    pub(super) fn forget_all(&self) {
        self.state.entries.locked().clear();
        self.state.rejections.locked().clear();
    }

    pub(super) fn reject(&self, slot: Slot, rejection: Rejection) {
        self.state.rejections.locked().insert(slot, rejection);
    }

    /// What is wrong with the entry itself, and so calls for replacing it. An outage is no such reason.
    pub(super) fn rejection(&self, slot: Slot) -> Option<Rejection> {
        self.state
            .rejections
            .locked()
            .get(&slot)
            .copied()
            .filter(|it| *it != Rejection::Unreachable)
    }

    pub(super) fn has_failed(&self) -> bool {
        self.state.warned.locked().iter().any(|it| !matches!(it, Warning::Flaw(_)))
    }

    /// Warns once about an outage, once about a refusal, and once about each kind of flaw in entries.
    pub(super) fn warn(&self, reporter: &dyn Reporter, step: &str, error: &CacheError) {
        let address = &self.address;
        let of_cache = if error.is_outage() { Warning::Outage } else { Warning::Refusal };
        let (kind, message) = match error {
            CacheError::Down => return,
            _ if error.is_cancelled() || check_interrupted().is_err() => return,
            CacheError::Flaw(flaw) => (
                Warning::Flaw(discriminant(flaw)),
                format!("not using the entry for `{step}` in {address}"),
            ),
            _ if self.is_down() => (of_cache, format!("continuing without the cache {address}")),
            _ => (of_cache, format!("the cache {address} failed for `{step}`")),
        };
        if self.state.warned.locked().insert(kind) {
            let causes = std::iter::successors(Some(error as &dyn Error), |&error| error.source());
            let hint = error.hint().map(|hint| format!(" ({hint})")).unwrap_or_default();
            reporter
                .warn(&(causes.fold(message, |text, cause| format!("{text}: {cause}")) + &hint));
        }
    }
}
