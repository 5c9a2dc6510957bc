//! Whether a cache is down, and when to try it again.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::runtime::{Deadline, Locked, backoff};

const MIN_PAUSE: Duration = Duration::from_secs(2);
const SHORT_PAUSE: Duration = Duration::from_secs(20);
const MAX_PAUSE: Duration = Duration::from_secs(600);

#[derive(Default)]
pub struct Health(Mutex<Option<Outage>>);

#[derive(Clone, Copy)]
struct Outage {
    failures: u32,
    is_silent: bool,
    failed_at: Instant,
    write_failed_at: Option<Instant>,
    retry_at: Instant,
}

impl Health {
    /// Whether reads should leave the cache alone for now.
    pub fn is_paused(&self) -> bool {
        self.0.locked().is_some_and(|outage| Instant::now() < outage.retry_at)
    }

    /// Whether an upload has just failed, so that the next should wait. A failed read never holds one back.
    pub fn is_paused_for_uploads(&self) -> bool {
        let is_late = Deadline::current().is_some_and(|it| it.has_passed());
        let has_failed = self.0.locked().is_some_and(|it| it.write_failed_at.is_some());
        has_failed && (is_late || self.is_paused())
    }

    /// What is left of the pause, if the cache has only just gone down and may be back soon.
    /// A silent one is not waited for, since each try costs a whole time-out.
    pub fn short_pause(&self) -> Option<Duration> {
        let outage = self.0.locked().filter(|it| it.failures == 1 && !it.is_silent)?;
        let is_short = outage.retry_at - outage.failed_at <= SHORT_PAUSE;
        is_short.then(|| outage.retry_at.saturating_duration_since(Instant::now()))
    }

    pub fn has_write_failed_since(&self, start: Instant) -> bool {
        self.0.locked().is_some_and(|outage| outage.write_failed_at >= Some(start))
    }

    /// For a request that began at `start`.
    pub fn note_success(&self, start: Instant) {
        self.0.locked().take_if(|outage| outage.failed_at < start);
    }

    /// The pause grows with the time that the request took, so a cache that hangs costs a small share of the run.
    pub fn note_failure(&self, start: Instant, is_write: bool, is_silent: bool) {
        let (mut outage, now) = (self.0.locked(), Instant::now());
        // Requests that ran side by side count as one failure.
        let failures = outage.map_or(1, |it| it.failures + u32::from(it.failed_at < start));
        let pause = backoff((2 * (now - start)).max(MIN_PAUSE), failures).min(MAX_PAUSE);
        let write_failed_at = is_write.then_some(now).or(outage.and_then(|it| it.write_failed_at));
        *outage = Some(Outage {
            failures,
            is_silent,
            failed_at: now,
            write_failed_at,
            retry_at: now + pause,
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_failed_write_holds_uploads_back_and_only_a_later_success_ends_an_outage() {
        let (health, start) = (Health::default(), Instant::now() - Duration::from_secs(60));
        health.note_failure(start, false, false);
        assert!(health.is_paused() && !health.is_paused_for_uploads());
        health.note_failure(start, true, false);
        health.note_success(start);
        assert!(health.is_paused_for_uploads() && health.has_write_failed_since(start));
        health.note_success(Instant::now() + Duration::from_millis(1));
        assert!(!health.is_paused() && !health.is_paused_for_uploads());
    }
}
