//! The state machine that takes each step from waiting to its fate. It does no I/O.
//!
//! Keys propagate from the sources to the targets, as soon as each tree is known. Demand for files
//! propagates from the targets, and from the steps that must be made, to their inputs. So a tree
//! that a cache offers is only downloaded if something reads it.
//!
//! No operation but `new`, `weigh` and `unknown` looks at the whole graph.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::budget::{Budget, Demand, Grant, Lane, Limits, Part, Share};
use super::estimate::MINUTE;
use super::execute::Job;
use super::{Fate, Fates, preflight};
use crate::model::{Action, Graph, Key, Outcome, StepId, TreeHash};

/// A build is brief beside one that takes this many times as long.
const MUCH_LONGER: u64 = 10;
/// How many ready steps of a lane are tried when the first cannot start.
const LOOKAHEAD: usize = 64;

enum State {
    /// For the trees of this many inputs to be known, and with them its key.
    Waiting(usize),
    /// Its tree is known and is not in the store. Nothing needs the files so far.
    Offered(Box<Job>),
    /// It must be made, and waits for the files of these inputs.
    Gathering(Box<Job>, HashSet<StepId>),
    /// Waits for its share of the machine.
    Ready(Box<Job>),
    Running(Grant, Demand),
    Ended(Fate),
}

struct Node {
    state: State,
    key: Option<Key>,
    tree: Option<TreeHash>,
    is_target: bool,
    dependents: Vec<StepId>,
    /// How long the longest path from here to a target is expected to take.
    height: u64,
    /// How long it is expected to take. All that are short count the same.
    minutes: u64,
    /// Whether its tree has to wait for a build, which may be its own, or will never be known.
    awaits_build: bool,
    /// For how many of its inputs that is so.
    inputs_awaiting_build: usize,
}

pub struct Scheduler<'a> {
    graph: &'a Graph,
    nodes: BTreeMap<StepId, Node>,
    unblocked: Vec<StepId>,
    /// For each lane, longest path first.
    ready: [BTreeSet<(Reverse<u64>, StepId)>; 3],
    /// The checks that long builds wait for, and the long builds that are ready but for those.
    early_checks: BTreeSet<StepId>,
    held: Vec<StepId>,
    /// The builds that are not running and wait for no other build.
    in_reach: BTreeSet<StepId>,
    running_builds: BTreeSet<StepId>,
    /// Two steps may have one key. The second waits, and then finds it made.
    running_keys: HashSet<Key>,
    budget: Budget,
}

impl<'a> Scheduler<'a> {
    pub fn new(graph: &'a Graph, roots: &[StepId], limits: Limits) -> Self {
        let mut dependents: HashMap<StepId, Vec<StepId>> = HashMap::new();
        let mut nodes: BTreeMap<StepId, Node> = BTreeMap::new();
        let (mut unblocked, targets) = (Vec::new(), HashSet::<&StepId>::from_iter(roots));
        for id in graph.closure(roots.iter().copied()).into_iter().rev() {
            let inputs = graph.inputs(id);
            inputs.iter().for_each(|&input| dependents.entry(input).or_default().push(id));
            let dependents = dependents.remove(&id).unwrap_or_default();
            let height = dependents.iter().map(|it| nodes[it].height + 1).max().unwrap_or(0);
            let (state, is_target) = (State::Waiting(inputs.len()), targets.contains(&id));
            nodes.insert(
                id,
                Node {
                    state,
                    key: None,
                    tree: None,
                    is_target,
                    dependents,
                    height,
                    minutes: 1,
                    awaits_build: false,
                    inputs_awaiting_build: 0,
                },
            );
            unblocked.extend(inputs.is_empty().then_some(id));
        }
        let (ready, in_reach, running_builds, running_keys) = Default::default();
        let (ids, budget) = (Vec::from_iter(nodes.keys().copied()), Budget::new(limits));
        let (early_checks, held) = (preflight::early_checks(graph, &ids), Vec::new());
        let mut scheduler = Self {
            graph,
            nodes,
            unblocked,
            ready,
            early_checks,
            held,
            in_reach,
            running_builds,
            running_keys,
            budget,
        };
        ids.into_iter().for_each(|id| scheduler.update_reach(id));
        scheduler
    }

