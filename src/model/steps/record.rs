//! What the store remembers of a finished step.

use std::num::NonZeroU64;

use serde::{Deserialize, Serialize};

use crate::model::{BuildAttributes, Document, Key, TreeHash};

pub const INPUT_PREFIX: &str = "input:";

/// The name of the step that fetches another project, and of its pin in `rdrv update`.
pub fn input_name(label: &str) -> String {
    format!("{INPUT_PREFIX}{label}")
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    /// The step's name when it was made. Not part of the key.
    pub name: String,
    pub key: Key,
    pub tree: TreeHash,
    pub document: Document,
    #[serde(flatten)]
    pub cost: Cost,
    /// See [`Record::REVISION`].
    #[serde(default)]
    pub revision: u32,
    /// Those of a derivation's files. A capture without them was built before they were recorded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attributes: Option<BuildAttributes>,
}

impl Record {
    /// Raised, in place of a version, for a fix that changes only a few trees. New keys would break
    /// every user who can no longer fetch a source. Since 1, `git` honours `.lfsconfig`.
    pub const REVISION: u32 = 1;

    pub fn new(name: String, document: Document, tree: TreeHash, cost: Cost) -> Self {
        Self {
            name,
            key: document.key(),
            tree,
            document,
            cost,
            revision: Self::REVISION,
            attributes: None,
        }
    }

    pub fn is_of_input(&self) -> bool {
        self.name.starts_with(INPUT_PREFIX)
    }

    /// Whether it holds recipes that some rdrv has shipped, which nothing could fetch again.
    pub fn is_irreplaceable(&self) -> bool {
        self.document.json()["kind"] == "recipes"
    }

    /// Whether this record should replace `other`, which has the same key.
    pub fn supersedes(&self, other: &Self) -> bool {
        self.revision > other.revision && self.document.json()["kind"] == "git"
    }
}

/// What making a step took.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Cost {
    pub milliseconds: u64,
    /// The most memory that a build's processes held together, in bytes.
    pub peak_memory: Option<u64>,
    /// How many jobs the build ran at that peak.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub jobs: Option<NonZeroU64>,
    /// The size of its output.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bytes: Option<u64>,
    /// The size of a long build's folders at its end, its output included.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub work_bytes: Option<u64>,
}

impl Cost {
    pub fn memory_per_job(&self) -> Option<u64> {
        Some(self.peak_memory? / self.jobs.unwrap_or(NonZeroU64::MIN))
    }

    /// The total cost of this suspended build and of `rest`, the run that resumed it.
    pub fn and_then(self, rest: Self) -> Self {
        let larger = if rest.memory_per_job() > self.memory_per_job() { rest } else { self };
        let Self { peak_memory, jobs, .. } = larger;
        Self {
            milliseconds: self.milliseconds.saturating_add(rest.milliseconds),
            peak_memory,
            jobs,
            ..rest
        }
    }
}

/// What became of a step in one run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Built,
    Fetched,
    Substituted,
    Present,
    /// Stopped part of the way, with its work saved.
    Suspended,
    Failed,
    /// Not made: an input failed, the run stopped, or nothing needed its files.
    Skipped,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_git_source_of_a_later_revision_supersedes() {
        let record = |kind: &str, revision| {
            let document = serde_json::json!({"kind": kind}).into();
            let new = Record::new(String::new(), document, TreeHash::of(b""), Cost::default());
            Record { revision, ..new }
        };
        assert!(record("git", 1).supersedes(&record("git", 0)));
        assert!(!record("git", 1).supersedes(&record("git", 1)));
        assert!(!record("derivation", 1).supersedes(&record("derivation", 0)));
    }

    #[test]
    fn a_resumed_build_costs_the_time_of_both_runs_and_the_larger_memory_per_job() {
        let cost = |milliseconds, peak, jobs| Cost {
            milliseconds,
            peak_memory: Some(peak),
            jobs: NonZeroU64::new(jobs),
            ..Cost::default()
        };
        let (narrow, wide) = (cost(5, 60, 2), cost(7, 80, 8));
        for total in [narrow.and_then(wide), wide.and_then(narrow)] {
            assert_eq!((total.milliseconds, total.memory_per_job()), (12, Some(30)));
        }
    }
}
