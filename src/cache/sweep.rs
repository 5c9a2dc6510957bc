//! How pushes and `gc` keep out of each other's way.
//!
//! Dumb storage has no locks, so each side announces itself and then looks for the other. A push
//! writes a *lease* on what its record will name, and then waits while there is a *sweep* marker.
//! `gc` writes that marker, and then reads the leases and the records. Whichever comes second sees
//! the first. Two runs of `gc` find each other the same way, each by an object of its own.

use std::time::{Duration, Instant};

use super::backend::{Kind, Name};
use super::error::CacheError;
use super::{Remote, signing};
use crate::model::{Activity, Reporter};
use crate::store::fs::At;

/// An older marker is a killed `gc`'s.
const MARKER_LIFETIME: Duration = Duration::from_secs(300);
const MARKER_RENEWAL: Duration = Duration::from_secs(20);

/// Keeps `gc` off some objects until it is dropped.
pub(super) struct Lease<'a> {
    remote: &'a Remote<'a>,
    name: Name,
}

impl<'a> Lease<'a> {
    pub fn take(
        remote: &'a Remote<'a>,
        objects: impl Iterator<Item = Name>,
        reporter: &dyn Reporter,
    ) -> Result<Self, CacheError> {
        let name = random_name(Kind::Leases)?;
        let list: String = objects.map(|object| format!("{object}\n")).collect();
        remote.ask(|backend| backend.put(&name, list.into()))?;
        let (lease, mut waiting) = (Self { remote, name }, None);
        while is_fresh(remote, &marker())? {
            let cause = || format!("for `rdrv gc` to finish with {}", remote.address);
            waiting
                .get_or_insert_with(|| reporter.begin(Activity::Wait, &cause()))
                .check_cancelled()?;
            std::thread::sleep(Duration::from_millis(500));
        }
        Ok(lease)
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        // Not every server lets a writer delete, and a lease also runs out by itself.
        let _ = self.remote.ask(|backend| Ok(backend.delete(&self.name)));
    }
}

/// The sole right to remove what no lease and no record names. Pushes wait until it is dropped.
pub(super) struct Sweep<'a> {
    remote: &'a Remote<'a>,
    own: Name,
    marked: Option<Instant>,
}

impl<'a> Sweep<'a> {
    /// Holds no push up unless the storage can delete and list.
    pub fn begin(remote: &'a Remote<'a>) -> Result<Self, CacheError> {
        let own = random_name(Kind::Sweepers)?;
        remote.ask(|backend| backend.put(&own, "".into()).and_then(|()| backend.delete(&own)))?;
        let mut sweep = Self { remote, own, marked: None };
        stamp(remote, &sweep.own)?;
        let (ours, others): (Vec<_>, Vec<_>) = remote
            .ask(|backend| backend.list(Kind::Sweepers))?
            .into_iter()
            .map(|(id, _)| Kind::Sweepers.named(id))
            .partition(|name| *name == sweep.own);
        if ours.is_empty() {
            return Err(CacheError::Unlistable);
        }
        for other in others {
            if is_fresh(remote, &other)? {
                return Err(CacheError::BeingSwept);
            }
        }
        sweep.mark()?;
        Ok(sweep)
    }

    /// Call before each batch of deletions.
    pub fn renew(&mut self) -> Result<(), CacheError> {
        match self.marked.map_or(Duration::MAX, |marked| marked.elapsed()) {
            // Once the marker may have lapsed, a push may have gone ahead unseen.
            age if age > MARKER_LIFETIME / 2 => Err(CacheError::TooSlow),
            age if age > MARKER_RENEWAL => self.mark(),
            _ => Ok(()),
        }
    }

    fn mark(&mut self) -> Result<(), CacheError> {
        self.marked = Some(Instant::now());
        stamp(self.remote, &self.own).and_then(|()| stamp(self.remote, &marker()))
    }
}

impl Drop for Sweep<'_> {
    fn drop(&mut self) {
        // A marker that has lapsed may be another's by now. What stays behind lapses by itself.
        let is_ours = self.marked.is_some_and(|marked| marked.elapsed() < MARKER_LIFETIME);
        for name in is_ours.then(marker).iter().chain([&self.own]) {
            let _ = self.remote.ask(|backend| backend.delete(name));
        }
    }
}

fn marker() -> Name {
    Kind::Meta.named("sweep")
}

fn random_name(kind: Kind) -> Result<Name, CacheError> {
    Ok(kind.named(const_hex::encode(
        signing::random().at("get random numbers from", "the kernel".as_ref())?,
    )))
}

fn stamp(remote: &Remote<'_>, name: &Name) -> Result<(), CacheError> {
    remote.ask(|backend| backend.put(name, jiff::Timestamp::now().as_second().to_string().into()))
}

fn is_fresh(remote: &Remote<'_>, name: &Name) -> Result<bool, CacheError> {
    let text = remote.ask(|backend| backend.get(name, 1 << 20))?.unwrap_or_default();
    let stamped = String::from_utf8_lossy(&text).trim().parse::<i64>();
    Ok(stamped.is_ok_and(|it| {
        it.abs_diff(jiff::Timestamp::now().as_second()) < MARKER_LIFETIME.as_secs()
    }))
}
