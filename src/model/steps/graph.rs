//! The steps that some targets need.

use std::collections::{BTreeSet, HashMap};
use std::ops::Index;

use petgraph::Direction;
use petgraph::dot::{Config, Dot};
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::{Dfs, Reversed, Walker};

use crate::model::{Action, Key, Logins, Privacy, PrivateOrigin};

#[derive(Clone, Debug)]
pub struct Step {
    /// Unique in its graph. Not part of the key.
    pub name: String,
    /// The name without its arch, and so the same for every arch.
    pub stem: String,
    pub action: Action<StepId>,
    /// Ignores the inputs. Ask the graph whether the output may leave the machine.
    pub privacy: Privacy,
    /// For a source.
    pub logins: Logins,
}

/// A step's index in its graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StepId(usize);

impl StepId {
    pub fn index(self) -> usize {
        self.0
    }

    fn node(self) -> NodeIndex {
        NodeIndex::new(self.0)
    }
}

impl From<NodeIndex> for StepId {
    fn from(node: NodeIndex) -> Self {
        Self(node.index())
    }
}

/// A step can only name steps that were added before it. So there is no cycle, and the order of
/// [`StepId`]s is a build order.
#[derive(Debug, Default)]
pub struct Graph {
    /// An edge leads from each required input to the step that takes it.
    steps: DiGraph<Step, ()>,
    /// For each step that holds or reads something private, the step where that comes from.
    private_origins: Vec<Option<StepId>>,
}

impl Graph {
    pub fn add(&mut self, step: Step) -> StepId {
        let inputs = BTreeSet::from_iter(step.action.required_inputs().into_iter().copied());
        let id = StepId::from(self.steps.add_node(step));
        // petgraph lists a node's newest edge first, so `inputs` returns these in build order.
        for input in inputs.iter().rev() {
            self.steps.add_edge(input.node(), id.node(), ());
        }
        self.private_origins.push(self.find_private_origin(id));
        id
    }

    pub fn len(&self) -> usize {
        self.steps.node_count()
    }

