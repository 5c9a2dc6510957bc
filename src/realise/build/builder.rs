//! Running a derivation in its sandbox, from its start or from its saved work.

use std::collections::{HashMap, HashSet};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use super::build_dir::{Attempt, BuildDir, Progress, Resumed};
use super::compiler_cache::{CompilerCache, Coverage};
use super::jobserver::{JobServer, JobServers};
use super::log::{Log, mentions_full_disk, mentions_no_network};
use super::machine;
use super::memory::{MemoryMeter, MemoryTracker};
use super::monitor::{BuildEnd, Monitor, Services, StopReason, grace_period, size_of};
use super::output::take_output;
use super::root::{Root, Roots};
use crate::model::{
    Action, Activity, BuildAttributes, Compiles, Cost, Derivation, Graph, StepId, TreeHash,
};
use crate::realise::context::Context;
use crate::realise::error::StepError;
use crate::realise::job::Job;
use crate::realise::resources::Share;
use crate::realise::resume::{ALL_FOLDERS, BUILD_FOLDERS, KeptDirs, SavedWork};
use crate::runtime::{Locked, SaveGuard};
use crate::sandbox::{ExitReport, Helpers, Sandbox};
use crate::store::fs;

/// A build that fails with less than this free is taken to have filled the disk.
const MIN_FREE_DISK: u64 = 1 << 20;

/// After this long a build's inputs are checked for damage while it runs, so that it fails early.
const EARLY_AUDIT: Duration = Duration::from_secs(1);

pub enum Built {
    /// With the attributes that its record keeps.
    Output(TreeHash, Option<BuildAttributes>, Cost),
    Stopped {
        reason: StopReason,
        is_saved: bool,
    },
}

/// What the builds of one run share.
#[derive(Default)]
pub struct Builder {
    pub(in crate::realise) roots: Roots,
    pub(in crate::realise) jobservers: JobServers,
    helpers: Helpers,
    compiles: Mutex<HashMap<StepId, Compiles>>,
    /// The builds that have saved work or compiles which they did not have before.
    advanced: Mutex<HashSet<StepId>>,
}

impl Builder {
    /// The hits and misses of a step in this run, if it has a compiler cache.
    pub fn compiles(&self, graph: &Graph, id: StepId) -> Option<Compiles> {
        matches!(&graph[id].action, Action::Derivation(it) if it.compiler_cache.is_some())
            .then(|| self.compiles.locked().get(&id).copied().unwrap_or_default())
    }

    pub fn has_saved_new_work(&self, id: StepId) -> bool {
        self.advanced.locked().contains(&id)
    }

    pub(in crate::realise) fn build(
        &self,
        context: &Context<'_>,
        job: &Job,
        derivation: &Derivation<TreeHash>,
        share: &Share,
        tracker: &MemoryTracker,
    ) -> Result<Built, StepError> {
        let may_load = !context.is_fresh && !job.is_rebuild;
        let root = self.roots.get(context.sources.store, derivation)?;
        let compiler_cache = CompilerCache::open(context, job.id, derivation, root.tree, may_load)?;
        let jobserver = self.jobservers.start(context, job.id, derivation, share)?;
        let services = Services {
            jobserver: jobserver.as_ref().map(|it| &*it.server),
            compiler_cache: compiler_cache.as_ref(),
        };
        let built = self.run_phases(context, job, (derivation, root), (share, tracker), services);
        drop(jobserver);

        let Some(cache) = compiler_cache else { return built };
        let Compiles { hits, misses } = cache.compiles();
        let earlier = self.compiles(context.graph, job.id).unwrap_or_default();
        let all = Compiles { hits: earlier.hits + hits, misses: earlier.misses + misses };
        self.compiles.locked().insert(job.id, all);
        let coverage = match &built {
            _ if job.is_rebuild => return built,
            Ok(Built::Output(..)) => Coverage::Complete,
            Ok(Built::Stopped { .. }) | Err(StepError::Script { .. }) => Coverage::Partial,
            // It may have been compiled from a damaged file.
            Err(_) => return built,
        };
        match cache.keep(coverage) {
            Ok(is_kept) => self.advanced.locked().extend((is_kept && misses > 0).then_some(job.id)),
            Err(error) => {
                let name = &context.graph[job.id].name;
                context.reporter.warn(&format!("the compiles of `{name}` are not kept: {error}"));
            }
        }
        built
    }