    /// The steps whose trees are not known yet.
    pub fn unknown(&self) -> Vec<StepId> {
        self.nodes.iter().filter(|(_, node)| node.tree.is_none()).map(|(id, _)| *id).collect()
    }

    /// Measures paths in time, and no longer in steps.
    pub fn weigh(&mut self, milliseconds: impl Fn(StepId) -> u64) {
        for id in Vec::from_iter(self.nodes.keys().rev().copied()) {
            let after = self.nodes[&id].dependents.iter().map(|it| self.nodes[it].height).max();
            let height = after.unwrap_or(0).saturating_add(milliseconds(id).max(1));
            self.nodes.entry(id).and_modify(|node| {
                (node.height, node.minutes) = (height, (milliseconds(id) / MINUTE).max(1));
            });
        }
        for queue in &mut self.ready {
            *queue = queue.iter().map(|&(_, id)| (Reverse(self.nodes[&id].height), id)).collect();
        }
    }

    /// The steps whose keys can now be worked out. Each is owed a call of `offer`, `require` or `end`.
    pub fn take_unblocked(&mut self) -> Vec<Job> {
        let job = |id: StepId| {
            Some(Job::new(id, self.graph[id].action.try_map(|input| self.nodes[input].tree)?))
        };
        let jobs: Vec<_> =
            std::mem::take(&mut self.unblocked).into_iter().filter_map(job).collect();
        for job in &jobs {
            self.nodes.entry(job.id).and_modify(|node| node.key = Some(job.key));
        }
        jobs
    }

    /// The job would give `tree`, and is run only if its files are needed.
    pub fn offer(&mut self, job: Job, tree: TreeHash) {
        let id = job.id;
        self.set(id, State::Offered(Box::new(job)));
        self.announce(id, tree);
        if self.nodes[&id].is_target {
            self.want(id);
        }
    }

    /// Only running the job can tell its tree.
    pub fn require(&mut self, job: Job) {
        let (id, materials) = (job.id, self.graph.materials(job.id));
        materials.iter().for_each(|&input| self.want(input));
        let is_lacking = |input: &StepId| {
            !matches!(self.nodes[input].state, State::Ended(Fate { tree: Some(_), .. }))
        };
        match HashSet::from_iter(materials.into_iter().filter(is_lacking)) {
            lacking if lacking.is_empty() => self.set(id, State::Ready(Box::new(job))),
            lacking => self.set(id, State::Gathering(Box::new(job), lacking)),
        };
    }

    /// The caller owes the step a call of `end`, or of `require` to try it again.
    pub fn start_next(&mut self) -> Option<(Job, Grant)> {
        // A check whose input has failed never runs.
        let is_stalled = !self.is_running() && self.ready.iter().all(BTreeSet::is_empty);
        if is_stalled || self.early_checks.is_empty() {
            self.early_checks.clear();
            for id in std::mem::take(&mut self.held) {
                self.ready[Lane::Build as usize].insert((Reverse(self.nodes[&id].height), id));
            }
        }
        let (id, grant, demand) = Lane::ALL.into_iter().find_map(|lane| self.grant_next(lane))?;
        self.set(id, State::Running(grant.clone(), demand)).map(|job| (*job, grant))
    }

