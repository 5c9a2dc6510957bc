//! Running a derivation in its sandbox, from its start or from its saved work.

use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use super::budget::Share;
use super::compiler_cache::{CompilerCache, Coverage};
use super::execute::Job;
use super::gauge::{Gauge, Meter};
use super::jobserver::JobServer;
use super::kept::{ALL_FOLDERS, BUILD_FOLDERS};
use super::log::{Log, complains_of_network, complains_of_room};
use super::saved::Progress;
use super::watch::{Cause, Verdict, Watch, size_of};
use super::workshop::Workshop;
use super::{Realiser, StepError, machine};
use crate::model::{Activity, Compiles, Cost, Derivation, TreeHash};
use crate::runtime::Locked;
use crate::sandbox::{Ending, Sandbox};
use crate::store::fs;

/// With less than this left on the disk, a failed build is taken to have run out of room.
const LEAST_ROOM: u64 = 1 << 20;

/// A build that runs for this long has its inputs audited beside it, so that it fails early.
const EARLY_AUDIT: Duration = Duration::from_secs(1);

pub enum Built {
    Output(TreeHash, Cost),
    Stopped { cause: Cause, is_saved: bool },
}

/// A sandbox that is about to run the phases from `progress.phase` on.
pub(super) struct Attempt {
    pub workshop: Workshop,
    pub sandbox: Sandbox,
    pub progress: Option<Progress>,
}

impl Attempt {
    fn folders(&self) -> Vec<PathBuf> {
        self.workshop.writable(&self.sandbox).into_iter().map(|(_, folder)| folder).collect()
    }
}

/// What a build has beside its sandbox, where its recipe and its base allow.
#[derive(Clone, Copy)]
pub(super) struct Services<'a> {
    pub jobserver: Option<&'a JobServer>,
    pub compiler_cache: Option<&'a CompilerCache<'a>>,
}

