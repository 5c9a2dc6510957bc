//! The state machine that takes each step from waiting to its result. It does no I/O.
//!
//! Keys propagate from the sources to the targets, as soon as each tree is known. Demand for files
//! propagates from the targets, and from the steps that must be made, to their inputs. So a tree
//! that a cache offers is only downloaded if something reads it.
//!
//! No operation but `new`, `weigh` and `unknown` looks at the whole graph.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::budget::{Budget, Grant, Lane, Part};
use super::estimate::MINUTE;
use super::preflight::Gates;
use super::walk::Walk;
use crate::model::{Action, Cost, Graph, Key, Outcome, Record, StepId, TreeHash};
use crate::realise::job::Job;
use crate::realise::resources::{Demand, Limits, Share};

/// A build counts as short beside one that takes this many times as long.
const MUCH_LONGER: u64 = 10;
/// How many ready steps of a lane are tried when the first cannot start.
const LOOKAHEAD: usize = 64;

/// What became of one step.
#[derive(Clone, Copy, Debug)]
pub struct StepResult {
    /// Unknown if an input was not made.
    pub key: Option<Key>,
    /// Set only if the tree is in the store.
    pub tree: Option<TreeHash>,
    pub outcome: Outcome,
    /// From its record.
    pub cost: Option<Cost>,
}

/// For each step that was asked for or needed, inputs first.
pub type StepResults = BTreeMap<StepId, StepResult>;

enum State {
    /// For its key.
    Waiting,
    /// Its tree is known and is not in the store. Nothing needs the files so far.
    Offered(Box<Job>),
    /// It must be made, and waits for the files of these inputs.
    AwaitingFiles(Box<Job>, HashSet<StepId>),
    /// Waits for its share of the machine.
    Ready(Box<Job>),
    Running(Grant, Demand),
    Ended(StepResult),
}

struct Node {
    state: State,
    is_target: bool,
    /// How long the longest path from here to a target is expected to take.
    critical_path: u64,
    /// Its expected time, and at least 1.
    minutes: u64,
    /// Whether its tree stays unknown until some build ends, its own included, or for good.
    awaits_build: bool,
    /// How many of its inputs have `awaits_build` set.
    inputs_awaiting_build: usize,
}

impl Node {
    fn new(is_target: bool) -> Self {
        Self {
            state: State::Waiting,
            is_target,
            critical_path: 0,
            minutes: 1,
            awaits_build: false,
            inputs_awaiting_build: 0,
        }
    }
}

pub struct Scheduler<'a> {
    graph: &'a Graph,
    nodes: BTreeMap<StepId, Node>,
    walk: Walk<'a>,
    /// For each lane, longest path first.
    ready: [BTreeSet<(Reverse<u64>, StepId)>; 3],
    gates: Gates,
    /// The builds that wait only for `gates`.
    held: Vec<StepId>,
    /// The builds that are not running and wait for no other build.
    upcoming: BTreeSet<StepId>,
    running_builds: BTreeSet<StepId>,
    /// Two steps may have one key. The second waits, and then finds it made.
    running_keys: HashSet<Key>,
    budget: Budget,
}

impl<'a> Scheduler<'a> {
    pub fn new(graph: &'a Graph, roots: &[StepId], limits: Limits) -> Self {
        let (walk, targets) = (Walk::new(graph, roots), HashSet::<&StepId>::from_iter(roots));
        let steps = walk.steps();
        let mut scheduler = Self {
            graph,
            nodes: steps.iter().map(|id| (*id, Node::new(targets.contains(id)))).collect(),
            walk,
            ready: Default::default(),
            gates: Gates::new(graph, &steps),
            held: Vec::new(),
            upcoming: BTreeSet::new(),
            running_builds: BTreeSet::new(),
            running_keys: HashSet::new(),
            budget: Budget::new(limits),
        };
        scheduler.weigh(|_| 0);
        steps.into_iter().for_each(|id| scheduler.update_upcoming(id));
        scheduler
    }

    /// The steps whose trees are not known yet.
    pub fn unknown(&self) -> Vec<StepId> {
        self.nodes.keys().copied().filter(|&id| self.walk.tree(id).is_none()).collect()
    }