    fn grant_next(&mut self, lane: Lane) -> Option<(StepId, Grant, Demand)> {
        if !self.budget.has_room_in(lane) || lane == Lane::Build && self.is_gathering_jobs() {
            return None;
        }
        self.ready[lane as usize].iter().take(LOOKAHEAD).find_map(|&(_, id)| {
            let Node { state: State::Ready(job), minutes: own, .. } = &self.nodes[&id] else {
                return None;
            };
            // Jobs are kept back for the builds whose sources are still coming.
            let part = |enough: usize| {
                let rivals = self.in_reach.iter().filter(|&&it| it != id).take(enough - 1);
                Part { own: *own, all: own + rivals.map(|it| self.nodes[it].minutes).sum::<u64>() }
            };
            let grant =
                (!self.running_keys.contains(&job.key)).then(|| self.budget.take(job, part));
            Some((id, grant??, job.demand))
        })
    }

    /// A grant may be fixed while a step runs. So a long build that is next waits for brief ones to
    /// end, where they hold many jobs, and no other build starts meanwhile.
    fn is_gathering_jobs(&self) -> bool {
        let next = self.ready[Lane::Build as usize].first().map(|(_, id)| &self.nodes[id]);
        let Some(next) = next.filter(|node| node.minutes >= MUCH_LONGER) else { return false };
        let is_brief = |id: &&StepId| self.nodes[*id].minutes * MUCH_LONGER <= next.minutes;
        let brief = self.running_builds.iter().filter(is_brief).filter_map(|&id| self.share(id));
        brief.map(|(share, _)| share.jobs.len()).sum::<usize>() * 3 > self.budget.free_jobs()
    }

    /// The first build that waits only for its share of the machine, and the time it should take.
    pub fn next_build(&self) -> Option<(&Job, u64)> {
        let mut ready = self.ready[Lane::Build as usize].iter().take(LOOKAHEAD);
        ready.find_map(|(_, id)| match &self.nodes[id] {
            Node { state: State::Ready(job), minutes, .. }
                if !self.running_keys.contains(&job.key) =>
            {
                Some((&**job, minutes * MINUTE))
            }
            _ => None,
        })
    }

    /// What a running build holds now.
    pub fn share(&self, id: StepId) -> Option<(&Share, Demand)> {
        match &self.nodes.get(&id)?.state {
            State::Running(Grant::Build(share), demand) => Some((share, *demand)),
            _ => None,
        }
    }

    pub fn free_jobs(&self) -> usize {
        self.budget.free_jobs()
    }

    pub fn could_use_another_job(&self, id: StepId) -> bool {
        self.share(id).is_some_and(|(share, demand)| self.budget.could_grow(share, demand))
    }

    /// Gives a running build one more job, if there is one, and returns its new share.
    pub fn grow(&mut self, id: StepId) -> Option<&Share> {
        let State::Running(Grant::Build(share), demand) = &mut self.nodes.get_mut(&id)?.state
        else {
            return None;
        };
        self.budget.grow(share, *demand).then_some(share)
    }

    /// Takes jobs from a running build, and returns its new share.
    pub fn shrink(&mut self, id: StepId, count: usize) -> Option<&Share> {
        let State::Running(Grant::Build(share), demand) = &mut self.nodes.get_mut(&id)?.state
        else {
            return None;
        };
        self.budget.shrink(share, *demand, count);
        Some(share)
    }

    /// With a tree, its files are in the store.
    pub fn end(&mut self, id: StepId, outcome: Outcome, tree: Option<TreeHash>) {
        self.set(id, State::Ended(Fate { key: self.nodes[&id].key, tree, outcome }));
        if let Some(tree) = tree {
            self.announce(id, tree);
            self.nodes[&id].dependents.clone().into_iter().for_each(|it| self.deliver(id, it));
        }
    }

    pub fn is_running(&self) -> bool {
        !self.running_keys.is_empty()
    }

    pub fn known(&self, id: StepId) -> Option<(Key, TreeHash)> {
        self.nodes[&id].key.zip(self.nodes[&id].tree)
    }

    pub fn into_fates(self) -> Fates {
        let fate = |node: Node| match node.state {
            State::Ended(fate) => fate,
            _ => Fate { key: node.key, tree: None, outcome: Outcome::Skipped },
        };
        self.nodes.into_iter().map(|(id, node)| (id, fate(node))).collect()
    }

