//! One cache, and what this run has learnt about it.

use std::collections::{HashMap, HashSet};
use std::error::Error;
use std::mem::{Discriminant, discriminant};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use super::backend::{Address, Aws, Backend, Kind, Name};
use super::entry::{Entry, LARGEST_ENTRY, Slot};
use super::error::{CacheError, Flaw};
use super::{FORMAT, PublicKey};
use crate::model::{Diagnostic, Reporter, format_number};
use crate::net::{Net, NetError};
use crate::runtime::Locked;

const FORMAT_PREFIX: &str = "rdrv cache ";

/// Why a good record is of no use. It is a miss for the rest of the run.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Doubt {
    /// It never claimed to have any.
    NoFiles,
    Incomplete,
    Damaged,
    /// The user has had it built again, and it came out differently.
    Outdated,
}

pub struct Remote<'a> {
    pub(super) address: Address,
    pub(super) is_writable: bool,
    backend: Box<dyn Backend + 'a>,
    /// Whether it has its format file, once asked. Everyone waits for that first request, so a
    /// cache that hangs costs one time-out.
    has_format: Mutex<Option<bool>>,
    is_given_up: AtomicBool,
    entries: Mutex<HashMap<Slot, Option<Arc<Entry>>>>,
    doubts: Mutex<HashMap<Slot, Doubt>>,
    complaints: Mutex<HashSet<Option<Discriminant<Flaw>>>>,
}

impl<'a> Remote<'a> {
    /// Makes no request. The error says what is wrong with the address.
    pub fn new(
        address: Address,
        is_writable: bool,
        net: &'a Net,
        aws: &Aws,
    ) -> Result<Self, &'static str> {
        Ok(Self::on(address.open(net, aws)?, address, is_writable))
    }

    pub(super) fn on(backend: Box<dyn Backend + 'a>, address: Address, is_writable: bool) -> Self {
        let (has_format, is_given_up, entries, doubts, complaints) = Default::default();
        Self { address, is_writable, backend, has_format, is_given_up, entries, doubts, complaints }
    }

    /// Every request goes through here, so that none is made once the cache has been given up.
    pub(super) fn ask<T>(
        &self,
        request: impl FnOnce(&dyn Backend) -> Result<T, NetError>,
    ) -> Result<T, CacheError> {
        self.check_format()?;
        request(&*self.backend).map_err(|error| {
            self.is_given_up.fetch_or(error.is_outage(), Ordering::Relaxed);
            error.into()
        })
    }

    fn check_format(&self) -> Result<(), CacheError> {
        let mut has_format = self.has_format.locked();
        if self.is_given_up.load(Ordering::Relaxed) {
            return Err(CacheError::GivenUp);
        }
        if has_format.is_none() {
            *has_format = Some(
                self.read_format()
                    .inspect_err(|_| self.is_given_up.store(true, Ordering::Relaxed))?,
            );
        }
        Ok(())
    }

    fn read_format(&self) -> Result<bool, CacheError> {
        let Some(text) = self.backend.get(&format_name(), 1 << 20)? else { return Ok(false) };
        match format_number(&text, FORMAT_PREFIX) {
            Some(FORMAT) => Ok(true),
            Some(newer) if newer > FORMAT => Err(CacheError::NewerFormat(newer)),
            _ => Err(CacheError::NotACache),
        }
    }

    pub(super) fn has_format(&self) -> Result<bool, CacheError> {
        self.check_format()?;
        Ok(*self.has_format.locked() == Some(true))
    }

    pub(super) fn write_format(&self) -> Result<(), CacheError> {
        if !self.has_format()? {
            self.ask(|backend| {
                backend.create(&format_name(), format!("{FORMAT_PREFIX}{FORMAT}\n").into())
            })?;
            *self.has_format.locked() = Some(true);
        }
        Ok(())
    }

    /// As it is in the cache now, unchecked.
    pub(super) fn raw_entry(&self, slot: Slot) -> Result<Option<Entry>, CacheError> {
        let bytes = self.ask(|backend| backend.get(&slot.name(), LARGEST_ENTRY))?;
        Ok(bytes.map(|bytes| Entry::decode(&bytes)).transpose()?)
    }

    /// A checked entry. A flaw is an error the first time, and a miss from then on.
    pub(super) fn entry(
        &self,
        slot: Slot,
        trusted: &[PublicKey],
    ) -> Result<Option<Arc<Entry>>, CacheError> {
        if self.doubt_of(slot).is_some() {
            return Ok(None);
        }
        if let Some(known) = self.entries.locked().get(&slot) {
            return Ok(known.clone());
        }
        let checked = self.raw_entry(slot).and_then(|entry| {
            entry.iter().try_for_each(|entry| entry.check(slot, trusted))?;
            Ok(entry.map(Arc::new))
        });
        self.entries.locked().insert(slot, checked.as_ref().ok().cloned().flatten());
        checked
    }

    /// Whether this run has found an entry there.
    pub(super) fn has_seen(&self, slot: Slot) -> bool {
        matches!(self.entries.locked().get(&slot), Some(Some(_)))
    }

    pub(super) fn forget_miss(&self, slot: Slot) {
        let mut entries = self.entries.locked();
        if matches!(entries.get(&slot), Some(None)) {
            entries.remove(&slot);
        }
    }

    pub(super) fn forget_all(&self) {
        self.entries.locked().clear();
        self.doubts.locked().clear();
    }

    pub(super) fn doubt(&self, slot: Slot, doubt: Doubt) {
        self.doubts.locked().insert(slot, doubt);
    }

    pub(super) fn doubt_of(&self, slot: Slot) -> Option<Doubt> {
        self.doubts.locked().get(&slot).copied()
    }

    pub(super) fn has_failed(&self) -> bool {
        self.complaints.locked().contains(&None)
    }

    /// Warns once about the cache as a whole, and once about each kind of flaw in its entries.
    pub(super) fn complain(&self, reporter: &dyn Reporter, step: &str, error: &CacheError) {
        let address = &self.address;
        let (kind, message) = match error {
            CacheError::GivenUp => return,
            CacheError::Flaw(flaw) => {
                (Some(discriminant(flaw)), format!("not using the entry for `{step}` in {address}"))
            }
            _ if self.is_given_up.load(Ordering::Relaxed) => {
                (None, format!("going on without the cache {address}"))
            }
            _ => (None, format!("the cache {address} failed for `{step}`")),
        };
        if reporter.check_cancelled().is_ok() && self.complaints.locked().insert(kind) {
            let causes = std::iter::successors(Some(error as &dyn Error), |&error| error.source());
            let hint = error.hint().map(|hint| format!(" ({hint})")).unwrap_or_default();
            reporter
                .warn(&(causes.fold(message, |text, cause| format!("{text}: {cause}")) + &hint));
        }
    }
}

fn format_name() -> Name {
    Kind::Meta.named("format")
}
