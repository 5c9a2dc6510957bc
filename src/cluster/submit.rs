//! Seeing a list of jobs through Slurm.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::{Duration, Instant};

use super::follow::Follower;
use super::slurm::{JobId, State};
use super::{Event, Job, Slurm, SlurmError, StepFailure};
use crate::model::{Activity, Outcome, StepId};
use crate::realise::{Context, StepResult, StepResults};
use crate::runtime::CancelToken;

/// For a job that was killed, or whose node went down.
const ATTEMPTS: usize = 3;
const READING_PAUSE: Duration = Duration::from_millis(100);
/// Slurm is asked this often at first, and ever less often up to the other.
const ASKING_PAUSES: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(30));
/// A network file system may show a job's last lines late.
const LAST_WORDS: Duration = Duration::from_secs(70);
/// Why a job waits for ever, and why it waits as any job may.
const HOPELESS: [&str; 4] =
    ["BadConstraints", "PartitionConfig", "PartitionNodeLimit", "PartitionTimeLimit"];
const USUAL: [&str; 7] =
    ["BeginTime", "Cleaning", "Dependency", "None", "Priority", "Resources", "Nodes required"];
/// How long Slurm may fail to answer, as it does while its controller restarts.
const PATIENCE: Duration = Duration::from_secs(600);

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
    /// When it was first seen to have ended, and how. `None` if Slurm has forgotten it.
    ended: Option<(Instant, Option<State>)>,
}

struct Run<'a> {
    jobs: Vec<Job>,
    /// By place in `jobs`. Whatever is in here is cancelled when the run ends.
    submitted: BTreeMap<usize, Submitted<'a>>,
    losses: Vec<usize>,
    submissions: usize,
    results: StepResults,
}

impl<'a> Submitter<'a> {
    /// Returns what became of the steps that the jobs took up.
    pub fn run(&self, jobs: Vec<Job>) -> Result<StepResults, SlurmError> {
        let mut run = Run {
            losses: vec![0; jobs.len()],
            jobs,
            submitted: BTreeMap::new(),
            submissions: 0,
            results: StepResults::new(),
        };
        let all = (0..run.jobs.len()).collect();
        let result = self.submit(&mut run, &all).and_then(|()| self.wait(&mut run));
        let cancelled = self.slurm.cancel(&Vec::from_iter(run.submitted.values().map(|it| it.id)));
        cancelled.and(result).map(|()| run.results)
    }

    /// Nothing starts until Slurm has accepted them all.
    fn submit(&self, run: &mut Run<'a>, places: &BTreeSet<usize>) -> Result<(), SlurmError> {
        let (graph, mut ids) = (self.context.graph, Vec::new());
        let has_failed =
            |id: &StepId| run.results.get(id).is_some_and(|it| it.outcome == Outcome::Failed);
        for &place in places {
            self.context.reporter.check_cancelled()?;
            let job = &mut run.jobs[place];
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
            run.submitted.insert(place, Submitted { id, follower, ended: None });
            ids.push(id);
        }
        if ids.is_empty() { Ok(()) } else { self.slurm.release(&ids) }
    }

    fn wait(&self, run: &mut Run<'a>) -> Result<(), SlurmError> {
        let task = self.context.reporter.begin(Activity::Wait, "for Slurm");
        let (started, mut answered, mut next_question) =
            (Instant::now(), Instant::now(), Instant::now());
        let mut left = 0;
        while !run.submitted.is_empty() {
            if std::mem::replace(&mut left, run.submitted.len()) != left {
                task.output(&format!("{left} of {} jobs left", run.jobs.len()));
            }
            task.check_cancelled()?;
            CancelToken::Work.sleep(READING_PAUSE)?;
            if Instant::now() >= next_question {
                match self.slurm.states() {
                    Ok(states) => {
                        answered = Instant::now();
                        self.note(run, &states)?;
                    }
                    Err(error @ SlurmError::Store(_)) => return Err(error),
                    Err(error) if answered.elapsed() > PATIENCE => return Err(error),
                    Err(error) => self.context.reporter.warn(&error.to_string()),
                }
                next_question = Instant::now()
                    + (started.elapsed() / 60).clamp(ASKING_PAUSES.0, ASKING_PAUSES.1);
            }
            // In order, so a job is found lost before those that Slurm cancelled for its sake.
            for place in Vec::from_iter(run.submitted.keys().copied()) {
                self.attend(run, place)?;
            }
        }
        Ok(())
    }

