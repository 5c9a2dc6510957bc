//! Submitting jobs to Slurm, following them, and resubmitting those that are lost.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::{Duration, Instant};

use super::event::{Event, StepFailure};
use super::follow::Follower;
use super::jobs::Job;
use super::slurm::{JobId, Slurm, SlurmError, State};
use crate::model::{Activity, Outcome, StepId};
use crate::realise::{Context, StepResult, StepResults};
use crate::runtime::CancelToken;

/// For a job that was killed, or whose node went down.
const ATTEMPTS: usize = 3;
const READ_INTERVAL: Duration = Duration::from_millis(100);
/// The shortest and the longest time between two calls of `squeue`. It grows with the age of the run.
const POLL_INTERVALS: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(30));
/// A network file system may show a job's last lines late.
const OUTPUT_DELAY: Duration = Duration::from_secs(70);
/// Slurm's reasons for a job that will never start.
const FATAL_REASONS: [&str; 4] =
    ["BadConstraints", "PartitionConfig", "PartitionNodeLimit", "PartitionTimeLimit"];
/// Slurm's reasons for a wait that needs no warning.
const NORMAL_REASONS: [&str; 7] =
    ["BeginTime", "Cleaning", "Dependency", "None", "Priority", "Resources", "Nodes required"];
/// How long Slurm may fail to answer, as it does while its controller restarts.
const CONTROLLER_TIMEOUT: Duration = Duration::from_secs(600);

pub struct Submitter<'a> {
    pub context: &'a Context<'a>,
    pub slurm: &'a Slurm,
    /// The script of a job with these steps.
    pub script: &'a dyn Fn(&[StepId]) -> String,
    pub secrets: &'a [(&'a str, String)],
    /// Where the jobs write. The nodes must see it.
    pub folder: &'a Path,
    pub on_failure: &'a dyn Fn(StepId, StepFailure),
}

struct Submitted<'a> {
    id: JobId,
    follower: Follower<'a>,
    /// When the job was first seen to have ended, and its state, unless Slurm has forgotten the job.
    ended: Option<(Instant, Option<State>)>,
}

struct Run<'a> {
    jobs: Vec<Job>,
    /// By index in `jobs`. Jobs that are still in here are cancelled when the run ends.
    submitted: BTreeMap<usize, Submitted<'a>>,
    lost_attempts: Vec<usize>,
    submissions: usize,
    results: StepResults,
}

impl<'a> Submitter<'a> {
    /// Returns the results of the steps that the jobs attempted.
    pub fn run(&self, jobs: Vec<Job>) -> Result<StepResults, SlurmError> {
        let mut run = Run {
            lost_attempts: vec![0; jobs.len()],
            jobs,
            submitted: BTreeMap::new(),
            submissions: 0,
            results: StepResults::new(),
        };
        let all = (0..run.jobs.len()).collect();
        let result = self.submit(&mut run, &all).and_then(|()| self.wait(&mut run));
        let cancelled = self.slurm.cancel(&Vec::from_iter(run.submitted.values().map(|it| it.id)));
        let swept = self.slurm.strays(self.folder).and_then(|ids| self.slurm.cancel(&ids));
        cancelled.and(result).and(swept).map(|()| run.results)
    }

    /// Nothing starts until Slurm has accepted them all.
    fn submit(&self, run: &mut Run<'a>, indices: &BTreeSet<usize>) -> Result<(), SlurmError> {
        let (graph, mut ids) = (self.context.graph, Vec::new());
        let has_failed =
            |id: &StepId| run.results.get(id).is_some_and(|it| it.outcome == Outcome::Failed);
        for &index in indices {
            self.context.reporter.check_cancelled()?;
            let job = &mut run.jobs[index];
            job.steps.retain(|&id| !graph.depends_on(id, has_failed));
            if job.steps.is_empty() {
                continue;
            }
            let after: Vec<_> =
                job.needs.iter().filter_map(|it| Some(run.submitted.get(it)?.id)).collect();
            run.submissions += 1;
            let output = self.folder.join(run.submissions.to_string());
            let follower = Follower::new(output.clone(), self.context.sources.store)?;
            let id = self.slurm.submit(
                job,
                &(self.script)(&job.steps),
                &output,
                &after,
                self.secrets,
            )?;
            run.submitted.insert(index, Submitted { id, follower, ended: None });
            ids.push(id);
        }
        if ids.is_empty() { Ok(()) } else { self.slurm.release(&ids) }
    }

    fn wait(&self, run: &mut Run<'a>) -> Result<(), SlurmError> {
        let task = self.context.reporter.begin(Activity::Wait, "for Slurm");
        let (started, mut answered, mut next_poll) =
            (Instant::now(), Instant::now(), Instant::now());
        let mut left = 0;
        while !run.submitted.is_empty() {
            if std::mem::replace(&mut left, run.submitted.len()) != left {
                task.output(&format!("{left} of {} jobs left", run.jobs.len()));
            }
            task.check_cancelled()?;
            CancelToken::Work.sleep(READ_INTERVAL)?;
            if Instant::now() >= next_poll {
                match self.slurm.states() {
                    Ok(states) => {
                        answered = Instant::now();
                        self.update_states(run, &states)?;
                    }
                    Err(error @ SlurmError::Store(_)) => return Err(error),
                    Err(error) if answered.elapsed() > CONTROLLER_TIMEOUT => return Err(error),
                    Err(error) => self.context.reporter.warn(&error.to_string()),
                }
                next_poll = Instant::now()
                    + (started.elapsed() / 60).clamp(POLL_INTERVALS.0, POLL_INTERVALS.1);
            }
            // In order, so that a lost job is handled before the dependents that Slurm cancelled because of it.
            for index in Vec::from_iter(run.submitted.keys().copied()) {
                self.process_job(run, index)?;
            }
        }
        Ok(())
    }