    /// In build order.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (StepId, &Step)> {
        self.steps.node_indices().map(|node| (node.into(), &self.steps[node]))
    }

    /// The steps that `id` takes directly, each once, in build order.
    pub fn inputs(&self, id: StepId) -> Vec<StepId> {
        self.steps.neighbors_directed(id.node(), Direction::Incoming).map(StepId::from).collect()
    }

    /// The step whose attributes `id` gives, or else `id`. This is the step that users know a check by.
    pub fn subject(&self, id: StepId) -> StepId {
        if let Action::Attributes { tree, .. } = self[id].action { tree } else { id }
    }

    /// The steps that take `id` directly, each once, in reverse build order.
    pub fn dependents(&self, id: StepId) -> impl Iterator<Item = StepId> {
        self.steps.neighbors(id.node()).map(StepId::from)
    }

    /// The inputs whose files `id` reads. An image takes only the hash of its root file system, and
    /// a derivation only the hash of its compiler cache's toolchain.
    pub fn file_inputs(&self, id: StepId) -> Vec<StepId> {
        match &self[id].action {
            Action::Image(image) => {
                image.layers.iter().chain(&image.report).chain(&image.base).copied().collect()
            }
            // They are in the record of its input.
            Action::Attributes { .. } => Vec::new(),
            Action::Derivation(build) => {
                BTreeSet::from_iter(build.mounted()).into_iter().copied().collect()
            }
            _ => self.inputs(id),
        }
    }

    /// For each step, a hash of the step and its dependencies. Unlike a key, this needs no build.
    pub fn fingerprints(&self) -> Vec<Key> {
        let mut all: Vec<Key> = Vec::new();
        for step in self.steps.node_weights() {
            all.push(step.action.map(|input| all[input.0]).document().key());
        }
        all
    }

    /// Whether `id`, or any direct or indirect dependency of `id`, passes `test`.
    pub fn depends_on(&self, id: StepId, test: impl Fn(&StepId) -> bool) -> bool {
        let to_inputs = Reversed(&self.steps);
        Dfs::new(to_inputs, id.node()).iter(to_inputs).any(|node| test(&node.into()))
    }

    /// `roots` and all their dependencies, in build order.
    pub fn closure(&self, roots: impl IntoIterator<Item = StepId>) -> Vec<StepId> {
        let to_inputs = Reversed(&self.steps);
        let mut search = Dfs::empty(to_inputs);
        search.stack.extend(roots.into_iter().map(StepId::node));
        while search.next(to_inputs).is_some() {}
        search.discovered.ones().map(StepId).collect()
    }

    /// `root` and every step that it may turn out to need.
    pub fn with_optional_inputs(&self, root: StepId) -> BTreeSet<StepId> {
        let (mut reached, mut pending) = (BTreeSet::new(), vec![root]);
        while let Some(id) = pending.pop() {
            if reached.insert(id) {
                pending.extend(self[id].action.inputs());
            }
        }
        reached
    }

    /// For each of `steps`, the weight of the heaviest path that starts there and leads through
    /// its dependents among `steps`. A path includes its first step. `steps` is in build order.
    pub fn longest_paths(
        &self,
        steps: &[StepId],
        weight: impl Fn(StepId) -> u64,
    ) -> HashMap<StepId, u64> {
        let mut lengths = HashMap::with_capacity(steps.len());
        for &id in steps.iter().rev() {
            let rest = self.dependents(id).filter_map(|it| lengths.get(&it).copied()).max();
            lengths.insert(id, weight(id).saturating_add(rest.unwrap_or(0)));
        }
        lengths
    }

    /// `roots` and their dependencies in Graphviz's language, with an edge from each input to its user.
    pub fn to_dot(&self, roots: impl IntoIterator<Item = StepId>) -> String {
        let shown = BTreeSet::from_iter(self.closure(roots));
        let name =
            |node: NodeIndex, step: &Step| shown.contains(&node.into()).then(|| step.name.clone());
        let named = self.steps.filter_map(name, |_, ()| Some(""));
        Dot::with_config(&named, &[Config::EdgeNoLabel]).to_string()
    }

    /// Why a step's output may not leave the machine.
    pub fn private_output(&self, id: StepId) -> Option<PrivateOrigin<'_>> {
        self.private_work(id).filter(|_| !self[id].privacy.is_public)
    }

    /// Why a step's saved work and compiler cache may not leave the machine. They hold copies of
    /// the step's inputs, so `public = True` does not release them.
    pub fn private_work(&self, id: StepId) -> Option<PrivateOrigin<'_>> {
        self.origin_at(self.private_origins[id.index()]?)
    }

    /// Why the graph may not be frozen, which copies all its sources, patches and scripts.
    pub fn private_definition(&self) -> Option<PrivateOrigin<'_>> {
        self.iter()
            .filter(|(_, step)| step.privacy.has_private_definition())
            .find_map(|(id, _)| self.origin_at(id))
    }

    /// For the step that is being added as `id`.
    fn find_private_origin(&self, id: StepId) -> Option<StepId> {
        let inputs = self[id]
            .action
            .required_inputs()
            .into_iter()
            .filter(|&&it| !self[it].privacy.is_public);
        let inherited = inputs.filter_map(|input| self.private_origins[input.index()]).next();
        self[id].privacy.secret.as_ref().map(|_| id).or(inherited)
    }

    fn origin_at(&self, id: StepId) -> Option<PrivateOrigin<'_>> {
        Some(PrivateOrigin { name: &self[id].name, secret: self[id].privacy.secret.as_ref()? })
    }
}

impl Index<StepId> for Graph {
    type Output = Step;

    fn index(&self, id: StepId) -> &Step {
        &self.steps[id.node()]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A diamond, and a step beside it that takes the diamond's first step.
    fn diamond() -> (Graph, [StepId; 5]) {
        let mut graph = Graph::default();
        let mut add = |trees: &[StepId]| {
            let (name, stem, privacy, logins) = Default::default();
            let action = Action::Stack { trees: trees.into() };
            graph.add(Step { name, stem, action, privacy, logins })
        };
        let base = add(&[]);
        let (left, right, other) = (add(&[base]), add(&[base]), add(&[base]));
        let top = add(&[right, left, right]);
        (graph, [base, left, right, other, top])
    }

    #[test]
    fn neighbours_and_closures_list_each_step_once_and_in_order() {
        let (graph, [base, left, right, other, top]) = diamond();
        assert_eq!(graph.inputs(top), [left, right]);
        assert_eq!(Vec::from_iter(graph.dependents(base)), [other, right, left]);
        assert_eq!(Vec::from_iter(graph.dependents(right)), [top]);
        assert_eq!(graph.closure([top, left, top]), [base, left, right, top]);
        assert!([top, base].iter().all(|step| graph.depends_on(top, |it| it == step)));
        assert!(!graph.depends_on(top, |it| *it == other));
    }

    #[test]
    fn the_longest_path_takes_the_heavier_branch_and_ignores_other_steps() {
        let (graph, [base, left, right, _, top]) = diamond();
        let weight = |id: StepId| [1, 10, 20, 1000, 100][id.index()];
        let lengths = graph.longest_paths(&graph.closure([top]), weight);
        assert_eq!(lengths, HashMap::from([(base, 121), (left, 110), (right, 120), (top, 100)]));
    }
}
