//! Watching a running build: its output, its memory and the clock.

use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use walkdir::WalkDir;

use super::compiler_cache::CompilerCache;
use super::jobserver::JobServer;
use super::log::Log;
use super::machine;
use super::memory::MemoryMeter;
use crate::model::{Activity, Task};
use crate::realise::context::Context;
use crate::realise::error::StepError;
use crate::realise::resources::Overrun;
use crate::runtime::check_interrupted;
use crate::sandbox::{ExitReport, Running};
use crate::store::StoreError;

/// How long an interrupted build may take to clean up and end, unless a deadline leaves it more.
const GRACE: Duration = Duration::from_secs(15);
/// The same for a build that is using too much memory.
const GRACE_ABOVE_MEMORY: Duration = Duration::from_secs(1);

/// Why a build is not run to its end.
#[derive(Clone, Copy, Debug)]
pub enum StopReason {
    User,
    Deadline,
    Memory(Overrun),
    /// It has run the phases that were asked for.
    Until,
}

pub enum BuildEnd<'a> {
    Ended(ExitReport),
    /// It ended cleanly after SIGINT, so its folders can be saved. The task shows the saving.
    Interrupted(ExitReport, StopReason, Box<dyn Task + 'a>),
    Killed(StopReason),
}

/// What a build has beside its sandbox, if its recipe and its base allow.
#[derive(Clone, Copy)]
pub struct Services<'a> {
    pub jobserver: Option<&'a JobServer>,
    pub compiler_cache: Option<&'a CompilerCache<'a>>,
}

pub struct Monitor<'a, 'd> {
    pub context: &'a Context<'a>,
    pub name: &'a str,
    pub meter: MemoryMeter<'a>,
    pub services: Services<'d>,
    /// Set once an input is found damaged, which makes the rest of the build worthless.
    pub damage: &'d OnceLock<StoreError>,
    /// The folders to save, if the build can be resumed.
    pub work: Option<Vec<PathBuf>>,
}

impl<'a> Monitor<'a, '_> {
    /// Waits for the build to end. Also returns its peak memory.
    pub fn run(
        mut self,
        mut running: Running<'_>,
        log: &mut Log<'_>,
    ) -> Result<(BuildEnd<'a>, u64), StepError> {
        let (mut memory_sampler, mut size_sampler) = (Sampler::of(50, 20), Sampler::of(500, 50));
        let (mut peak, mut overrun, mut size, began) = (0, None, (0, 0), Instant::now());
        let mut stopping: Option<(StopReason, Instant, Box<dyn Task + 'a>)> = None;
        let compiles = self.services.compiler_cache.map(|it| it.folder());
        let to_save = Vec::from_iter(self.work.iter().flatten().cloned().chain(compiles));
        while let Some(output) = running.next_output()? {
            if self.damage.get().is_some() {
                return Ok((BuildEnd::Killed(StopReason::User), peak));
            }
            let is_cancelled = log.append(output)?.is_err();
            memory_sampler.when_due(|| {
                let used = running.memory(self.meter.room());
                (peak, overrun) = (peak.max(used), self.meter.report(used));
                self.follow_share(&mut running);
                self.show_compiles(log);
            });
            if let Some((reason, since, _)) = &stopping {
                let grace = grace_period(self.context, *reason);
                let grace = if overrun.is_some() { GRACE_ABOVE_MEMORY } else { grace };
                if since.elapsed() > grace
                    || self.context.deadline.is_some_and(|it| it.has_passed())
                {
                    return Ok((BuildEnd::Killed(*reason), peak));
                }
                running.interrupt();
                continue;
            }
            let is_late =
                self.context.deadline.filter(|_| !to_save.is_empty()).is_some_and(|deadline| {
                    size_sampler.when_due(|| size = size_of(&to_save));
                    deadline.calls_for_saving(began, size, self.context.caches.is_pushing())
                });
            let by_time = (is_late || is_cancelled).then_some(StopReason::Deadline);
            let reason = check_interrupted()
                .err()
                .map(|_| StopReason::User)
                .or(by_time)
                .or(overrun.map(StopReason::Memory));
            match reason {
                Some(reason) if self.work.is_none() => return Ok((BuildEnd::Killed(reason), peak)),
                Some(reason) => {
                    running.interrupt();
                    let task = self.context.reporter.begin(Activity::Save, self.name);
                    stopping = Some((reason, Instant::now(), task));
                }
                None => {}
            }
        }
        let ending = running.wait()?;
        self.show_compiles(log);
        // A short peak falls between two samples, but the kernel knows the largest process.
        let peak = peak.max(ending.peak_memory);
        Ok(match stopping.filter(|_| ending.was_interrupted) {
            Some((reason, _, task)) => (BuildEnd::Interrupted(ending, reason, task), peak),
            None => (BuildEnd::Ended(ending), peak),
        })
    }

    /// Keeps the build's cores and memory in line with its tokens.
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

pub fn grace_period(context: &Context<'_>, reason: StopReason) -> Duration {
    match (reason, context.deadline) {
        (StopReason::Deadline, Some(deadline)) => GRACE.max(deadline.time_to_stop()),
        _ => GRACE,
    }
}

/// Repeats a measurement, and pauses for longer when the measurement is slow.
struct Sampler {
    next: Instant,
    shortest_pause: Duration,
    /// How many times as long as the measurement a pause is.
    factor: u32,
}

impl Sampler {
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

/// The number of files and their total size. Files may vanish while this counts.
pub fn size_of(folders: &[PathBuf]) -> (u32, u64) {
    let entries = folders.iter().flat_map(|folder| WalkDir::new(folder).min_depth(1)).flatten();
    let sizes = entries.filter_map(|entry| Some(entry.metadata().ok()?.len()));
    sizes.fold((0, 0), |(files, bytes): (u32, u64), size| {
        (files.saturating_add(1), bytes.saturating_add(size))
    })
}