    fn note(&self, run: &mut Run<'a>, states: &BTreeMap<JobId, State>) -> Result<(), SlurmError> {
        for (&place, job) in &mut run.submitted {
            let (name, state) = (run.jobs[place].name.clone(), states.get(&job.id).cloned());
            match state {
                Some(State::Waiting { reason }) if HOPELESS.contains(&&*reason) => {
                    return Err(SlurmError::Stuck { name, reason });
                }
                Some(State::Waiting { ref reason })
                    if !USUAL.iter().any(|it| reason.starts_with(it)) =>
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
    fn give_up(&self, run: &mut Run<'a>, place: usize, remarks: Vec<String>) {
        let mut unmade = run.jobs[place].steps.clone();
        unmade.retain(|id| run.results.get(id).is_none_or(|it| it.outcome != Outcome::Built));
        run.results.extend(
            unmade
                .iter()
                .map(|&id| (id, StepResult { key: None, tree: None, outcome: Outcome::Failed })),
        );
        let message = format!("its job ended {ATTEMPTS} times without finishing");
        let hints = vec!["a node needs enough time, memory and disk, and must reach the cache, this rdrv and the working folder".to_owned()];
        if let Some(&first) = unmade.first() {
            (self.on_failure)(
                first,
                StepFailure { message, causes: remarks, hints, log_end: None },
            );
        }
    }

    fn attend(&self, run: &mut Run<'a>, place: usize) -> Result<(), SlurmError> {
        let Context { graph, reporter, sources, .. } = self.context;
        let Some(job) = run.submitted.get_mut(&place) else { return Ok(()) };
        let step = |name: &str| graph.iter().find(|(_, it)| it.name == name).map(|(id, _)| id);
        let mut has_finished = false;
        for event in job.follower.catch_up(sources.store, *reporter)? {
            match event {
                Event::Failure { step: name, failure } => step(&name)
                    .into_iter()
                    .zip([failure])
                    .for_each(|(id, it)| (self.on_failure)(id, it)),
                Event::Fate { step: name, key, outcome } => run
                    .results
                    .extend(step(&name).map(|id| (id, StepResult { key, tree: None, outcome }))),
                _ => has_finished = true,
            }
        }
        let ending = match &job.ended {
            _ if has_finished => Some(State::Succeeded),
            Some((_, Some(State::Killed))) => Some(State::Killed),
            Some((since, state)) if since.elapsed() > LAST_WORDS => {
                state.clone().or(Some(State::Killed))
            }
            _ => None,
        };
        let Some(ending) = ending else { return Ok(()) };
        let (mut is_lost, remarks) =
            (ending != State::Succeeded, Vec::from(job.follower.remarks.clone()));
        // Slurm has cancelled it for the sake of one before it, whose last words may be yet to come.
        if is_lost
            && run.jobs[place]
                .needs
                .iter()
                .any(|it| run.submitted.get(it).is_some_and(|it| it.ended.is_some()))
        {
            return Ok(());
        }
        run.submitted.remove(&place);
        run.losses[place] += usize::from(is_lost);
        if is_lost && run.losses[place] == ATTEMPTS {
            is_lost = false;
            self.give_up(run, place, remarks);
        } else if is_lost {
            let remarks = String::from_iter(remarks.iter().map(|line| format!("\n  {line}")));
            reporter.warn(&format!(
                "the job `{}` ended without finishing, and is submitted again{remarks}",
                run.jobs[place].name
            ));
        }
        let has_failed =
            |id| run.results.get(id).is_some_and(|it: &StepResult| it.outcome == Outcome::Failed);
        if !is_lost && !run.jobs[place].steps.iter().any(has_failed) {
            return Ok(());
        }

        // `afterok` can no longer hold for those after it, though some of their steps can be made.
        let mut again = BTreeSet::from([place]);
        for (later, job) in run.jobs.iter().enumerate().skip(place + 1) {
            if job.needs.iter().any(|it| again.contains(it)) && run.submitted.contains_key(&later) {
                again.insert(later);
            }
        }
        self.slurm.cancel(&Vec::from_iter(
            again.iter().filter_map(|it| Some(run.submitted.remove(it)?.id)),
        ))?;
        again.retain(|&it| is_lost || it != place);
        self.submit(run, &again)
    }
}
