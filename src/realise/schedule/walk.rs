//! The walk from sources to targets that works out keys. A run, `plan` and `why` all use it.
//!
//! A step's key depends on the trees of its inputs. So the walk hands out a step once those are
//! known, and the caller reports the step's tree when it has looked it up or built it.
//!
//! The walk grows if a step's record shows that the step's attributes depend on those of its inputs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::model::{Action, BuildAttributes, ExactPath, Graph, Key, Record, StepId, TreeHash};
use crate::realise::job::Job;

pub struct Walk<'a> {
    graph: &'a Graph,
    nodes: BTreeMap<StepId, Node>,
    /// The steps whose inputs' trees are all known, and that have not been handed out.
    unblocked: Vec<StepId>,
}

#[derive(Default)]
struct Node {
    unknown_inputs: usize,
    key: Option<Key>,
    tree: Option<TreeHash>,
    /// From its record. `None` for a capture whose record lacks them, which may depend on all that it mounts.
    attributes: Option<Arc<BuildAttributes>>,
    /// For a step that gives attributes: those of its `mounted` that have turned out to be needed.
    mounted: BTreeMap<ExactPath, StepId>,
    /// The steps that have this one there.
    mounted_by: Vec<StepId>,
}

impl<'a> Walk<'a> {
    pub fn new(graph: &'a Graph, roots: &[StepId]) -> Self {
        let mut walk = Self { graph, nodes: BTreeMap::new(), unblocked: Vec::new() };
        walk.add(roots.iter().copied());
        walk
    }

    fn add(&mut self, roots: impl IntoIterator<Item = StepId>) {
        let mut pending = Vec::from_iter(roots);
        let mut new = BTreeSet::new();
        while let Some(id) = pending.pop() {
            if !self.nodes.contains_key(&id) && new.insert(id) {
                pending.extend(self.graph.inputs(id));
            }
        }
        self.nodes.extend(new.iter().map(|&id| (id, Node::default())));
        for &id in new.iter().rev() {
            self.wait_for(id, self.graph.inputs(id));
            self.add_mounted(id);
            self.unblock_if_ready(id);
        }
    }

    /// Once the origin of the attributes that `id` gives is known, adds the steps that these depend on.
    fn add_mounted(&mut self, id: StepId) {
        let Action::Attributes { tree: origin, mounted, .. } = &self.graph[id].action else {
            return;
        };
        let Node { tree: Some(_), attributes, .. } = &self.nodes[origin] else { return };
        let mount_points = attributes.as_ref().map(|it| it.mount_points());
        let mut mounted = mounted.clone();
        mounted.retain(|point, _| mount_points.as_ref().is_none_or(|it| it.contains(&point.0)));
        let tables = BTreeSet::from_iter(mounted.values().copied());
        self.add(tables.clone());
        tables.iter().for_each(|&table| self.node(table).mounted_by.push(id));
        self.wait_for(id, tables);
        self.node(id).mounted = mounted;
    }

    fn wait_for(&mut self, id: StepId, inputs: impl IntoIterator<Item = StepId>) {
        let unknown = inputs.into_iter().filter(|&it| self.tree(it).is_none()).count();
        self.node(id).unknown_inputs += unknown;
    }

    fn unblock_if_ready(&mut self, id: StepId) {
        self.unblocked.extend((self.nodes[&id].unknown_inputs == 0).then_some(id));
    }

    fn node(&mut self, id: StepId) -> &mut Node {
        self.nodes.entry(id).or_default()
    }

    /// The steps whose keys have become known since the last call.
    pub fn take_jobs(&mut self) -> Vec<Job> {
        let unblocked = std::mem::take(&mut self.unblocked);
        let jobs = Vec::from_iter(unblocked.into_iter().filter_map(|id| self.job(id)));
        for job in &jobs {
            self.nodes.entry(job.id).and_modify(|node| node.key = Some(job.key));
        }
        jobs
    }

    /// `None` until the trees of its inputs are known.
    pub fn job(&self, id: StepId) -> Option<Job> {
        let action = match self.graph[id].action {
            Action::Attributes { tree: origin, .. } => {
                let mounted = self.nodes[&id].mounted.clone();
                let recorded = self.attributes(origin).map(|it| it.hash());
                let action =
                    Action::Attributes { tree: origin, step: self.key(origin), recorded, mounted };
                action.try_map(|&it| self.tree(it))?
            }
            ref action => action.try_map(|&it| self.tree(it))?,
        };
        Some(Job::new(id, action))
    }

    /// Only the first tree that is reported for a step counts.
    pub fn set_tree(&mut self, id: StepId, tree: TreeHash, record: Option<&Record>) {
        let Some(node) = self.nodes.get_mut(&id).filter(|node| node.tree.is_none()) else { return };
        let is_plain_build =
            matches!(&self.graph[id].action, Action::Derivation(it) if it.capture.is_none());
        let recorded = record.and_then(|it| it.attributes.clone());
        // What only writes `/out` may have compiled for hours, and seldom has any.
        node.attributes = recorded.or(is_plain_build.then(Default::default)).map(Arc::new);
        node.tree = Some(tree);
        for dependent in self.dependents(id) {
            if matches!(self.graph[dependent].action, Action::Attributes { tree, .. } if tree == id)
            {
                self.add_mounted(dependent);
            }
            self.node(dependent).unknown_inputs -= 1;
            self.unblock_if_ready(dependent);
        }
    }

    /// The roots and their dependencies, inputs first.
    pub fn steps(&self) -> Vec<StepId> {
        self.nodes.keys().copied().collect()
    }

    pub fn attributes(&self, id: StepId) -> Option<Arc<BuildAttributes>> {
        self.nodes[&id].attributes.clone()
    }

    pub fn key(&self, id: StepId) -> Option<Key> {
        self.nodes[&id].key
    }

    pub fn tree(&self, id: StepId) -> Option<TreeHash> {
        self.nodes[&id].tree
    }

    /// Those of the walk's steps that take `id` as an input.
    pub fn dependents(&self, id: StepId) -> Vec<StepId> {
        let direct = self.graph.dependents(id).filter(|it| self.nodes.contains_key(it));
        direct.chain(self.nodes[&id].mounted_by.iter().copied()).collect()
    }

    /// The steps whose files `job` reads.
    pub fn file_inputs(&self, job: &Job) -> Vec<StepId> {
        let Some(wanted) = &job.attributes else { return self.graph.file_inputs(job.id) };
        let of_origin = match &wanted.recorded {
            Some(_) => Vec::from_iter(wanted.manifest.is_none().then_some(wanted.origin)),
            None => self.graph.file_inputs(wanted.origin),
        };
        of_origin.into_iter().chain(self.nodes[&job.id].mounted.values().copied()).collect()
    }
}
