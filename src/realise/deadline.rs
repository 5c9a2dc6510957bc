//! The time by which a run must have ended, and what that leaves for its steps.

use std::time::{Duration, Instant};

use crate::model::{Cancelled, Task};

/// For stopping the builds, the last records, and a little bad luck.
const LONGEST_MARGIN: Duration = Duration::from_secs(120);

/// Bytes a second. Both are on the slow side of what hosted runners do.
const SAVING_RATE: u64 = 100 << 20;
const UPLOAD_RATE: u64 = 20 << 20;
const TIME_PER_FILE: Duration = Duration::from_micros(200);

#[derive(Clone, Copy)]
pub struct Deadline {
    started: Instant,
    allowed: Duration,
}

impl Deadline {
    pub fn after(started: Instant, allowed: Duration) -> Self {
        Self { started, allowed }
    }

    /// From then on nothing starts, and what cannot be saved is given up.
    pub fn has_come(&self) -> bool {
        self.is_within(Duration::ZERO)
    }

    /// Whether work of this size has to stop now to be saved in time. A build that `began` keeps
    /// half of the time that was left then, so that every run gets further.
    pub fn calls_for_saving(
        &self,
        began: Instant,
        (files, bytes): (u32, u64),
        is_pushing: bool,
    ) -> bool {
        let rate = if is_pushing { UPLOAD_RATE } else { SAVING_RATE };
        let saving = TIME_PER_FILE * files + Duration::from_millis(bytes / (rate / 1000));
        self.is_within(saving.min(self.allowed.saturating_sub(began - self.started) / 2))
    }

    /// How long a build may take to end, once it is interrupted for the deadline.
    pub fn time_to_stop(&self) -> Duration {
        self.margin() * 3 / 4
    }

    fn is_within(&self, time: Duration) -> bool {
        self.started.elapsed() + self.margin() + time >= self.allowed
    }

    fn margin(&self) -> Duration {
        (self.allowed / 20).min(LONGEST_MARGIN)
    }
}

/// A task that the deadline interrupts, as the user can.
pub struct Limited<'a>(pub Box<dyn Task + 'a>, pub Option<Deadline>);

impl Task for Limited<'_> {
    fn bytes(&self, done: u64, total: Option<u64>) {
        self.0.bytes(done, total);
    }

    fn output(&self, line: &str) {
        self.0.output(line);
    }

    fn done(&self) {
        self.0.done();
    }

    fn check_cancelled(&self) -> Result<(), Cancelled> {
        if self.1.is_some_and(|it| it.has_come()) {
            Err(Cancelled)
        } else {
            self.0.check_cancelled()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn more_work_is_stopped_earlier_and_never_before_half_time() {
        let minutes = |count: u64| Duration::from_secs(60 * count);
        let with_left = |left| Deadline::after(Instant::now(), left);
        let ten_gigabytes = (50_000, 10 << 30);
        assert!(!with_left(minutes(3)).calls_for_saving(Instant::now(), ten_gigabytes, true));

        // Five of eight seconds have gone.
        let started = Instant::now() - Duration::from_secs(5);
        let late = Deadline::after(started, Duration::from_secs(8));
        assert!(late.calls_for_saving(started, (10, 100 << 20), true));
        assert!(!late.calls_for_saving(Instant::now(), (10, 100 << 20), true));
        assert!(!late.calls_for_saving(started, (10, 100 << 20), false));
    }
}
