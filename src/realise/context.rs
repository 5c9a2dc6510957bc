//! What every part of a run needs: the graph, the store, the caches and the user's options.

use std::collections::BTreeSet;

use super::job::Job;
use super::resources::Limits;
use crate::cache::Caches;
use crate::model::{
    Action, Arch, Cost, Derivation, Graph, PrivateOrigin, Record, Reporter, Source, StepId,
    TreeHash,
};
use crate::runtime::Deadline;
use crate::source::Sources;

pub struct Context<'a> {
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
    /// `--fresh`: whether to discard saved work, and start with an empty compiler cache.
    pub is_fresh: bool,
    /// Whether the steps are those of a bundle file, or of a project that was named by address.
    pub is_foreign: bool,
    /// The arches of this machine's GPUs.
    pub local_arches: fn() -> BTreeSet<Arch>,
}

impl Context<'_> {
    pub(super) fn is_stopping(&self) -> bool {
        self.reporter.check_cancelled().is_err()
    }

    /// True also if it needs none.
    pub fn has_gpu_for<T>(&self, Derivation { needs_gpu, arch, .. }: &Derivation<T>) -> bool {
        let fits = |local: &Arch| arch.as_ref().is_none_or(|all| all.iter().any(|it| it == *local));
        !needs_gpu || (self.local_arches)().iter().any(fits)
    }

    /// Local sources are not cached, since whoever has the recipes has them too.
    pub fn is_cacheable(&self, id: StepId) -> bool {
        self.graph.private_output(id).is_none() && !self.is_local(id)
    }

    /// Why a run that pushes leaves out a step that it would otherwise push.
    pub fn held_back(&self, id: StepId) -> Option<PrivateOrigin<'_>> {
        self.graph.private_output(id).filter(|_| self.caches.is_pushing() && !self.is_local(id))
    }

    fn is_local(&self, id: StepId) -> bool {
        matches!(self.graph[id].action, Action::Source(Source::Local { .. }))
    }

    /// `--fresh` ignores the record of a `--source` build, which may hold files of earlier builds.
    pub(super) fn ignores_record(&self, job: &Job) -> bool {
        self.is_fresh && job.action.is_incremental()
    }

    pub(super) fn record(&self, job: &Job, tree: TreeHash, cost: Cost) -> Record {
        let (name, document) = (self.graph[job.id].name.clone(), job.document.clone());
        Record {
            name,
            key: job.key,
            tree,
            document,
            cost,
            revision: Record::REVISION,
            attributes: None,
        }
    }
}
