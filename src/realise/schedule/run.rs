//! One run: the scheduler, and the threads that work for it.

use std::collections::{BTreeSet, HashMap};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::Scope;
use std::time::{Duration, Instant};

use super::attributes;
use super::availability::{Availability, Prefer};
use super::estimate::{Estimate, demand_after_overrun, demand_after_resuming, estimates};
use super::execute::{Executed, execute};
use super::preflight::check_disk;
use super::rebalance::rebalance;
use super::recorder::Recorder;
use super::scheduler::{Scheduler, StepResult, StepResults};
use super::survey::Survey;
use super::uploader::{UPLOADERS, Upload, Uploader};
use crate::model::{Action, Activity, Key, Outcome, Record, Source, StepId};
use crate::realise::build::{Builder, MemoryTracker, StopReason};
use crate::realise::context::Context;
use crate::realise::error::StepError;
use crate::realise::job::Job;
use crate::realise::resources::Demand;
use crate::realise::resume::SavedWork;
use crate::store::StoreError;

const REBALANCE_INTERVAL: Duration = Duration::from_millis(50);

type Ended<'a> = (Result<Executed<'a>, StepError>, Job);

struct Run<'scope, 'env> {
    context: &'env Context<'env>,
    builder: &'env Builder,
    scope: &'scope Scope<'scope, 'env>,
    recorder: Recorder<'scope, 'env>,
    uploader: &'env Uploader,
    tracker: &'env MemoryTracker,
    /// Read when the first build is needed, so that a run with nothing to do does not pay for them.
    estimates: Option<HashMap<StepId, Estimate>>,
    on_failure: &'env dyn Fn(StepId, StepError),
    prefer: Prefer,
    /// The result of each key that this run has attempted. The store has a record only a moment later.
    attempted: HashMap<Key, Result<Record, Outcome>>,
    /// Set when a tree that later keys depend on turns out to be unavailable.
    needs_another_pass: bool,
    has_enough_disk: bool,
    has_failed: bool,
}

/// Makes `roots` and all that they need. A step's failure goes to `on_failure` at once, and
/// the steps that are running then may finish. Returns when all uploads have ended too.
pub fn realise(
    context: &Context<'_>,
    builder: &Builder,
    roots: &[StepId],
    on_failure: &dyn Fn(StepId, StepError),
) -> Result<StepResults, StoreError> {
    let prefer = if context.caches.is_empty() {
        Prefer::Store
    } else {
        let survey = Survey::take(context, roots)?;
        copy_local_sources(context, &survey);
        survey.prefer
    };
    let (uploader, tracker) = (Uploader::default(), MemoryTracker::new(context.limits.memory));
    let results = std::thread::scope(|scope| {
        for _ in 0..if context.caches.is_pushing() { UPLOADERS } else { 0 } {
            scope.spawn(|| uploader.work(context));
        }
        let recorder = Recorder::start(scope, context);
        let (attempted, uploader) = (HashMap::new(), &uploader);
        let mut run = Run {
            context,
            builder,
            scope,
            recorder,
            uploader,
            tracker: &tracker,
            estimates: None,
            on_failure,
            prefer,
            attempted,
            needs_another_pass: false,
            has_enough_disk: false,
            has_failed: false,
        };
        let results = run.passes(roots);
        uploader.close();
        run.recorder.finish().and(results)
    });
    context.caches.finish_pushes();
    results
}

