//! How pushes and `gc` keep out of each other's way.
//!
//! Object storage has no locks, so each side announces itself and then looks for the other. A push
//! writes a *lease* on what its record will name, and then waits while there is a *sweep* marker.
//! `gc` writes that marker, and then reads the leases and the records. Whichever comes second sees
//! the first. Two runs of `gc` find each other the same way, each by an object of its own.

use std::time::{Duration, Instant};

use crate::cache::backend::{Kind, Name};
use crate::cache::client::Client;
use crate::cache::error::CacheError;
use crate::cache::format::random;
use crate::cache::remote::Remote;
use crate::model::Activity;
use crate::store::fs::At;

/// An older marker was left by a `gc` that was killed.
const MARKER_LIFETIME: Duration = Duration::from_secs(300);
const POLL_INTERVAL: Duration = Duration::from_millis(500);
const MARKER_RENEWAL: Duration = Duration::from_secs(20);

/// Protects some objects from `gc` until it is dropped.
pub struct Lease {
    remote: Remote,
    name: Name,
}

impl Lease {
    pub fn take(
        client: &Client<'_>,
        objects: impl Iterator<Item = Name>,
    ) -> Result<Self, CacheError> {
        let Client { remote, reporter, .. } = client;
        let name = random_name(Kind::Leases)?;
        let list: String = objects.map(|object| format!("{object}\n")).collect();
        remote.request(|backend| backend.put(&name, list.into()))?;
        let (lease, mut waiting) = (Self { remote: remote.for_cleanup(), name }, None);
        while is_fresh(remote, &marker())? {
            let cause = || format!("for `rdrv gc` to finish with {}", remote.address);
            client.check_cancelled(
                &**waiting.get_or_insert_with(|| reporter.begin(Activity::Wait, &cause())),
            )?;
            remote.cancel.sleep(POLL_INTERVAL)?;
        }
        Ok(lease)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        // Not every server lets a writer delete, and a lease also expires by itself.
        let _ = self.remote.request(|backend| Ok(backend.delete(&self.name)));
    }
}

/// The sole right to remove what no lease and no record names. Pushes wait until it is dropped.
pub struct Sweep {
    remote: Remote,
    own: Name,
    marked: Option<Instant>,
}

impl Sweep {
    /// Checks that the storage can delete and list before it makes any push wait.
    pub fn begin(remote: &Remote) -> Result<Self, CacheError> {
        let own = random_name(Kind::Sweepers)?;
        remote
            .request(|backend| backend.put(&own, "".into()).and_then(|()| backend.delete(&own)))?;
        let mut sweep = Self { remote: remote.clone(), own, marked: None };
        stamp(remote, &sweep.own)?;
        let (ours, others): (Vec<_>, Vec<_>) = remote
            .request(|backend| backend.list(Kind::Sweepers))?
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
        if self.marker_age()? > MARKER_RENEWAL { self.mark() } else { Ok(()) }
    }

    /// Fails once the marker may have expired, since a push may then have gone ahead unseen.
    pub fn marker_age(&self) -> Result<Duration, CacheError> {
        let age = self.marked.map(|marked| marked.elapsed());
        age.filter(|age| *age <= MARKER_LIFETIME / 2).ok_or(CacheError::TooSlow)
    }

    fn mark(&mut self) -> Result<(), CacheError> {
        self.marked = Some(Instant::now());
        stamp(&self.remote, &self.own).and_then(|()| stamp(&self.remote, &marker()))
    }
}

impl Drop for Sweep {
    fn drop(&mut self) {
        // An expired marker may have been rewritten by another `gc`. A leftover marker expires by itself.
        let is_ours = self.marked.is_some_and(|marked| marked.elapsed() < MARKER_LIFETIME);
        for name in is_ours.then(marker).iter().chain([&self.own]) {
            let _ = self.remote.for_cleanup().request(|backend| backend.delete(name));
        }
    }
}

fn marker() -> Name {
    Kind::Meta.named("sweep")
}

fn random_name(kind: Kind) -> Result<Name, CacheError> {
    Ok(kind
        .named(const_hex::encode(random().at("get random numbers from", "the kernel".as_ref())?)))
}

fn stamp(remote: &Remote, name: &Name) -> Result<(), CacheError> {
    remote
        .request(|backend| backend.put(name, jiff::Timestamp::now().as_second().to_string().into()))
}

fn is_fresh(remote: &Remote, name: &Name) -> Result<bool, CacheError> {
    let text = remote.request(|backend| backend.get(name, 1 << 20))?.unwrap_or_default();
    let stamped = String::from_utf8_lossy(&text).trim().parse::<i64>();
    Ok(stamped.is_ok_and(|it| {
        it.abs_diff(jiff::Timestamp::now().as_second()) < MARKER_LIFETIME.as_secs()
    }))
}