    /// Sets each step's expected time, and with it the order of the ready steps.
    pub fn weigh(&mut self, milliseconds: impl Fn(StepId) -> u64) {
        let paths = self.graph.longest_paths(&self.walk.steps(), |id| milliseconds(id).max(1));
        for (id, node) in &mut self.nodes {
            (node.critical_path, node.minutes) = (paths[id], (milliseconds(*id) / MINUTE).max(1));
        }
        for queue in &mut self.ready {
            *queue =
                queue.iter().map(|&(_, id)| (Reverse(self.nodes[&id].critical_path), id)).collect();
        }
    }

    /// The steps whose keys can now be worked out. Call `offer`, `require` or `end` for each.
    pub fn take_unblocked(&mut self) -> Vec<Job> {
        let jobs = self.walk.take_jobs();
        // The walk may have grown.
        jobs.iter().for_each(|job| _ = self.nodes.entry(job.id).or_insert(Node::new(false)));
        jobs
    }

    /// For a job whose tree is known. It is run only if its files are needed.
    pub fn offer(&mut self, job: Job, tree: TreeHash, record: Option<&Record>) {
        let id = job.id;
        self.set(id, State::Offered(Box::new(job)));
        self.set_tree(id, tree, record);
        if self.nodes[&id].is_target {
            self.want(id);
        }
    }

    /// For a job that has to run for its tree to be known.
    pub fn require(&mut self, job: Job) {
        let (id, file_inputs) = (job.id, self.walk.file_inputs(&job));
        file_inputs.iter().for_each(|&input| self.want(input));
        let is_missing = |input: &StepId| {
            !matches!(self.nodes[input].state, State::Ended(StepResult { tree: Some(_), .. }))
        };
        match HashSet::from_iter(file_inputs.into_iter().filter(is_missing)) {
            missing if missing.is_empty() => self.set(id, State::Ready(Box::new(job))),
            missing => self.set(id, State::AwaitingFiles(Box::new(job), missing)),
        };
    }

    /// Afterwards call `end` for the step, or `require` to retry it.
    pub fn start_next(&mut self) -> Option<(Job, Grant)> {
        // A check whose input has failed never runs.
        while !self.is_running()
            && self.ready.iter().all(BTreeSet::is_empty)
            && self.gates.force_open()
        {
            self.release_held();
        }
        let (id, grant, demand) = Lane::ALL.into_iter().find_map(|lane| self.grant_next(lane))?;
        self.set(id, State::Running(grant.clone(), demand)).map(|job| (*job, grant))
    }

    fn release_held(&mut self) {
        for id in self.held.extract_if(.., |id| !self.gates.holds(*id)) {
            self.ready[Lane::Build as usize].insert((Reverse(self.nodes[&id].critical_path), id));
        }
    }

    fn grant_next(&mut self, lane: Lane) -> Option<(StepId, Grant, Demand)> {
        if !self.budget.has_room_in(lane) || lane == Lane::Build && self.is_reserving_jobs() {
            return None;
        }
        self.ready[lane as usize].iter().take(LOOKAHEAD).find_map(|&(_, id)| {
            let Node { state: State::Ready(job), minutes: own, .. } = &self.nodes[&id] else {
                return None;
            };
            // Jobs are kept back for the builds whose sources are still coming.
            let part = |enough: usize| {
                let others = self.upcoming.iter().take(enough + LOOKAHEAD);
                let others =
                    others.filter(|&&it| it != id && !self.gates.holds(it)).take(enough - 1);
                Part { own: *own, all: own + others.map(|it| self.nodes[it].minutes).sum::<u64>() }
            };
            let grant =
                (!self.running_keys.contains(&job.key)).then(|| self.budget.take(job, part));
            Some((id, grant??, job.demand))
        })
    }

    /// A build without a jobserver keeps the jobs that it starts with. So if the next build is long
    /// and short ones hold many jobs, no build starts until those have ended.
    fn is_reserving_jobs(&self) -> bool {
        let next = self.ready[Lane::Build as usize].first().map(|(_, id)| &self.nodes[id]);
        let Some(next) = next.filter(|node| node.minutes >= MUCH_LONGER) else { return false };
        let is_short = |id: &&StepId| self.nodes[*id].minutes * MUCH_LONGER <= next.minutes;
        let short = self.running_builds.iter().filter(is_short).filter_map(|&id| self.share(id));
        short.map(|(share, _)| share.jobs.len()).sum::<usize>() * 3 > self.budget.free_jobs()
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

    /// Pass a record only if its files are in the store.
    pub fn end(&mut self, id: StepId, outcome: Outcome, record: Option<&Record>) {
        let (tree, cost) = record.map(|it| (it.tree, it.cost)).unzip();
        self.set(id, State::Ended(StepResult { key: self.walk.key(id), tree, outcome, cost }));
        if let Some(tree) = tree {
            self.set_tree(id, tree, record);
            self.walk.dependents(id).into_iter().for_each(|it| self.deliver(id, it));
        }
    }

    pub fn is_running(&self) -> bool {
        !self.running_keys.is_empty()
    }

    pub fn walk(&self) -> &Walk<'a> {
        &self.walk
    }