impl Realiser<'_> {
    pub(super) fn build(
        &self,
        job: &Job,
        derivation: &Derivation<TreeHash>,
        share: &Share,
        gauge: &Gauge,
    ) -> Result<Built, StepError> {
        let may_load = !self.starts_afresh && !job.is_rebuild;
        let compiler_cache = CompilerCache::open(self, job.id, derivation, may_load)?;
        let jobserver = self.serve_jobs(job.id, derivation, share)?;
        let services = Services {
            jobserver: jobserver.as_ref().map(|it| &*it.server),
            compiler_cache: compiler_cache.as_ref(),
        };
        let built = self.run_phases(job, derivation, (share, gauge), services);
        drop(jobserver);

        let Some(cache) = compiler_cache else { return built };
        let Compiles { hits, misses } = cache.compiles();
        let earlier = self.compiles(job.id).unwrap_or_default();
        let all = Compiles { hits: earlier.hits + hits, misses: earlier.misses + misses };
        self.shared.compiles.locked().insert(job.id, all);
        let coverage = match &built {
            _ if job.is_rebuild => return built,
            Ok(Built::Output(..)) => Coverage::Complete,
            Ok(Built::Stopped { .. }) | Err(StepError::Script { .. }) => Coverage::Partial,
            // It may have been compiled from a damaged file.
            Err(_) => return built,
        };
        if let Err(error) = cache.keep(coverage) {
            let name = &self.graph[job.id].name;
            self.reporter.warn(&format!("the compiles of `{name}` are not kept: {error}"));
        }
        built
    }

    fn run_phases(
        &self,
        job: &Job,
        derivation: &Derivation<TreeHash>,
        (share, gauge): (&Share, &Gauge),
        services: Services<'_>,
    ) -> Result<Built, StepError> {
        let (store, name) = (self.sources.store, &self.graph[job.id].name);
        let prepare = |progress: Option<Progress>| {
            let mut workshop = Workshop::prepare(self, derivation, share.jobs.len())?;
            services.jobserver.inspect(|it| it.install(&mut workshop));
            services.compiler_cache.inspect(|it| it.install(&mut workshop));
            let programs = &mut workshop.spec.programs;
            programs.truncate(job.until.unwrap_or(usize::MAX));
            programs.drain(..progress.map_or(0, |it| it.phase).min(programs.len()));
            workshop.spec.cores = machine::cores_of(&share.jobs);
            let sandbox = Sandbox::prepare(&workshop.folders, workshop.spec.clone())?;
            Ok(Attempt { workshop, sandbox, progress })
        };
        let is_resumable = derivation.is_resumable && !derivation.is_incremental;
        let resumed = if is_resumable { self.resume(job, prepare)? } else { None };
        let (task, started) = (self.reporter.begin(Activity::Build, name), Instant::now());
        let attempt = resumed.map_or_else(|| prepare(None), Ok)?;
        let progress = attempt.progress;
        let shelf = self.shelf(job.id, derivation);
        let goes_on = derivation.is_incremental && (job.is_retry || !self.starts_afresh);
        let kept = shelf.take()?.filter(|_| goes_on);
        let is_fresh = progress.is_none() && kept.is_none();
        shelf.furnish(&attempt, kept, BUILD_FOLDERS)?;

        let mut log = Log::open(store.log_path(job.key), progress.is_some(), &*task)?;
        let meter = gauge.meter(job.key, share.memory);
        let (verdict, peak) = self.watch(job, &attempt, meter, services, &mut log)?;
        let before = progress.unwrap_or_default();
        let work_bytes = derivation.is_long().then(|| size_of(&attempt.folders()).1);
        let jobs = services.jobserver.map_or(share.jobs.len(), JobServer::most_jobs_used);
        let cost = || {
            before.cost.and_then(Cost {
                milliseconds: started.elapsed().as_millis() as u64,
                peak_memory: Some(peak),
                jobs: (jobs as u64).try_into().ok(),
                bytes: None,
                work_bytes,
            })
        };
        match verdict {
            Verdict::Ended(Ending { status: 0, .. }) if let Some(phases) = job.until => {
                shelf.keep(&attempt, phases, ALL_FOLDERS)?;
                Ok(Built::Stopped { cause: Cause::Until, is_saved: true })
            }
            Verdict::Ended(Ending { status: 0, .. }) => {
                let tree = self.take_output(name, &attempt, derivation.capture.as_ref());
                if derivation.is_incremental {
                    shelf.keep(&attempt, derivation.run.len(), BUILD_FOLDERS)?;
                }
                let output = Built::Output(tree.inspect(|_| task.done())?, cost());
                // The next step may need the room of a long one.
                if !derivation.is_long() {
                    store.remove_soon(attempt);
                }
                Ok(output)
            }
            Verdict::Ended(ending) => {
                let (phase, log_end) = (before.phase + ending.program, log.into_last_lines());
                let room = fs::free_room(store.root()).unwrap_or(u64::MAX);
                let is_full = complains_of_room(&log_end) || room < LEAST_ROOM;
                // Many arches may fail in one run, and must leave room for the rest.
                let has_room = || !is_full && size_of(&attempt.folders()).1 < room;
                Err(StepError::Script {
                    phase: (derivation.run.get(phase).filter(|_| derivation.run.len() > 1))
                        .map(|phase| phase.name.clone()),
                    status: ending.status,
                    full_disk: is_full.then(|| store.root().to_owned()),
                    tried_network: ending.tried_network || complains_of_network(&log_end),
                    was_resumed: !is_fresh,
                    is_kept: (derivation.is_incremental || has_room())
                        && shelf.keep(&attempt, phase, ALL_FOLDERS).is_ok(),
                    log_end,
                })
            }
            Verdict::Interrupted(ending, cause, saving) if derivation.is_incremental => {
                shelf.keep(&attempt, ending.program, ALL_FOLDERS)?;
                saving.done();
                Ok(Built::Stopped { cause, is_saved: true })
            }
            Verdict::Interrupted(ending, cause, saving) => {
                let progress = Progress { phase: before.phase + ending.program, cost: cost() };
                let saved = self.save(job, &attempt, progress)?;
                saving.done();
                drop((task, saving));
                if matches!(cause, Cause::Deadline) {
                    self.push_saved_work(job, &saved);
                }
                Ok(Built::Stopped { cause, is_saved: true })
            }
            Verdict::Killed(cause) => {
                self.warn_of_lost_work(name, cause, can_go_on(job), services);
                Ok(Built::Stopped { cause, is_saved: false })
            }
        }
    }

    /// Its inputs are audited when it has ended, so nothing is kept that was made from a damaged file.
    fn watch<'w>(
        &'w self,
        job: &Job,
        attempt: &Attempt,
        meter: Meter<'w>,
        services: Services<'_>,
        log: &mut Log<'_>,
    ) -> Result<(Verdict<'w>, u64), StepError> {
        let (store, name, damage) = (self.sources.store, &self.graph[job.id].name, OnceLock::new());
        let work = can_go_on(job).then(|| attempt.folders());
        let watch = Watch { realiser: self, name, meter, services, damage: &damage, work };
        let audit = || attempt.workshop.audit(store).map_err(|it| _ = damage.set(it));
        let running = attempt.sandbox.start(&self.shared.helpers)?;
        let watched = std::thread::scope(|scope| {
            let (_is_running, has_ended) = mpsc::channel::<()>();
            scope.spawn(move || {
                (has_ended.recv_timeout(EARLY_AUDIT) == Err(RecvTimeoutError::Timeout)).then(audit)
            });
            watch.over(running, log)
        });
        let _ = audit();
        match damage.into_inner() {
            Some(damage) => Err(damage.into()),
            None => watched.map_err(StepError::in_build_sandbox),
        }
    }

    fn warn_of_lost_work(
        &self,
        name: &str,
        cause: Cause,
        is_resumable: bool,
        services: Services<'_>,
    ) {
        let reason = match (cause, is_resumable) {
            (Cause::User | Cause::Deadline, true) => {
                format!("did not end within {} s of SIGINT", self.grace(cause).as_secs())
            }
            (Cause::Memory(_), true) => "stayed above its memory after SIGINT".to_owned(),
            (Cause::Deadline, false) => "met the deadline and is not `resumable`".to_owned(),
            _ => return,
        };
        let but =
            if services.compiler_cache.is_some() { ", but for its finished compiles" } else { "" };
        self.reporter.warn(&format!("`{name}` {reason}, so this run's work on it is lost{but}"));
    }
}

/// Whether it is worth letting a build that must stop end in good order.
fn can_go_on(job: &Job) -> bool {
    job.action.is_resumable() || job.action.is_incremental()
}
