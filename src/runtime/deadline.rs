//! The time by which the process must have ended, and how much of it is left for builds.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

/// Between the cutoff and the deadline: for stopping builds and writing the last records.
const MAX_MARGIN: Duration = Duration::from_secs(120);
/// What a build is expected to need to end after SIGINT.
const MIN_STOP_TIME: Duration = Duration::from_secs(1);
const MAX_STOP_TIME: Duration = Duration::from_secs(15);
/// Bytes a second. Both are on the slow side of what hosted runners do.
const SAVE_RATE: u64 = 100 << 20;
const UPLOAD_RATE: u64 = 20 << 20;
const TIME_PER_FILE: Duration = Duration::from_micros(200);
/// Even an empty upload takes ten to thirty requests, one after another.
const UPLOAD_LATENCY: Duration = Duration::from_secs(10);
/// How long an upload may stand still once the deadline has passed.
const MIN_STALL: Duration = Duration::from_secs(1);
const MAX_STALL: Duration = Duration::from_secs(30);
/// Keeps the sums of instants from overflowing.
const MAX_ALLOWED: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

static CURRENT: OnceLock<Deadline> = OnceLock::new();

#[derive(Clone, Copy)]
pub struct Deadline {
    started: Instant,
    allowed: Duration,
}

impl Deadline {
    pub fn after(started: Instant, allowed: Duration) -> Self {
        Self { started, allowed: allowed.min(MAX_ALLOWED) }
    }

    /// Makes this the deadline of the process. Only the first call counts.
    pub fn install(self) {
        CURRENT.get_or_init(|| self);
    }

    pub fn current() -> Option<Self> {
        CURRENT.get().copied()
    }

    /// Shortly before the deadline. From then on no step starts, and work that cannot be saved is cancelled.
    pub(super) fn cutoff(&self) -> Instant {
        self.end() - self.margin()
    }

    pub(super) fn end(&self) -> Instant {
        self.started + self.allowed
    }

    pub(super) fn max_stall(&self) -> Duration {
        self.margin().clamp(MIN_STALL, MAX_STALL)
    }

    pub fn is_past_cutoff(&self) -> bool {
        Instant::now() >= self.cutoff()
    }

    pub fn has_passed(&self) -> bool {
        Instant::now() >= self.end()
    }

    /// Whether a build with this much work has to stop now to be saved in time. The build keeps
    /// half of the time that was left when it `began`, so that every run gets further.
    pub fn calls_for_saving(
        &self,
        began: Instant,
        (files, bytes): (u32, u64),
        is_pushing: bool,
    ) -> bool {
        let (rate, latency) =
            if is_pushing { (UPLOAD_RATE, UPLOAD_LATENCY) } else { (SAVE_RATE, Duration::ZERO) };
        let stopping = (self.allowed / 10).clamp(MIN_STOP_TIME, MAX_STOP_TIME);
        let saving = TIME_PER_FILE * files + Duration::from_millis(bytes / (rate / 1000));
        let reserve = (stopping + saving + latency).min((self.end() - began) / 2);
        Instant::now() + reserve >= self.cutoff()
    }

    /// How long a build may take to end, once it is interrupted for the deadline.
    pub fn time_to_stop(&self) -> Duration {
        self.margin() * 3 / 4
    }

    fn margin(&self) -> Duration {
        (self.allowed / 20).min(MAX_MARGIN)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn more_work_is_stopped_earlier_and_never_before_half_time() {
        let ten_gigabytes = (50_000, 10 << 30);
        let fresh = Deadline::after(Instant::now(), Duration::from_secs(180));
        assert!(!fresh.calls_for_saving(Instant::now(), ten_gigabytes, true));

        // Fifty of eighty seconds have gone.
        let started = Instant::now() - Duration::from_secs(50);
        let late = Deadline::after(started, Duration::from_secs(80));
        assert!(late.calls_for_saving(started, (10, 500 << 20), true));
        assert!(!late.calls_for_saving(Instant::now(), (10, 500 << 20), true));
        assert!(!late.calls_for_saving(started, (10, 500 << 20), false));
    }
}