    pub fn known(&self, id: StepId) -> Option<(Key, TreeHash)> {
        self.walk.key(id).zip(self.walk.tree(id))
    }

    pub fn into_results(self) -> StepResults {
        let result = |id, node: Node| match node.state {
            State::Ended(result) => result,
            _ => StepResult {
                key: self.walk.key(id),
                tree: None,
                outcome: Outcome::Skipped,
                cost: None,
            },
        };
        self.nodes.into_iter().map(|(id, node)| (id, result(id, node))).collect()
    }

    /// The one place where a state changes, so that the queues and the budget follow it. Returns
    /// the job that the old state held.
    fn set(&mut self, id: StepId, state: State) -> Option<Box<Job>> {
        let node = self.nodes.get_mut(&id)?;
        let old = std::mem::replace(&mut node.state, state);
        let place = (Reverse(node.critical_path), id);
        match &old {
            State::Ready(job) => _ = self.ready[Lane::of(job) as usize].remove(&place),
            State::Running(grant, _) => {
                self.running_builds.remove(&id);
                self.walk.key(id).inspect(|key| _ = self.running_keys.remove(key));
                self.budget.give_back(grant);
            }
            _ => {}
        }
        match &node.state {
            State::Ready(job) if Lane::of(job) == Lane::Build && self.gates.holds(id) => {
                self.held.push(id)
            }
            State::Ready(job) => _ = self.ready[Lane::of(job) as usize].insert(place),
            State::Offered(_) | State::Ended(_) if self.gates.finish(id) => self.release_held(),
            State::Running(grant, _) => {
                self.running_keys.extend(self.walk.key(id));
                self.running_builds.extend(matches!(grant, Grant::Build(_)).then_some(id));
            }
            _ => {}
        }
        self.update_upcoming(id);
        match old {
            State::Offered(job) | State::AwaitingFiles(job, _) | State::Ready(job) => Some(job),
            _ => None,
        }
    }

    fn set_tree(&mut self, id: StepId, tree: TreeHash, record: Option<&Record>) {
        self.walk.set_tree(id, tree, record);
        self.update_upcoming(id);
    }

    fn want(&mut self, id: StepId) {
        if let State::Offered(job) = &self.nodes[&id].state {
            self.set(id, State::Ready(job.clone()));
        }
    }

    /// Tells a step that the files of one of its inputs are in the store.
    fn deliver(&mut self, input: StepId, id: StepId) {
        if let Some(State::AwaitingFiles(job, missing)) =
            self.nodes.get_mut(&id).map(|it| &mut it.state)
            && missing.remove(&input)
            && missing.is_empty()
        {
            let job = job.clone();
            self.set(id, State::Ready(job));
        }
    }

    /// Brings `upcoming` up to date after a change to one step. A step's `awaits_build` changes only
    /// a few times in a run, so all calls together look at each edge only a few times.
    fn update_upcoming(&mut self, changed: StepId) {
        let mut pending = vec![changed];
        while let Some((id, node)) =
            pending.pop().and_then(|id| Some((id, self.nodes.get_mut(&id)?)))
        {
            let is_build = matches!(self.graph[id].action, Action::Derivation(_));
            let is_stuck = node.inputs_awaiting_build > 0 || matches!(node.state, State::Ended(_));
            let is_unknown = self.walk.tree(id).is_none();
            if is_unknown && is_build && !is_stuck && !matches!(node.state, State::Running(..)) {
                self.upcoming.insert(id);
            } else {
                self.upcoming.remove(&id);
            }
            let awaits = is_unknown && (is_build || is_stuck);
            if std::mem::replace(&mut node.awaits_build, awaits) == awaits {
                continue;
            }
            for dependent in self.walk.dependents(id) {
                self.nodes.entry(dependent).and_modify(|it| match awaits {
                    true => it.inputs_awaiting_build += 1,
                    false => it.inputs_awaiting_build -= 1,
                });
                pending.push(dependent);
            }
        }
    }
}
