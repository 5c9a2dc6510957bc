//! One run: the scheduler, and the threads that work for it.

use std::collections::HashMap;
use std::sync::mpsc;
use std::thread::Scope;
use std::time::{Duration, Instant};

use super::budget::{Demand, Share};
use super::estimate::Estimate;
use super::execute::{Executed, Job};
use super::gauge::{Gauge, Overrun};
use super::recorder::Recorder;
use super::scheduler::Scheduler;
use super::supply::{Precedence, Supply};
use super::uploader::{UPLOADERS, Upload, Uploader};
use super::watch::Cause;
use super::{Fate, Fates, Realiser, StepError};
use crate::model::{Action, Key, Outcome, Record, StepId};
use crate::store::StoreError;

const REBALANCE_INTERVAL: Duration = Duration::from_millis(50);

struct Run<'scope, 'env> {
    realiser: &'env Realiser<'env>,
    scope: &'scope Scope<'scope, 'env>,
    recorder: Recorder<'scope, 'env>,
    uploader: &'env Uploader,
    gauge: &'env Gauge,
    /// Read when the first build turns up, so that a run with nothing to do does not pay for them.
    estimates: Option<HashMap<StepId, Estimate>>,
    on_failure: &'env dyn Fn(StepId, StepError),
    precedence: Precedence,
    /// What this run has made, and what became of the rest that it began. Records reach the
    /// store a moment later.
    attempted: HashMap<Key, Result<Record, Outcome>>,
    /// Whether a tree that later keys rest on has turned out not to be had.
    needs_another_pass: bool,
    has_enough_disk: bool,
    has_failed: bool,
}

impl Realiser<'_> {
    /// Makes `roots` and all that they need. A step's failure goes to `on_failure` at once, and
    /// the steps that are running then may finish. Returns when all uploads have ended too.
    pub fn realise(
        &self,
        roots: &[StepId],
        on_failure: &dyn Fn(StepId, StepError),
    ) -> Result<Fates, StoreError> {
        let precedence = match self.caches.is_empty() {
            true => Precedence::Store,
            false => {
                let steps = self.graph.closure(roots.iter().copied());
                let (precedence, survey) = self.survey(&steps)?;
                self.copy_local_sources(&steps, &survey);
                precedence
            }
        };
        let (uploader, gauge) = (Uploader::default(), Gauge::new(self.limits.memory));
        std::thread::scope(|scope| {
            for _ in 0..if self.caches.is_pushing() { UPLOADERS } else { 0 } {
                scope.spawn(|| uploader.work(self));
            }
            let recorder = Recorder::start(scope, self);
            let (attempted, uploader) = (HashMap::new(), &uploader);
            let mut run = Run {
                realiser: self,
                scope,
                recorder,
                uploader,
                gauge: &gauge,
                estimates: None,
                on_failure,
                precedence,
                attempted,
                needs_another_pass: false,
                has_enough_disk: false,
                has_failed: false,
            };
            let fates = run.passes(roots);
            uploader.close();
            run.recorder.finish().and(fates)
        })
    }
}

