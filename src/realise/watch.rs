//! Watching a running build: its output, its memory and the clock.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use super::build::Services;
use super::gauge::{Meter, Overrun};
use super::log::Log;
use super::{Realiser, StepError, machine};
use crate::model::{Activity, Task};
use crate::sandbox::{Ending, Running};
use crate::store::StoreError;

/// How long an interrupted build may take to clean up and end, unless a deadline leaves it more.
const GRACE: Duration = Duration::from_secs(15);
/// How long it may stay above its memory meanwhile.
const GRACE_ABOVE_MEMORY: Duration = Duration::from_secs(1);

/// Why a build is not run to its end.
#[derive(Clone, Copy, Debug)]
pub enum Cause {
    User,
    Deadline,
    Memory(Overrun),
    /// It has run the phases that were asked for.
    Until,
}

pub enum Verdict<'a> {
    Ended(Ending),
    /// It ended in good order, so its folders can be saved, under this task.
    Interrupted(Ending, Cause, Box<dyn Task + 'a>),
    Killed(Cause),
}

pub struct Watch<'a, 'd> {
    pub realiser: &'a Realiser<'a>,
    pub name: &'a str,
    pub meter: Meter<'a>,
    pub services: Services<'d>,
    /// Set once an input is found damaged, which makes the rest of the build worthless.
    pub damage: &'d OnceLock<StoreError>,
    /// The folders to keep, if a build can go on from them.
    pub work: Option<Vec<PathBuf>>,
}

impl<'a> Watch<'a, '_> {
    /// Also returns the most memory that it was seen to hold.
    pub fn over(
        mut self,
        mut running: Running<'_>,
        log: &mut Log<'_>,
    ) -> Result<(Verdict<'a>, u64), StepError> {
        let (mut census, mut weighing) = (Pace::of(50, 20), Pace::of(500, 50));
        let (mut peak, mut overrun, mut size, began) = (0, None, (0, 0), Instant::now());
        let mut stopping: Option<(Cause, Instant, Box<dyn Task + 'a>)> = None;
        let compiles = self.services.compiler_cache.map(|it| it.folder());
        let to_save = Vec::from_iter(self.work.iter().flatten().cloned().chain(compiles));
        while let Some(output) = running.next_output()? {
            if self.damage.get().is_some() {
                return Ok((Verdict::Killed(Cause::User), peak));
            }
            let is_interrupted = log.append(output)?.is_err();
            census.when_due(|| {
                let used = running.memory(self.meter.room());
                (peak, overrun) = (peak.max(used), self.meter.report(used));
                self.follow_share(&mut running);
                self.show_compiles(log);
            });
            if let Some((cause, since, _)) = &stopping {
                let grace = self.realiser.grace(*cause);
                if since.elapsed() > if overrun.is_some() { GRACE_ABOVE_MEMORY } else { grace } {
                    return Ok((Verdict::Killed(*cause), peak));
                }
                running.interrupt();
                continue;
            }
            let is_late = self.realiser.deadline.is_some_and(|deadline| {
                weighing.when_due(|| size = size_of(&to_save));
                deadline.calls_for_saving(began, size, self.realiser.caches.is_pushing())
            });
            let by_time = is_late.then_some(Cause::Deadline);
            let cause =
                is_interrupted.then_some(Cause::User).or(by_time).or(overrun.map(Cause::Memory));
            match cause {
                Some(cause) if self.work.is_none() => return Ok((Verdict::Killed(cause), peak)),
                Some(cause) => {
                    running.interrupt();
                    let task = self.realiser.reporter.begin(Activity::Save, self.name);
                    stopping = Some((cause, Instant::now(), task));
                }
                None => {}
            }
        }
        let ending = running.wait()?;
        self.show_compiles(log);
        // A build that is over in a moment is never counted, but the kernel knows its largest process.
        let peak = if peak == 0 { ending.peak_memory } else { peak };
        Ok(match stopping.filter(|_| ending.was_interrupted) {
            Some((cause, _, task)) => (Verdict::Interrupted(ending, cause, task), peak),
            None => (Verdict::Ended(ending), peak),
        })
    }

    /// Keeps its cores and its memory in step with its tokens.
    fn follow_share(&mut self, running: &mut Running<'_>) {
        let Some(server) = self.services.jobserver else { return };
        let share = server.share();
        self.meter.set_granted(share.memory);
        running.set_cores(machine::cores_of(&share.jobs));
        server.report_runnable(running.runnable_threads());
    }

    fn show_compiles(&self, log: &Log<'_>) {
        self.services.compiler_cache.inspect(|it| log.task().compiles(it.compiles()));
    }
}

impl Realiser<'_> {
    pub(super) fn grace(&self, cause: Cause) -> Duration {
        match (cause, self.deadline) {
            (Cause::Deadline, Some(deadline)) => GRACE.max(deadline.time_to_stop()),
            _ => GRACE,
        }
    }
}

/// Repeats a measurement as often as its cost allows.
struct Pace {
    next: Instant,
    shortest_pause: Duration,
    /// How many times as long as the measurement a pause is.
    factor: u32,
}

impl Pace {
    fn of(milliseconds: u64, factor: u32) -> Self {
        let shortest_pause = Duration::from_millis(milliseconds);
        Self { next: Instant::now() + shortest_pause, shortest_pause, factor }
    }

    fn when_due(&mut self, measure: impl FnOnce()) {
        let started = Instant::now();
        if started >= self.next {
            measure();
            self.next = started + self.shortest_pause.max(started.elapsed() * self.factor);
        }
    }
}

/// The number of files and their bytes. They come and go while this counts.
pub fn size_of(folders: &[PathBuf]) -> (u32, u64) {
    let (mut files, mut bytes, mut pending) = (0u32, 0u64, folders.to_vec());
    let list = |folder: &Path| std::fs::read_dir(folder).into_iter().flatten().flatten();
    while let Some(folder) = pending.pop() {
        for (entry, metadata) in
            list(&folder).filter_map(|it| Some((it.path(), it.metadata().ok()?)))
        {
            (files, bytes) = (files.saturating_add(1), bytes.saturating_add(metadata.len()));
            pending.extend(metadata.is_dir().then_some(entry));
        }
    }
    (files, bytes)
}
