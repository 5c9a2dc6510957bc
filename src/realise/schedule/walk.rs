//! The walk from sources to targets that works out keys. A run, `plan` and `why` all use it.
//!
//! A step's key depends on the trees of its inputs. So the walk hands out a step once those are
//! known, and the caller reports the step's tree when it has looked it up or built it.

use std::collections::BTreeMap;

use crate::model::{Action, Graph, Key, StepId, TreeHash};
use crate::realise::job::Job;

pub struct Walk<'a> {
    graph: &'a Graph,
    nodes: BTreeMap<StepId, Node>,
    /// The steps whose inputs' trees are all known, and that have not been handed out.
    unblocked: Vec<StepId>,
}

struct Node {
    unknown_inputs: usize,
    key: Option<Key>,
    tree: Option<TreeHash>,
}

impl<'a> Walk<'a> {
    pub fn new(graph: &'a Graph, roots: &[StepId]) -> Self {
        let node =
            |id| (id, Node { unknown_inputs: graph.inputs(id).len(), key: None, tree: None });
        let nodes: BTreeMap<_, _> =
            graph.closure(roots.iter().copied()).into_iter().map(node).collect();
        let sources = nodes.iter().rev().filter(|(_, node)| node.unknown_inputs == 0);
        let unblocked = sources.map(|(&id, _)| id).collect();
        Self { graph, nodes, unblocked }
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
                Action::Attributes { tree: self.tree(origin)?, step: self.key(origin) }
            }
            ref action => action.try_map(|&it| self.tree(it))?,
        };
        Some(Job::new(id, action))
    }

    /// Only the first tree that is reported for a step counts.
    pub fn set_tree(&mut self, id: StepId, tree: TreeHash) {
        let Some(node) = self.nodes.get_mut(&id).filter(|node| node.tree.is_none()) else { return };
        node.tree = Some(tree);
        for dependent in self.graph.dependents(id) {
            if let Some(node) = self.nodes.get_mut(&dependent) {
                node.unknown_inputs -= 1;
                self.unblocked.extend((node.unknown_inputs == 0).then_some(dependent));
            }
        }
    }

    /// The roots and their dependencies, inputs first.
    pub fn steps(&self) -> Vec<StepId> {
        self.nodes.keys().copied().collect()
    }

    pub fn key(&self, id: StepId) -> Option<Key> {
        self.nodes[&id].key
    }

    pub fn tree(&self, id: StepId) -> Option<TreeHash> {
        self.nodes[&id].tree
    }

    /// Those of the walk's steps that take `id` as an input.
    pub fn dependents(&self, id: StepId) -> Vec<StepId> {
        self.graph.dependents(id).filter(|it| self.nodes.contains_key(it)).collect()
    }
}
