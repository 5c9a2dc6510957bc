//! Slurm's commands. None of them needs its accounting database.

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
    /// The most cores and the most memory that a node has.
    largest: (usize, u64),
}

impl Slurm {
    /// Fails where jobs could not be submitted.
    pub fn connect(
        options: Vec<String>,
        default_partition: Option<String>,
    ) -> Result<Self, SlurmError> {
        run(Command::new("sbatch").arg("--version"))?;
        let partition =
            partition_in(&options).or(default_partition).map(|it| format!("--partition={it}"));
        let nodes = run(Command::new("sinfo")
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
        Ok(Self {
            largest: usable.filter_map(size).max().unwrap_or((usize::MAX, u64::MAX)),
            options,
        })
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
        let (max_cores, max_memory) = self.largest;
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
        sbatch.args(&self.options);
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
        let answer = run_with(&mut sbatch, script, (CancelToken::Never, CancelToken::Work))?;
        let id = answer.lines().last().and_then(|line| line.split(';').next()?.trim().parse().ok());
        id.ok_or_else(|| SlurmError::Failed { program: "sbatch".to_owned(), stderr: answer })
    }

    pub(super) fn release(&self, ids: &[JobId]) -> Result<(), SlurmError> {
        // A job whose dependency has just failed is gone already. The next poll finds it lost.
        run(Command::new("scontrol").args(["release", &joined(ids, ",")])).map(drop).or_else(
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
            Command::new("scancel").arg("--quiet").args(ids.iter().map(JobId::to_string)),
        );
        cancelled.map(drop).map_err(|error| SlurmError::CancelFailed {
            ids: joined(ids, " "),
            source: error.into(),
        })
    }

    /// The user's jobs. Slurm forgets a job some minutes after its end.
    pub(super) fn states(&self) -> Result<BTreeMap<JobId, State>, SlurmError> {
        let user = format!("--user={}", nix::unistd::getuid());
        let format = "--Format=JobID:24,State:24,exit_code:12,Reason:80";
        let list = run(Command::new("squeue").args([
            "--noheader",
            "--all",
            "--states=all",
            format,
            &user,
        ]))?;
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
            run(Command::new("squeue").args(["--noheader", "--format=%L", "--jobs", id]))?.trim(),
        ))
    }

    /// Called inside a job. The jobs that depend on it keep waiting.
    pub fn requeue(id: &str) -> Result<(), SlurmError> {
        run_to_end(Command::new("scontrol").args(["requeue", id])).map(drop)
    }
}

fn partition_in(options: &[String]) -> Option<String> {
    options.iter().enumerate().rev().find_map(|(index, option)| match option.as_str() {
        "-p" | "--partition" => options.get(index + 1).cloned(),
        _ => option
            .strip_prefix("--partition=")
            .or(option.strip_prefix("-p"))
            .map(|it| it.trim().to_owned()),
    })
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
    run_with(command, "", (CancelToken::Work, CancelToken::Work))
}

/// For a command that must take effect even after a signal or the deadline.
fn run_to_end(command: &mut Command) -> Result<String, SlurmError> {
    run_with(command, "", (CancelToken::Never, CancelToken::Never))
}

/// Retries while the controller is busy or restarting. The tokens are for the command and for the pauses.
fn run_with(
    command: &mut Command,
    input: &str,
    (cancel, cancel_pause): (CancelToken, CancelToken),
) -> Result<String, SlurmError> {
    const TRANSIENT_ERRORS: [&str; 3] = ["timed out", "Unable to contact", "temporarily"];
    const PAUSES: [u64; 3] = [1, 4, 15];
    retry(
        cancel_pause,
        || run_once(command, input, cancel),
        |attempts, result| {
            let Err(SlurmError::Failed { stderr, .. }) = result else { return None };
            let is_transient = TRANSIENT_ERRORS.iter().any(|it| stderr.contains(it));
            PAUSES
                .get(attempts as usize - 1)
                .filter(|_| is_transient)
                .map(|&it| Duration::from_secs(it))
        },
    )
}

fn run_once(command: &mut Command, input: &str, cancel: CancelToken) -> Result<String, SlurmError> {
    let program = command.get_program().display().to_string();
    // These would hide jobs or nodes from us.
    for variable in
        ["SQUEUE_STATES", "SQUEUE_PARTITION", "SQUEUE_ACCOUNT", "SQUEUE_NAMES", "SINFO_PARTITION"]
    {
        command.env_remove(variable);
    }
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
                partition_in(&Vec::from_iter(options.split(' ').map(str::to_owned))).as_deref(),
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
