//! Slurm's commands. None of them needs its accounting database.

use std::cell::{Cell, OnceCell};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use super::jobs::Job;
use crate::model::{Cancelled, Diagnostic};
use crate::runtime::{self, CancelToken, retry};
use crate::store::StoreError;

pub type JobId = u64;

const CLUSTER_VARIABLES: [&str; 2] = ["SLURM_CLUSTERS", "SBATCH_CLUSTERS"];

#[derive(Debug, thiserror::Error)]
pub enum SlurmError {
    #[error("cannot run `{program}`")]
    NotFound { program: String, source: io::Error },
    #[error("`{program}` failed: {stderr}")]
    Failed { program: String, stderr: String },
    #[error("Slurm will never start the job `{name}`: {reason}")]
    Stuck { name: String, reason: String },
    #[error("cannot cancel the jobs {ids}")]
    CancelFailed { ids: String, source: Box<SlurmError> },
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl From<Cancelled> for SlurmError {
    fn from(cancelled: Cancelled) -> Self {
        Self::Store(cancelled.into())
    }
}

impl Diagnostic for SlurmError {
    fn hint(&self) -> Option<String> {
        let hint = match self {
            Self::NotFound { .. } => {
                "`--on slurm` needs Slurm's commands on PATH, as a cluster's login node has them"
            }
            Self::Failed { .. } | Self::Stuck { .. } => {
                "no job of this run is left; name a partition, an account or limits with `--sbatch`"
            }
            Self::CancelFailed { .. } => "cancel them with `scancel`, or let them fill the cache",
            Self::Store(error) => return error.hint(),
        };
        Some(hint.to_owned())
    }
}

/// What `squeue` says of a job.
#[derive(Clone, PartialEq)]
pub(super) enum State {
    Waiting {
        reason: String,
    },
    Running,
    Succeeded,
    /// The job has exited with 1 by itself, and so has probably reported why.
    Failed,
    Killed,
}

pub struct Slurm {
    /// The user's own options for `sbatch`.
    options: Vec<String>,
    partition: Option<String>,
    /// The cluster that `sbatch` chose for the first job, if it had a choice. All jobs go there, since
    /// an id, and so a dependency, holds only within one cluster.
    cluster: OnceCell<String>,
    /// The most cores and the most memory that a node has.
    largest: Cell<(usize, u64)>,
    /// Whether an `sbatch` has failed. One that times out may have made its job all the same.
    has_lost_answer: Cell<bool>,
}

impl Slurm {
    /// Fails where jobs could not be submitted. `variable` reads the environment.
    pub fn connect(
        options: Vec<String>,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Self, SlurmError> {
        run(Command::new("sbatch").arg("--version"))?;
        let partition =
            option_in(&options, "-p", "--partition").or_else(|| variable("SBATCH_PARTITION"));
        let clusters = option_in(&options, "-M", "--clusters")
            .or_else(|| option_in(&options, "-M", "--cluster"))
            .or_else(|| CLUSTER_VARIABLES.into_iter().find_map(&variable));
        let (cluster, largest, has_lost_answer) = Default::default();
        let slurm = Self { options, partition, cluster, largest, has_lost_answer };
        slurm.measure_nodes(clusters.as_ref()).map(|()| slurm)
    }

    /// A command for the cluster that has our jobs.
    fn command(&self, program: &str) -> Command {
        slurm_command(program, self.cluster.get())
    }

    fn measure_nodes(&self, clusters: Option<&String>) -> Result<(), SlurmError> {
        let partition = self.partition.as_ref().map(|it| format!("--partition={it}"));
        let nodes = run(slurm_command("sinfo", clusters)
            .args(["--noheader", "--Node", "--format=%c %m %P"])
            .args(&partition))?;
        // The default partition has a star.
        let usable = nodes.lines().filter(|line| {
            partition.is_some() || line.trim_end().ends_with('*') || !nodes.contains('*')
        });
        let size = |line: &str| {
            let mut words = line.split_whitespace();
            Some((
                words.next()?.parse().ok()?,
                words.next()?.parse::<u64>().ok()?.saturating_mul(1 << 20),
            ))
        };
        self.largest.set(usable.filter_map(size).max().unwrap_or((usize::MAX, u64::MAX)));
        Ok(())
    }

    /// The job is held until `release`. `secrets` reach it through its environment alone.
    pub(super) fn submit(
        &self,
        job: &Job,
        script: &str,
        output: &Path,
        after: &[JobId],
        secrets: &[(&str, String)],
    ) -> Result<JobId, SlurmError> {
        let (max_cores, max_memory) = self.largest.get();
        // Slurm reserves some memory, and a cluster that does not track memory reports 1 MiB.
        let max_memory = Some(max_memory / 10 * 9).filter(|&it| it > 1 << 20);
        let fitting = max_memory
            .and_then(|it| it.checked_div(job.memory_per_core))
            .map_or(usize::MAX, |it| it as usize);
        let job = Job { cores: job.cores.min(max_cores).min(fitting).max(1), ..job.clone() };
        let mut output_option = OsString::from("--output=");
        output_option.push(output.to_string_lossy().replace('%', "%%"));

        let mut sbatch = Command::new("sbatch");
        sbatch.args([
            format!("--job-name=rdrv:{}", job.name),
            format!("--cpus-per-task={}", job.cores),
        ]);
        let has_own_memory =
            self.options.iter().any(|it| it.starts_with("--mem=") || it.starts_with("--mem-per"));
        sbatch.args(
            max_memory
                .filter(|_| !has_own_memory)
                .map(|most| format!("--mem={}M", job.memory().min(most) >> 20)),
        );
        sbatch.args(&self.options).args(self.cluster.get().map(|it| format!("--clusters={it}")));
        // The first would wait for a held job, and the second would make many of it.
        sbatch.env_remove("SBATCH_WAIT").env_remove("SBATCH_ARRAY_INX");
        sbatch.args([
            "--parsable",
            "--hold",
            "--requeue",
            "--nodes=1",
            "--ntasks=1",
            "--export=ALL",
            "--open-mode=append",
            "--kill-on-invalid-dep=yes",
        ]);
        sbatch.args(
            (!after.is_empty()).then(|| format!("--dependency=afterok:{}", joined(after, ":"))),
        );
        sbatch.arg(output_option).envs(secrets.iter().cloned());
        // A killed `sbatch` might leave a job whose id nobody knows.
        let answer = with_retries(CancelToken::Work, || {
            run_once(&mut sbatch, script, CancelToken::Never)
                .inspect_err(|_| self.has_lost_answer.set(true))
        })?;
        let Some((id, cluster)) = parse_submission(&answer) else {
            return Err(SlurmError::Failed { program: "sbatch".to_owned(), stderr: answer });
        };
        if cluster.is_some_and(|it| self.cluster.set(it.to_owned()).is_ok()) {
            // The job exists, so its id must reach the caller. Slurm refuses a later job that is too large.
            let _ = self.measure_nodes(self.cluster.get());
        }
        Ok(id)
    }

    /// The waiting jobs with their output in `folder`, if there may be some whose ids never arrived.
    pub(super) fn strays(&self, folder: &Path) -> Result<Vec<JobId>, SlurmError> {
        if !self.has_lost_answer.get() {
            return Ok(Vec::new());
        }
        let list = run_to_end(&mut self.squeue("PENDING", "JobID:24,STDOUT:4096"))?;
        let folder = folder.to_string_lossy();
        let read = |line: &str| {
            let (id, output) = line.split_once(' ')?;
            let output = output.trim().replace("%%", "%");
            id.parse().ok().filter(|_| Path::new(&output).starts_with(&*folder))
        };
        Ok(list.lines().filter_map(read).collect())
    }

    /// Lists the user's jobs.
    fn squeue(&self, states: &str, format: &str) -> Command {
        let mut squeue = self.command("squeue");
        squeue.args(["--noheader", "--all", "--states", states, "--Format", format]);
        squeue.arg(format!("--user={}", nix::unistd::getuid()));
        squeue
    }

    pub(super) fn release(&self, ids: &[JobId]) -> Result<(), SlurmError> {
        // A job whose dependency has just failed is gone already. The next poll finds it lost.
        run(self.command("scontrol").args(["release", &joined(ids, ",")])).map(drop).or_else(
            |error| match error {
                SlurmError::Failed { ref stderr, .. } if stderr.contains("finished") => Ok(()),
                error => Err(error),
            },
        )
    }

    pub(super) fn cancel(&self, ids: &[JobId]) -> Result<(), SlurmError> {
        if ids.is_empty() {
            return Ok(());
        }
        let cancelled = run_to_end(
            self.command("scancel").arg("--quiet").args(ids.iter().map(JobId::to_string)),
        );
        cancelled.map(drop).map_err(|error| SlurmError::CancelFailed {
            ids: joined(ids, " ")
                + &self
                    .cluster
                    .get()
                    .map(|it| format!(" of the cluster `{it}`"))
                    .unwrap_or_default(),
            source: error.into(),
        })
    }

    /// The user's jobs. Slurm forgets a job some minutes after its end.
    pub(super) fn states(&self) -> Result<BTreeMap<JobId, State>, SlurmError> {
        let list = run(&mut self.squeue("all", "JobID:24,State:24,exit_code:12,Reason:80"))?;
        let read = |line: &str| {
            let mut words = line.split_whitespace();
            let id = words.next()?.parse().ok()?;
            let state = match (words.next()?, words.next()?) {
                ("PENDING", _) => State::Waiting { reason: Vec::from_iter(words).join(" ") },
                ("COMPLETED", _) => State::Succeeded,
                // As `wait` gives it, or as later versions print it.
                ("FAILED", "256" | "1:0") => State::Failed,
                (
                    "BOOT_FAIL" | "CANCELLED" | "DEADLINE" | "FAILED" | "NODE_FAIL"
                    | "OUT_OF_MEMORY" | "PREEMPTED" | "TIMEOUT",
                    _,
                ) => State::Killed,
                _ => State::Running,
            };
            Some((id, state))
        };
        Ok(list.lines().filter_map(read).collect())
    }

    /// Called inside a job. `None` if the job has no time limit.
    pub fn time_left(id: &str) -> Result<Option<Duration>, SlurmError> {
        Ok(parse_time(
            run(slurm_command("squeue", None).args(["--noheader", "--format=%L", "--jobs", id]))?
                .trim(),
        ))
    }

    /// Called inside a job. The jobs that depend on it keep waiting.
    pub fn requeue(id: &str) -> Result<(), SlurmError> {
        run_to_end(slurm_command("scontrol", None).args(["requeue", id])).map(drop)
    }
}

/// A command for these clusters, or else the local one. The user's defaults for it would hide jobs
/// or nodes from us, or send it elsewhere.
fn slurm_command(program: &str, clusters: Option<&String>) -> Command {
    let (mut command, prefix) = (Command::new(program), format!("{}_", program.to_uppercase()));
    for (name, _) in std::env::vars_os() {
        if name
            .to_str()
            .is_some_and(|it| it.starts_with(&prefix) || CLUSTER_VARIABLES.contains(&it))
        {
            command.env_remove(name);
        }
    }
    command.args(clusters.map(|it| format!("--clusters={it}")));
    command
}

/// The last value of an option of `sbatch`.
fn option_in(options: &[String], short: &str, long: &str) -> Option<String> {
    options.iter().enumerate().rev().find_map(|(index, option)| {
        if option == short || option == long {
            return options.get(index + 1).cloned();
        }
        let joined = option.strip_prefix(long).and_then(|it| it.strip_prefix('='));
        joined.or(option.strip_prefix(short)).map(|it| it.trim().to_owned())
    })
}

/// `ID`, or `ID;CLUSTER`, after whatever a site's plugins print.
fn parse_submission(answer: &str) -> Option<(JobId, Option<&str>)> {
    let mut fields = answer.lines().last()?.split(';').map(str::trim);
    Some((fields.next()?.parse().ok()?, fields.next().filter(|it| !it.is_empty())))
}

fn joined(ids: &[JobId], separator: &str) -> String {
    Vec::from_iter(ids.iter().map(JobId::to_string)).join(separator)
}

/// `[days-][hours:]minutes:seconds`
fn parse_time(text: &str) -> Option<Duration> {
    let mut parts = text.rsplit([':', '-']).zip([1, 60, 3600, 86_400]);
    parts
        .try_fold(0u64, |sum, (part, unit)| {
            sum.checked_add(part.parse::<u64>().ok()?.checked_mul(unit)?)
        })
        .map(Duration::from_secs)
}

/// For a command that can be cancelled without leaving a job behind.
fn run(command: &mut Command) -> Result<String, SlurmError> {
    with_retries(CancelToken::Work, || run_once(command, "", CancelToken::Work))
}

/// For a command that must take effect even after a signal or the deadline.
fn run_to_end(command: &mut Command) -> Result<String, SlurmError> {
    with_retries(CancelToken::Never, || run_once(command, "", CancelToken::Never))
}

/// Retries while the controller is busy or restarting. `cancel` ends the pauses.
fn with_retries(
    cancel: CancelToken,
    attempt: impl FnMut() -> Result<String, SlurmError>,
) -> Result<String, SlurmError> {
    const TRANSIENT_ERRORS: [&str; 3] = ["timed out", "Unable to contact", "temporarily"];
    const PAUSES: [u64; 3] = [1, 4, 15];
    retry(cancel, attempt, |attempts, result| {
        let Err(SlurmError::Failed { stderr, .. }) = result else { return None };
        let is_transient = TRANSIENT_ERRORS.iter().any(|it| stderr.contains(it));
        PAUSES
            .get(attempts as usize - 1)
            .filter(|_| is_transient)
            .map(|&it| Duration::from_secs(it))
    })
}

fn run_once(command: &mut Command, input: &str, cancel: CancelToken) -> Result<String, SlurmError> {
    let program = command.get_program().display().to_string();
    let output = runtime::output(command, input.as_bytes(), cancel)?
        .map_err(|source| SlurmError::NotFound { program: program.clone(), source })?;
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_owned();
    match output.status.success() {
        true => Ok(text(&output.stdout)),
        false => Err(SlurmError::Failed { program, stderr: text(&output.stderr) }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_partition_is_found_however_it_is_named() {
        for options in ["-p big", "-pbig", "--partition big -t 1", "-p small --partition=big"] {
            assert_eq!(
                option_in(
                    &Vec::from_iter(options.split(' ').map(str::to_owned)),
                    "-p",
                    "--partition"
                )
                .as_deref(),
                Some("big")
            );
        }
    }

    #[test]
    fn times_are_read_as_squeue_prints_them() {
        for (text, seconds) in [
            ("0:59", Some(59)),
            ("5:30:00", Some(19_800)),
            ("2-00:00:01", Some(172_801)),
            ("UNLIMITED", None),
        ] {
            assert_eq!(parse_time(text), seconds.map(Duration::from_secs));
        }
    }
}