    fn update_states(
        &self,
        run: &mut Run<'a>,
        states: &BTreeMap<JobId, State>,
    ) -> Result<(), SlurmError> {
        for (&index, job) in &mut run.submitted {
            let (name, state) = (run.jobs[index].name.clone(), states.get(&job.id).cloned());
            match state {
                Some(State::Waiting { reason }) if FATAL_REASONS.contains(&&*reason) => {
                    return Err(SlurmError::Stuck { name, reason });
                }
                Some(State::Waiting { ref reason })
                    if !NORMAL_REASONS.iter().any(|it| reason.starts_with(it)) =>
                {
                    self.context.reporter.warn(&format!("Slurm is holding back a job: {reason}"));
                }
                _ => {}
            }
            let has_ended = !matches!(state, Some(State::Waiting { .. } | State::Running));
            job.ended = has_ended.then(|| job.ended.take().unwrap_or((Instant::now(), state)));
        }
        Ok(())
    }

    /// Fails the steps that the job has not made.
    fn give_up(&self, run: &mut Run<'a>, index: usize, stray_lines: Vec<String>) {
        let mut unmade = run.jobs[index].steps.clone();
        unmade.retain(|id| run.results.get(id).is_none_or(|it| it.outcome != Outcome::Built));
        run.results.extend(unmade.iter().map(|&id| {
            (id, StepResult { key: None, tree: None, outcome: Outcome::Failed, cost: None })
        }));
        let message = format!("its job ended {ATTEMPTS} times without finishing");
        let hints = vec!["a node needs enough time, memory and disk, and must reach the cache, this rdrv and the working folder".to_owned()];
        if let Some(&first) = unmade.first() {
            (self.on_failure)(
                first,
                StepFailure { message, causes: stray_lines, hints, log_end: None },
            );
        }
    }

    fn process_job(&self, run: &mut Run<'a>, index: usize) -> Result<(), SlurmError> {
        let Context { graph, reporter, sources, .. } = self.context;
        let Some(job) = run.submitted.get_mut(&index) else { return Ok(()) };
        let step = |name: &str| graph.iter().find(|(_, it)| it.name == name).map(|(id, _)| id);
        let mut has_finished = false;
        for event in job.follower.catch_up(sources.store, *reporter)? {
            match event {
                Event::Failure { step: name, failure } => step(&name)
                    .into_iter()
                    .zip([failure])
                    .for_each(|(id, it)| (self.on_failure)(id, it)),
                Event::StepEnded { step: name, key, outcome } => run.results.extend(
                    step(&name).map(|id| (id, StepResult { key, tree: None, outcome, cost: None })),
                ),
                _ => has_finished = true,
            }
        }
        let ending = match &job.ended {
            _ if has_finished => Some(State::Succeeded),
            Some((_, Some(State::Killed))) => Some(State::Killed),
            Some((since, state)) if since.elapsed() > OUTPUT_DELAY => {
                state.clone().or(Some(State::Killed))
            }
            _ => None,
        };
        let Some(ending) = ending else { return Ok(()) };
        let (mut is_lost, stray_lines) =
            (ending != State::Succeeded, Vec::from(job.follower.stray_lines.clone()));
        // Slurm cancelled this job because of a dependency, whose last output may not have arrived yet.
        if is_lost
            && run.jobs[index]
                .needs
                .iter()
                .any(|it| run.submitted.get(it).is_some_and(|it| it.ended.is_some()))
        {
            return Ok(());
        }
        run.submitted.remove(&index);
        run.lost_attempts[index] += usize::from(is_lost);
        if is_lost && run.lost_attempts[index] == ATTEMPTS {
            is_lost = false;
            self.give_up(run, index, stray_lines);
        } else if is_lost {
            let stray_lines =
                String::from_iter(stray_lines.iter().map(|line| format!("\n  {line}")));
            reporter.warn(&format!(
                "the job `{}` ended without finishing, and is submitted again{stray_lines}",
                run.jobs[index].name
            ));
        }
        let has_failed =
            |id| run.results.get(id).is_some_and(|it: &StepResult| it.outcome == Outcome::Failed);
        if !is_lost && !run.jobs[index].steps.iter().any(has_failed) {
            return Ok(());
        }

        // The dependent jobs' `afterok` can no longer hold, though some of their steps can still be made.
        let mut again = BTreeSet::from([index]);
        for (later, job) in run.jobs.iter().enumerate().skip(index + 1) {
            if job.needs.iter().any(|it| again.contains(it)) && run.submitted.contains_key(&later) {
                again.insert(later);
            }
        }
        self.slurm.cancel(&Vec::from_iter(
            again.iter().filter_map(|it| Some(run.submitted.remove(it)?.id)),
        ))?;
        again.retain(|&it| is_lost || it != index);
        self.submit(run, &again)
    }
}