    fn run_phases(
        &self,
        context: &Context<'_>,
        job: &Job,
        (derivation, root): (&Derivation<TreeHash>, Root),
        (share, tracker): (&Share, &MemoryTracker),
        services: Services<'_>,
    ) -> Result<Built, StepError> {
        let (store, name) = (context.sources.store, &context.graph[job.id].name);
        let prepare = |resumed: Option<Resumed>| {
            let mut build_dir = BuildDir::prepare(context, root, derivation, share.jobs.len())?;
            services.jobserver.inspect(|it| it.install(&mut build_dir));
            services.compiler_cache.inspect(|it| it.install(&mut build_dir));
            let programs = &mut build_dir.spec.programs;
            programs.truncate(job.until.unwrap_or(usize::MAX));
            programs.drain(..resumed.map_or(0, |it| it.progress.phase).min(programs.len()));
            build_dir.spec.cores = machine::cores_of(&share.jobs);
            let sandbox = Sandbox::prepare(&build_dir.folders, build_dir.spec.clone())?;
            Ok(Attempt { build_dir, sandbox, resumed })
        };
        let is_resumable = derivation.is_resumable && !derivation.is_incremental;
        let resumed =
            if is_resumable { SavedWork::of(context, job).resume(prepare)? } else { None };
        let (task, started) = (context.reporter.begin(Activity::Build, name), Instant::now());
        let attempt = resumed.map_or_else(|| prepare(None), Ok)?;
        let progress = attempt.resumed.map(|it| it.progress);
        let kept_dirs = KeptDirs::of(context, job.id, derivation);
        let reuses_folders = derivation.is_incremental && (job.is_retry || !context.is_fresh);
        let kept = kept_dirs.take()?.filter(|_| reuses_folders);
        let is_fresh = progress.is_none() && kept.is_none();
        kept_dirs.restore(&attempt, kept, BUILD_FOLDERS)?;

        let kept_size = derivation.is_incremental.then(|| size_of(&attempt.folders()));
        let mut log = Log::open(store.log_path(job.key), progress.is_some(), &*task)?;
        let meter = tracker.meter(job.key, share.memory);
        let (end, peak) = self.monitor(context, job, &attempt, meter, services, &mut log)?;
        let before = progress.unwrap_or_default();
        let jobs = services.jobserver.map_or(share.jobs.len(), JobServer::peak_jobs);
        let cost = || {
            before.cost.and_then(Cost {
                milliseconds: started.elapsed().as_millis() as u64,
                peak_memory: Some(peak),
                jobs: (jobs as u64).try_into().ok(),
                bytes: None,
                work_bytes: derivation.is_long().then(|| size_of(&attempt.folders()).1),
            })
        };
        match end {
            BuildEnd::Ended(ExitReport { status: 0, .. }) if let Some(phases) = job.until => {
                kept_dirs.keep(&attempt, phases, ALL_FOLDERS)?;
                Ok(Built::Stopped { reason: StopReason::Until, is_saved: true })
            }
            BuildEnd::Ended(ExitReport { status: 0, changes, .. }) => {
                let cost = cost();
                let changes = SavedWork::of(context, job).all_changes(&attempt, changes)?;
                let taken = take_output(context, job.id, &attempt, derivation, &changes);
                if derivation.is_incremental {
                    kept_dirs.keep(&attempt, derivation.run.len(), BUILD_FOLDERS)?;
                }
                let (tree, attributes) = taken.inspect(|_| task.done())?;
                let output = Built::Output(tree, attributes, cost);
                if derivation.is_long() {
                    // At once, since the next step may need the room. A signal must not end the
                    // process meanwhile, as the record is not written yet.
                    let _guard = SaveGuard::new();
                    drop(attempt);
                } else {
                    store.session().remove_in_background(attempt);
                }
                Ok(output)
            }
            BuildEnd::Ended(ending) => {
                let (phase, log_end) = (before.phase + ending.program, log.into_last_lines());
                let room = fs::free_space(store.root()).unwrap_or(u64::MAX);
                let is_full = mentions_full_disk(&log_end) || room < MIN_FREE_DISK;
                // Many arches may fail in one run, and must leave room for the rest.
                let has_room = || !is_full && size_of(&attempt.folders()).1 < room;
                Err(StepError::Script {
                    phase: (derivation.run.get(phase).filter(|_| derivation.run.len() > 1))
                        .map(|phase| phase.name.clone()),
                    status: ending.status,
                    full_disk: is_full.then(|| store.root().to_owned()),
                    tried_network: ending.tried_network || mentions_no_network(&log_end),
                    was_resumed: !is_fresh,
                    is_kept: (derivation.is_incremental || has_room())
                        && kept_dirs.keep(&attempt, phase, ALL_FOLDERS).is_ok(),
                    log_end,
                })
            }
            BuildEnd::Interrupted(ending, reason, saving) if derivation.is_incremental => {
                let has_written = kept_size != Some(size_of(&attempt.folders()));
                kept_dirs.keep(&attempt, ending.program, ALL_FOLDERS)?;
                self.advanced.locked().extend(has_written.then_some(job.id));
                saving.done();
                Ok(Built::Stopped { reason, is_saved: true })
            }
            BuildEnd::Interrupted(ending, reason, saving) => {
                let progress = Progress { phase: before.phase + ending.program, cost: cost() };
                let saved = SavedWork::of(context, job).save(&attempt, progress, ending.changes)?;
                self.advanced.locked().extend((!saved.is_unchanged).then_some(job.id));
                saving.done();
                drop((task, saving));
                // Removing a large folder would use up the time in which the compiles are kept.
                store.session().remove_in_background(attempt);
                match reason {
                    StopReason::Deadline => SavedWork::of(context, job).push(&saved.record),
                    StopReason::Memory(_) => SavedWork::of(context, job).try_pushing(&saved.record),
                    _ => {}
                }
                Ok(Built::Stopped { reason, is_saved: true })
            }
            BuildEnd::Killed(reason) => {
                Self::warn_of_lost_work(context, name, reason, can_resume(job), services);
                store.session().remove_in_background(attempt);
                Ok(Built::Stopped { reason, is_saved: false })
            }
        }
    }

