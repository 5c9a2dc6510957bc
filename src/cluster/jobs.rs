//! Grouping the steps that are missing into jobs.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{Action, Cost, Graph, Source, StepId};
use crate::realise::{self, Context, Estimate, MINUTE, Planned, Status};
use crate::runtime::look_up_all;
use crate::store::StoreError;

/// A step that takes this long is worth a machine of its own.
const COSTLY_MILLISECONDS: u64 = 5 * MINUTE;
const CORES_FOR_COSTLY: usize = 16;
const CORES_FOR_CHEAP: usize = 2;
/// For rdrv itself, and for builds that say nothing of their needs.
const MIN_MEMORY: u64 = 2 << 30;

#[derive(Clone, Debug)]
pub struct Job {
    /// The name of its first costly step, or else of its last step.
    pub name: String,
    /// Inputs first.
    pub steps: Vec<StepId>,
    /// The indices of the jobs that it waits for. All are earlier in the list.
    pub needs: Vec<usize>,
    pub cores: usize,
    pub memory_per_core: u64,
    pub milliseconds: u64,
    /// The bytes of its inputs, its outputs, and its largest build's folders.
    pub disk: u64,
    /// Whether records gave all of those sizes.
    pub is_disk_known: bool,
}

impl Job {
    pub fn memory(&self) -> u64 {
        self.memory_per_core.saturating_mul(self.cores as u64).max(MIN_MEMORY)
    }
}

/// `cores` is what each job gets, if the user has said.
pub fn jobs(
    context: &Context<'_>,
    plan: &BTreeMap<StepId, Planned>,
    targets: &[StepId],
    cores: Option<usize>,
) -> Result<Vec<Job>, StoreError> {
    let graph = context.graph;
    let is_work = |id: StepId, step: &Planned| match &graph[id].action {
        Action::Source(Source::Local { .. } | Source::Bundled { .. }) => false,
        Action::Source(_) => {
            step.status == Status::Download && !step.is_cached && !step.is_left_out
        }
        _ => step.is_missing(),
    };
    let missing: Vec<_> =
        plan.iter().filter(|(id, step)| is_work(**id, step)).map(|(id, _)| *id).collect();
    let known = look_up_all(&missing, |&id| Ok((id, realise::known_cost(context, id)?)));
    let costs: BTreeMap<StepId, Option<Cost>> =
        known.into_iter().collect::<Result<_, StoreError>>()?;
    let estimate = |id: StepId| match &graph[id].action {
        Action::Derivation(build) => {
            let Estimate { milliseconds, demand } = Estimate::of(build, costs[&id]);
            (milliseconds, demand.memory_per_job)
        }
        _ => (costs[&id].map_or(0, |it| it.milliseconds), 0),
    };
    let is_costly = |id: StepId| match &graph[id].action {
        Action::Derivation(build) => build.is_long() || estimate(id).0 >= COSTLY_MILLISECONDS,
        _ => false,
    };
    let size = |id: &StepId| {
        plan.get(id).and_then(|it| it.size).or_else(|| costs.get(id)?.as_ref()?.bytes)
    };

    let groups = group(graph, &missing, |id| is_costly(id) || targets.contains(&id));
    let job = |Group { steps, needs }| {
        let costly = steps.iter().copied().find(|&id| is_costly(id));
        let inputs =
            steps.iter().flat_map(|&id| graph.file_inputs(id)).filter(|id| !steps.contains(id));
        // These add no files of their own.
        let is_light = |id: &StepId| {
            graph[*id].action.only_rearranges() || matches!(graph[*id].action, Action::Image(_))
        };
        let stored =
            BTreeSet::from_iter(inputs.chain(steps.iter().copied().filter(|id| !is_light(id))));
        let work = steps.iter().filter_map(|id| costs[id]?.work_bytes).max().unwrap_or(0);
        Job {
            name: costly
                .or(steps.last().copied())
                .map(|id| graph[id].name.clone())
                .unwrap_or_default(),
            needs,
            cores: cores.unwrap_or(if costly.is_some() {
                CORES_FOR_COSTLY
            } else {
                CORES_FOR_CHEAP
            }),
            memory_per_core: steps.iter().map(|&id| estimate(id).1).max().unwrap_or(0),
            milliseconds: steps.iter().map(|&id| estimate(id).0).fold(0, u64::saturating_add),
            disk: stored
                .iter()
                .filter_map(|id| size(id).or(plan.get(id)?.bytes))
                .fold(work, u64::saturating_add),
            is_disk_known: stored.iter().all(|id| {
                size(id).is_some()
                    || matches!(graph[*id].action, Action::Source(Source::Local { .. }))
            }),
            steps,
        }
    };
    Ok(groups.into_iter().map(job).collect())
}