impl<'env> Run<'_, 'env> {
    /// A step that a cache fails to deliver is built instead, and may come out differently. So the
    /// keys after it are worked out anew, by going over the graph again.
    fn passes(&mut self, roots: &[StepId]) -> Result<StepResults, StoreError> {
        let mut results = self.pass(roots)?;
        while std::mem::take(&mut self.needs_another_pass) && self.may_start() {
            for (id, result) in self.pass(roots)? {
                let is_unchanged = |old: &StepResult| match result.outcome {
                    Outcome::Present => (old.key, old.tree) == (result.key, result.tree),
                    Outcome::Skipped => matches!(old.outcome, Outcome::Failed | Outcome::Suspended),
                    _ => false,
                };
                if !results.get(&id).is_some_and(is_unchanged) {
                    results.insert(id, result);
                }
            }
        }
        Ok(results)
    }

    fn may_start(&self) -> bool {
        !self.context.is_stopping() && (self.context.keep_going || !self.has_failed)
    }

    fn pass(&mut self, roots: &[StepId]) -> Result<StepResults, StoreError> {
        let mut scheduler = Scheduler::new(self.context.graph, roots, self.context.limits);
        self.estimates = None;
        let (sender, receiver) = mpsc::channel();
        if let Err(error) = self.schedule(&mut scheduler, sender, &receiver) {
            // The steps that are running may be hours from their end, and must still get their records.
            if scheduler.is_running() {
                self.context.reporter.warn(&format!("no more steps are started: {error}"));
            }
            receiver.into_iter().for_each(|(result, job)| self.finish(&mut scheduler, job, result));
            return Err(error);
        }
        Ok(scheduler.into_results())
    }

    fn schedule(
        &mut self,
        scheduler: &mut Scheduler<'_>,
        sender: Sender<Ended<'env>>,
        receiver: &Receiver<Ended<'env>>,
    ) -> Result<(), StoreError> {
        let context = self.context;
        let mut rebalanced = Instant::now();
        loop {
            while let jobs @ [_, ..] = &scheduler.take_unblocked()[..] {
                for (job, availability) in
                    jobs.iter().zip(Availability::of_all(context, jobs, self.prefer)?)
                {
                    self.enqueue(scheduler, job.clone(), availability)?;
                }
            }
            if self.may_start()
                && let Some((job, grant)) = scheduler.start_next()
            {
                if self.attempted.contains_key(&job.key) {
                    self.enqueue(scheduler, job, Availability::Missing)?;
                } else if let Err(error) = self.check_disk_once(scheduler, &job) {
                    self.finish(scheduler, job, Err(error));
                } else {
                    let (sender, builder, tracker) = (sender.clone(), self.builder, self.tracker);
                    self.scope.spawn(move || {
                        sender.send((execute(context, builder, &job, &grant, tracker), job)).is_ok()
                    });
                }
                continue;
            }
            if !scheduler.is_running() {
                return Ok(());
            }
            if rebalanced.elapsed() >= REBALANCE_INTERVAL {
                rebalance(context, self.builder, scheduler, self.may_start());
                rebalanced = Instant::now();
            } else if let Ok((result, job)) = receiver.recv_timeout(REBALANCE_INTERVAL) {
                self.finish(scheduler, job, result);
            }
        }
    }

    /// Checked only when a long build starts, since until then it may turn out to be cached.
    fn check_disk_once(&mut self, scheduler: &Scheduler<'_>, job: &Job) -> Result<(), StepError> {
        if job.action.is_resumable() && job.offered.is_none() && !self.has_enough_disk {
            check_disk(self.context, &scheduler.unknown())?;
            self.has_enough_disk = true;
        }
        Ok(())
    }

    /// Tells the scheduler how a job can be had. This is the early cutoff: an input that was rebuilt
    /// to the same tree leaves the job's key unchanged, so its record is found.
    fn enqueue(
        &mut self,
        scheduler: &mut Scheduler<'_>,
        job: Job,
        availability: Availability,
    ) -> Result<(), StoreError> {
        match (self.attempted.get(&job.key).cloned(), availability) {
            (Some(Err(outcome)), _) => scheduler.end(job.id, outcome, None),
            (Some(Ok(record)), _) | (None, Availability::Store(record)) => {
                self.accept(scheduler, &job, record, Outcome::Present)
            }
            (None, Availability::Cache(record)) => {
                self.context.sources.store.remote_records.add(&record)?;
                self.recorder.add_to_history(job.id, record.clone());
                let tree = record.tree;
                self.upload(scheduler, &job, record.clone(), false);
                scheduler.offer(Job { offered: Some(tree), ..job }, tree, Some(&record));
            }
            (None, Availability::Project(tree)) => scheduler.offer(job, tree, None),
            (None, Availability::Missing) => {
                let job = attributes::complete(self.context, scheduler.walk(), job);
                let demand = self.demand(scheduler, &job)?;
                scheduler.require(Job { demand, ..job });
            }
        }
        Ok(())
    }

    fn demand(&mut self, scheduler: &mut Scheduler<'_>, job: &Job) -> Result<Demand, StoreError> {
        if self.estimates.is_none() && matches!(job.action, Action::Derivation(_)) {
            let estimates = estimates(self.context, &scheduler.unknown())?;
            scheduler.weigh(|id| estimates.get(&id).map_or(0, |it| it.milliseconds));
            self.estimates = Some(estimates);
        }
        let estimate = self.estimates.as_ref().and_then(|all| all.get(&job.id));
        let demand = estimate.map(|it| it.demand).unwrap_or_default();
        Ok(SavedWork::of(self.context, job)
            .costs()?
            .into_iter()
            .fold(demand, demand_after_resuming))
    }

    fn accept(
        &mut self,
        scheduler: &mut Scheduler<'_>,
        job: &Job,
        record: Record,
        outcome: Outcome,
    ) {
        if job.offered.is_some_and(|offered| offered != record.tree) {
            // Another step with this key has been made meanwhile, and gave a different tree.
            self.attempted.insert(job.key, Ok(record));
            return self.withdraw(scheduler, job);
        }
        self.recorder.add_to_history(job.id, record.clone());
        scheduler.end(job.id, outcome, Some(&record));
        self.upload(scheduler, job, record, true);
    }

    fn withdraw(&mut self, scheduler: &mut Scheduler<'_>, job: &Job) {
        self.needs_another_pass = true;
        scheduler.end(job.id, Outcome::Skipped, None);
    }

    fn upload(&self, scheduler: &Scheduler<'_>, job: &Job, record: Record, is_in_store: bool) {
        let context = self.context;
        if context.caches.is_pushing() && context.is_cacheable(job.id) {
            let inputs = || {
                context
                    .graph
                    .inputs(job.id)
                    .into_iter()
                    .map(|input| scheduler.known(input))
                    .collect()
            };
            let derived_from = job.action.only_rearranges().then(inputs).flatten();
            let record = Record { name: context.graph[job.id].name.clone(), ..record };
            self.uploader.add(Upload { record, is_in_store, derived_from });
        }
    }

    fn finish(
        &mut self,
        scheduler: &mut Scheduler<'_>,
        job: Job,
        result: Result<Executed<'env>, StepError>,
    ) {
        let context = self.context;
        let outcome = match result {
            Ok(Executed::Made { record, lock, outcome }) => {
                let record = *record;
                lock.into_iter().for_each(|lock| self.recorder.add(record.clone(), lock));
                self.attempted.insert(job.key, Ok(record.clone()));
                return self.accept(scheduler, &job, record, outcome);
            }
            Ok(Executed::Withdrawn) => return self.withdraw(scheduler, &job),
            Ok(Executed::Stopped { reason: StopReason::Memory(overrun), .. }) => {
                let share = scheduler.share(job.id).map(|(share, _)| share);
                match share.and_then(|share| demand_after_overrun(context, &job, share, overrun)) {
                    Some(demand) => {
                        scheduler.require(Job { demand, is_retry: true, ..job });
                        return;
                    }
                    None => self.fail(&job, StepError::Memory(overrun)),
                }
            }
            Ok(Executed::Stopped { is_saved: true, .. }) => Outcome::Suspended,
            Ok(Executed::Stopped { is_saved: false, .. }) => Outcome::Skipped,
            Err(error) if context.is_stopping() && error.may_be_cancellation() => Outcome::Skipped,
            Err(error) => self.fail(&job, error),
        };
        self.attempted.insert(job.key, Err(outcome));
        scheduler.end(job.id, outcome, None);
    }

    fn fail(&mut self, job: &Job, error: StepError) -> Outcome {
        self.has_failed = true;
        (self.on_failure)(job.id, error);
        Outcome::Failed
    }
}

/// Copies the local sources that a step may read into the store now. Hours later they may have been edited.
fn copy_local_sources(context: &Context<'_>, survey: &Survey) {
    for id in BTreeSet::from_iter(survey.missing().flat_map(|id| context.graph.file_inputs(id))) {
        let step = &context.graph[id];
        if let Action::Source(source @ Source::Local { .. }) = &step.action
            && matches!(survey.found.get(&id), Some((_, Availability::Project(_))))
        {
            // After a failure the source's own step tries again, and reports the error as that step's.
            let _ = crate::source::fetch(
                context.sources,
                source,
                &*context.reporter.begin(Activity::Assemble, &step.name),
            );
        }
    }
}