    /// The build's inputs are checked again when it has ended, so nothing is kept that was made from a damaged file.
    fn monitor<'w>(
        &self,
        context: &'w Context<'w>,
        job: &Job,
        attempt: &Attempt,
        meter: MemoryMeter<'w>,
        services: Services<'_>,
        log: &mut Log<'_>,
    ) -> Result<(BuildEnd<'w>, u64), StepError> {
        let (store, name, damage) =
            (context.sources.store, &context.graph[job.id].name, OnceLock::new());
        let work = can_resume(job).then(|| attempt.folders());
        let monitor = Monitor { context, name, meter, services, damage: &damage, work };
        let audit = || attempt.build_dir.audit(store).map_err(|it| _ = damage.set(it));
        let running = attempt.sandbox.start(&self.helpers)?;
        let ending = std::thread::scope(|scope| {
            let (_is_running, has_ended) = mpsc::channel::<()>();
            scope.spawn(move || {
                (has_ended.recv_timeout(EARLY_AUDIT) == Err(RecvTimeoutError::Timeout)).then(audit)
            });
            monitor.run(running, log)
        });
        let _ = audit();
        match damage.into_inner() {
            Some(damage) => Err(damage.into()),
            None => ending.map_err(StepError::in_build_sandbox),
        }
    }

    fn warn_of_lost_work(
        context: &Context<'_>,
        name: &str,
        reason: StopReason,
        is_resumable: bool,
        services: Services<'_>,
    ) {
        let what = match (reason, is_resumable) {
            (StopReason::User | StopReason::Deadline, true)
                if context.deadline.is_some_and(|it| it.has_passed()) =>
            {
                "did not end between SIGINT and the deadline".to_owned()
            }
            (StopReason::User | StopReason::Deadline, true) => {
                format!(
                    "did not end within {} s of SIGINT",
                    grace_period(context, reason).as_secs()
                )
            }
            (StopReason::Memory(_), true) => "stayed above its memory after SIGINT".to_owned(),
            (StopReason::Deadline, false) => {
                "was stopped at the deadline and is not `resumable`".to_owned()
            }
            _ => return,
        };
        let but = if services.compiler_cache.is_some() {
            ", except for its finished compiles"
        } else {
            ""
        };
        context.reporter.warn(&format!("`{name}` {what}, so this run's work on it is lost{but}"));
    }
}

/// Whether a stopped build can use its folders again, so that it is worth waiting for a clean end.
fn can_resume(job: &Job) -> bool {
    job.action.is_resumable() || job.action.is_incremental()
}
