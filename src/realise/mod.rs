//! Making a graph's steps: in which order, on how many cores, and what would or did change.

mod alone;
mod base;
mod budget;
mod build;
mod bytecode;
mod compiler_cache;
mod container;
mod deadline;
mod enter;
mod error;
mod estimate;
mod execute;
mod gauge;
mod history;
mod jobserver;
mod kept;
mod log;
mod machine;
mod output;
mod plan;
mod preflight;
mod rebalance;
mod recorder;
mod run;
mod saved;
mod scheduler;
mod supply;
mod uploader;
mod watch;
mod why;
mod workshop;

use std::collections::HashMap;
use std::sync::Mutex;

pub use budget::Limits;
pub use container::Container;
pub use deadline::Deadline;
pub use enter::Visit;
pub use error::StepError;
pub use estimate::{Estimate, MINUTE};
pub use machine::Memory;
pub use plan::{Planned, Status};
pub use why::{Reason, changed_paths};
pub use workshop::SCRIPTS;

use crate::cache::Caches;
use crate::model::{Action, Compiles, Graph, Key, Outcome, Reporter, StepId, TreeHash};
use crate::runtime::{Locked, Memo};
use crate::sandbox::Helpers;
use crate::source::Sources;

pub struct Realiser<'a> {
    pub graph: &'a Graph,
    pub sources: &'a Sources<'a>,
    pub caches: &'a Caches<'a>,
    pub reporter: &'a dyn Reporter,
    /// Names the history that `why` compares with.
    pub track: &'a str,
    pub limits: Limits,
    /// Whether to start more steps once one has failed.
    pub keep_going: bool,
    pub deadline: Option<Deadline>,
    /// Whether to throw saved work away instead of going on from it.
    pub starts_afresh: bool,
    pub shared: Shared,
}

/// What the builds of one realiser have in common.
#[derive(Default)]
pub struct Shared {
    /// By the trees to stack, and whether the build has an `/out`.
    bases: Memo<(Vec<TreeHash>, bool), base::Base>,
    job_tools: Memo<TreeHash, jobserver::Support>,
    jobservers: jobserver::JobServers,
    helpers: Helpers,
    compiles: Mutex<HashMap<StepId, Compiles>>,
}

impl Realiser<'_> {
    /// The hits and misses of a step in this run, if it has a compiler cache.
    pub fn compiles(&self, id: StepId) -> Option<Compiles> {
        matches!(&self.graph[id].action, Action::Derivation(it) if it.compiler_cache.is_some())
            .then(|| self.shared.compiles.locked().get(&id).copied().unwrap_or_default())
    }
}

/// What became of one step. The key is unknown where an input was not made, and there is a tree
/// only if it is in the store.
#[derive(Clone, Copy, Debug)]
pub struct Fate {
    pub key: Option<Key>,
    pub tree: Option<TreeHash>,
    pub outcome: Outcome,
}

/// The fate of each step that was asked for or needed, inputs first.
pub type Fates = std::collections::BTreeMap<StepId, Fate>;