    /// The one place where a state changes, so that the queues and the budget follow it. Returns
    /// the job that the old state held.
    fn set(&mut self, id: StepId, state: State) -> Option<Box<Job>> {
        let node = self.nodes.get_mut(&id)?;
        let old = std::mem::replace(&mut node.state, state);
        let place = (Reverse(node.height), id);
        match &old {
            State::Ready(job) => _ = self.ready[Lane::of(job) as usize].remove(&place),
            State::Running(grant, _) => {
                self.running_builds.remove(&id);
                node.key.inspect(|key| _ = self.running_keys.remove(key));
                self.budget.give_back(grant);
            }
            _ => {}
        }
        match &node.state {
            State::Waiting(0) => self.unblocked.push(id),
            State::Ready(job)
                if Lane::of(job) == Lane::Build
                    && job.action.is_resumable()
                    && !self.early_checks.is_empty() =>
            {
                self.held.push(id)
            }
            State::Ready(job) => _ = self.ready[Lane::of(job) as usize].insert(place),
            State::Offered(_) | State::Ended(_) => _ = self.early_checks.remove(&id),
            State::Running(grant, _) => {
                self.running_keys.extend(node.key);
                self.running_builds.extend(matches!(grant, Grant::Build(_)).then_some(id));
            }
            _ => {}
        }
        self.update_reach(id);
        match old {
            State::Offered(job) | State::Gathering(job, _) | State::Ready(job) => Some(job),
            _ => None,
        }
    }

    fn announce(&mut self, id: StepId, tree: TreeHash) {
        let Some(node) = self.nodes.get_mut(&id).filter(|node| node.tree.is_none()) else { return };
        node.tree = Some(tree);
        let dependents = node.dependents.clone();
        self.update_reach(id);
        for dependent in dependents {
            if let State::Waiting(unknown) = self.nodes[&dependent].state {
                self.set(dependent, State::Waiting(unknown - 1));
            }
        }
    }

    fn want(&mut self, id: StepId) {
        if let State::Offered(job) = &self.nodes[&id].state {
            self.set(id, State::Ready(job.clone()));
        }
    }

    /// Tells a step that the files of one of its inputs are in the store.
    fn deliver(&mut self, input: StepId, id: StepId) {
        if let Some(State::Gathering(job, lacking)) =
            self.nodes.get_mut(&id).map(|it| &mut it.state)
            && lacking.remove(&input)
            && lacking.is_empty()
        {
            let job = job.clone();
            self.set(id, State::Ready(job));
        }
    }

    /// Brings `in_reach` up to date after a change to one step. A step's `awaits_build` changes only
    /// a few times in a run, so all calls together look at each edge only a few times.
    fn update_reach(&mut self, changed: StepId) {
        let mut pending = vec![changed];
        while let Some((id, node)) =
            pending.pop().and_then(|id| Some((id, self.nodes.get_mut(&id)?)))
        {
            let is_build = matches!(self.graph[id].action, Action::Derivation(_));
            let is_stuck = node.inputs_awaiting_build > 0 || matches!(node.state, State::Ended(_));
            let is_unknown = node.tree.is_none();
            if is_unknown && is_build && !is_stuck && !matches!(node.state, State::Running(..)) {
                self.in_reach.insert(id);
            } else {
                self.in_reach.remove(&id);
            }
            let awaits = is_unknown && (is_build || is_stuck);
            if std::mem::replace(&mut node.awaits_build, awaits) == awaits {
                continue;
            }
            for dependent in node.dependents.clone() {
                self.nodes.entry(dependent).and_modify(|it| match awaits {
                    true => it.inputs_awaiting_build += 1,
                    false => it.inputs_awaiting_build -= 1,
                });
                pending.push(dependent);
            }
        }
    }
}