impl<'env> Run<'_, 'env> {
    /// A step that a cache fails to deliver is built instead, and may come out differently. So the
    /// keys after it are worked out anew, by going over the graph again.
    fn passes(&mut self, roots: &[StepId]) -> Result<Fates, StoreError> {
        let mut fates = self.pass(roots)?;
        while std::mem::take(&mut self.needs_another_pass) && self.may_start() {
            for (id, fate) in self.pass(roots)? {
                let is_old_news = |old: &Fate| match fate.outcome {
                    Outcome::Present => (old.key, old.tree) == (fate.key, fate.tree),
                    Outcome::Skipped => matches!(old.outcome, Outcome::Failed | Outcome::Suspended),
                    _ => false,
                };
                if !fates.get(&id).is_some_and(is_old_news) {
                    fates.insert(id, fate);
                }
            }
        }
        Ok(fates)
    }

    fn may_start(&self) -> bool {
        !self.realiser.is_stopping() && (self.realiser.keep_going || !self.has_failed)
    }

    fn pass(&mut self, roots: &[StepId]) -> Result<Fates, StoreError> {
        let realiser = self.realiser;
        let mut scheduler = Scheduler::new(realiser.graph, roots, realiser.limits);
        self.estimates = None;
        let (sender, receiver) = mpsc::channel();
        let mut rebalanced = Instant::now();
        loop {
            while let jobs @ [_, ..] = &scheduler.take_unblocked()[..] {
                for (job, supply) in jobs.iter().zip(realiser.supplies(jobs, self.precedence)?) {
                    self.settle(&mut scheduler, job.clone(), supply)?;
                }
            }
            if self.may_start()
                && let Some((job, grant)) = scheduler.start_next()
            {
                if self.attempted.contains_key(&job.key) {
                    self.settle(&mut scheduler, job, Supply::None)?;
                } else if let Err(error) = self.check_disk_once(&scheduler, &job) {
                    self.finish(&mut scheduler, job, Err(error));
                } else {
                    let (sender, gauge) = (sender.clone(), self.gauge);
                    self.scope.spawn(move || {
                        sender.send((realiser.execute(&job, &grant, gauge), job)).is_ok()
                    });
                }
                continue;
            }
            if !scheduler.is_running() {
                return Ok(scheduler.into_fates());
            }
            if rebalanced.elapsed() >= REBALANCE_INTERVAL {
                realiser.rebalance(&mut scheduler, self.may_start());
                rebalanced = Instant::now();
            } else if let Ok((result, job)) = receiver.recv_timeout(REBALANCE_INTERVAL) {
                self.finish(&mut scheduler, job, result);
            }
        }
    }

    /// Only now is it certain that something long has to be built.
    fn check_disk_once(&mut self, scheduler: &Scheduler<'_>, job: &Job) -> Result<(), StepError> {
        if job.action.is_resumable() && job.offered.is_none() && !self.has_enough_disk {
            self.realiser.check_disk(&scheduler.unknown())?;
            self.has_enough_disk = true;
        }
        Ok(())
    }

    /// Here is the early cutoff: an input that was made again to the same tree leaves the key, and
    /// so the record, as it was.
    fn settle(
        &mut self,
        scheduler: &mut Scheduler<'_>,
        job: Job,
        supply: Supply,
    ) -> Result<(), StoreError> {
        match (self.attempted.get(&job.key).cloned(), supply) {
            (Some(Err(outcome)), _) => scheduler.end(job.id, outcome, None),
            (Some(Ok(record)), _) | (None, Supply::Store(record)) => {
                self.accept(scheduler, &job, record, Outcome::Present)
            }
            (None, Supply::Cache(record)) => {
                self.realiser.sources.store.add_note(&record)?;
                self.recorder.remember(job.id, record.clone());
                let tree = record.tree;
                self.upload(scheduler, &job, record, false);
                scheduler.offer(Job { offered: Some(tree), ..job }, tree);
            }
            (None, Supply::Project(tree)) => scheduler.offer(job, tree),
            (None, Supply::None) => {
                let demand = self.demand(scheduler, &job)?;
                scheduler.require(Job { demand, ..job });
            }
        }
        Ok(())
    }

    fn demand(&mut self, scheduler: &mut Scheduler<'_>, job: &Job) -> Result<Demand, StoreError> {
        if self.estimates.is_none() && matches!(job.action, Action::Derivation(_)) {
            let estimates = self.realiser.estimates(&scheduler.unknown())?;
            scheduler.weigh(|id| estimates.get(&id).map_or(0, |it| it.milliseconds));
            self.estimates = Some(estimates);
        }
        let estimate = self.estimates.as_ref().and_then(|all| all.get(&job.id));
        let demand = estimate.map(|it| it.demand).unwrap_or_default();
        Ok(self.realiser.saved_costs(job)?.into_iter().fold(demand, Demand::at_least))
    }

    fn accept(
        &mut self,
        scheduler: &mut Scheduler<'_>,
        job: &Job,
        record: Record,
        outcome: Outcome,
    ) {
        if job.offered.is_some_and(|offered| offered != record.tree) {
            // Another step of this key has been made meanwhile, and differently.
            self.attempted.insert(job.key, Ok(record));
            return self.withdraw(scheduler, job);
        }
        self.recorder.remember(job.id, record.clone());
        scheduler.end(job.id, outcome, Some(record.tree));
        self.upload(scheduler, job, record, true);
    }

    fn withdraw(&mut self, scheduler: &mut Scheduler<'_>, job: &Job) {
        self.needs_another_pass = true;
        scheduler.end(job.id, Outcome::Skipped, None);
    }

    fn upload(&self, scheduler: &Scheduler<'_>, job: &Job, record: Record, is_in_store: bool) {
        let realiser = self.realiser;
        if realiser.caches.is_pushing() && realiser.is_cacheable(job.id) {
            let inputs = || {
                realiser
                    .graph
                    .inputs(job.id)
                    .into_iter()
                    .map(|input| scheduler.known(input))
                    .collect()
            };
            let cut_from = job.action.only_rearranges().then(inputs).flatten();
            let record = Record { name: realiser.graph[job.id].name.clone(), ..record };
            self.uploader.add(Upload { record, is_in_store, cut_from });
        }
    }

    fn finish(
        &mut self,
        scheduler: &mut Scheduler<'_>,
        job: Job,
        result: Result<Executed<'env>, StepError>,
    ) {
        let realiser = self.realiser;
        let outcome = match result {
            Ok(Executed::Made { record, lock, outcome }) => {
                lock.into_iter().for_each(|lock| self.recorder.add(record.clone(), lock));
                self.attempted.insert(job.key, Ok(record.clone()));
                return self.accept(scheduler, &job, record, outcome);
            }
            Ok(Executed::Withdrawn) => return self.withdraw(scheduler, &job),
            Ok(Executed::Stopped { cause: Cause::Memory(overrun), .. }) => {
                let share = scheduler.share(job.id).map(|(share, _)| share);
                match share.and_then(|share| realiser.demand_after(&job, share, overrun)) {
                    Some(demand) => {
                        scheduler.require(Job { demand, is_retry: true, ..job });
                        return;
                    }
                    None => self.fail(&job, StepError::Memory(overrun)),
                }
            }
            Ok(Executed::Stopped { is_saved: true, .. }) => Outcome::Suspended,
            Ok(Executed::Stopped { is_saved: false, .. }) => Outcome::Skipped,
            Err(error) if realiser.is_stopping() && error.may_be_interruption() => Outcome::Skipped,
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

impl Realiser<'_> {
    fn is_stopping(&self) -> bool {
        self.reporter.check_cancelled().is_err() || self.deadline.is_some_and(|it| it.has_come())
    }

    /// What to try a build with that has passed its memory. `None` if nothing would help.
    pub(super) fn demand_after(
        &self,
        job: &Job,
        share: &Share,
        overrun: Overrun,
    ) -> Option<Demand> {
        let Overrun { used, limit } = overrun;
        let (demand, remedy) = match share.jobs.len() {
            1 if used > limit || share.memory >= self.limits.memory.0 => return None,
            1 => {
                let whole = Demand { memory_per_job: self.limits.memory.0, most_jobs: 1 };
                (whole, "when it can have all of that".to_owned())
            }
            jobs => {
                let halved = Demand { most_jobs: jobs / 2, ..job.demand };
                (halved, format!("with half the jobs: {} instead of {jobs}", jobs / 2))
            }
        };
        self.reporter.warn(&format!(
            "`{}` was stopped at {used} of memory, as builds may have {limit} together; retrying {remedy}",
            self.graph[job.id].name
        ));
        Some(demand)
    }
}