struct Group {
    steps: Vec<StepId>,
    needs: Vec<usize>,
}

/// Each head step gets a group. Any other step joins the group that needs it, if there is only one.
/// Otherwise it joins the single group that it depends on, or else other steps with the same dependencies.
fn group(graph: &Graph, missing: &[StepId], is_head: impl Fn(StepId) -> bool) -> Vec<Group> {
    // A group is identified by one of its steps, its owner.
    let mut owners: BTreeMap<StepId, StepId> = BTreeMap::new();
    let mut users: BTreeMap<StepId, BTreeSet<Option<StepId>>> = BTreeMap::new();
    for &id in missing.iter().rev() {
        let only_user = users.get(&id).filter(|it| it.len() == 1).and_then(|it| *it.first()?);
        let owner = if is_head(id) { Some(id) } else { only_user };
        owners.extend(owner.map(|owner| (id, owner)));
        graph
            .inputs(id)
            .into_iter()
            .for_each(|input| _ = users.entry(input).or_default().insert(owner));
    }
    let mut waiting_for: BTreeMap<BTreeSet<StepId>, StepId> = BTreeMap::new();
    let mut members: BTreeMap<StepId, (Vec<StepId>, BTreeSet<StepId>)> = BTreeMap::new();
    for &id in missing {
        let dependencies = BTreeSet::from_iter(
            graph.inputs(id).iter().filter_map(|input| owners.get(input).copied()),
        );
        let owner = match (owners.get(&id), Vec::from_iter(&dependencies).as_slice()) {
            (Some(&owner), _) | (None, &[&owner]) => owner,
            (None, _) => *waiting_for.entry(dependencies.clone()).or_insert(id),
        };
        owners.insert(id, owner);
        let (steps, needs) = members.entry(owner).or_default();
        steps.push(id);
        needs.extend(dependencies.into_iter().filter(|&it| it != owner));
    }
    // A group depends only on steps before its owner, so the owners' order is a valid build order.
    let indices: BTreeMap<StepId, usize> = members.keys().copied().zip(0..).collect();
    members
        .into_values()
        .map(|(steps, needs)| Group { steps, needs: needs.iter().map(|it| indices[it]).collect() })
        .collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::Index;

    use super::*;
    use crate::model::Step;

    proptest! {
        #![proptest_config(crate::model::seeded())]

        #[test]
        fn each_step_is_in_one_job_that_comes_after_those_of_its_inputs(
            shape in prop::collection::vec((any::<bool>(), prop::collection::vec(any::<Index>(), 0..3)), 1..30),
        ) {
            let (mut graph, mut ids) = (Graph::default(), Vec::new());
            for (_, inputs) in &shape {
                let trees = inputs.iter().filter(|_| !ids.is_empty()).map(|it| *it.get(&ids)).collect();
                let (name, stem) = Default::default();
                ids.push(graph.add(Step { logins: Default::default(), name, stem, action: Action::Stack { trees }, privacy: Default::default() }));
            }
            let groups = group(&graph, &ids, |id| shape[id.index()].0);
            let index = |id: &StepId| groups.iter().position(|it| it.steps.contains(id)).unwrap();
            prop_assert_eq!(groups.iter().map(|it| it.steps.len()).sum::<usize>(), ids.len());
            for id in &ids {
                let (own, Group { needs, steps }) = (index(id), &groups[index(id)]);
                prop_assert!(graph.inputs(*id).iter().map(index).all(|it| it == own || it < own && needs.contains(&it)));
                prop_assert!(steps.iter().filter(|it| shape[it.index()].0).count() <= 1);
            }
        }
    }
}
