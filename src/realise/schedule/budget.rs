//! Sharing the machine among the steps that are ready.

use std::collections::BTreeSet;

use crate::model::Action;
use crate::realise::job::Job;
use crate::realise::resources::{Demand, Limits, Share};

const PARALLEL_FETCHES: usize = 8;
const MAX_JOBS: usize = 1 << 14;

/// A build's part of the work ahead: its expected time, which is not zero, and the sum for all builds.
pub struct Part {
    pub own: u64,
    pub all: u64,
}

impl Part {
    pub const WHOLE: Self = Self { own: 1, all: 1 };
}

/// The pool of slots that a step runs in.
#[derive(Clone, Copy, PartialEq)]
pub enum Lane {
    Fetch,
    Assemble,
    Build,
}

impl Lane {
    pub const ALL: [Self; 3] = [Self::Fetch, Self::Assemble, Self::Build];

    pub fn of(job: &Job) -> Self {
        match &job.action {
            action if action.is_source() || job.offered.is_some() => Self::Fetch,
            Action::Derivation(_) => Self::Build,
            _ => Self::Assemble,
        }
    }
}

/// What a running step holds.
#[derive(Clone, Debug, PartialEq)]
pub enum Grant {
    Fetch,
    Assemble,
    Build(Share),
}

/// The free slots and memory. Fetches and steps that run inside rdrv have their own pools, so that
/// neither waits for a compile.
pub struct Budget {
    limits: Limits,
    fetches: usize,
    assemblies: usize,
    jobs: BTreeSet<usize>,
    memory_held: u64,
}

impl Budget {
    pub fn new(limits: Limits) -> Self {
        let jobs = limits.jobs.get().min(MAX_JOBS);
        Self {
            limits,
            fetches: PARALLEL_FETCHES,
            assemblies: jobs,
            jobs: (0..jobs).collect(),
            memory_held: 0,
        }
    }

    /// A build gets free job slots in proportion to `part`. That is passed the number of free slots,
    /// and need not count more builds than there are slots.
    pub fn take(&mut self, job: &Job, part: impl FnOnce(usize) -> Part) -> Option<Grant> {
        match Lane::of(job) {
            Lane::Fetch => {
                self.fetches = self.fetches.checked_sub(1)?;
                Some(Grant::Fetch)
            }
            Lane::Build => self.take_jobs(job.demand, part).map(Grant::Build),
            Lane::Assemble => {
                self.assemblies = self.assemblies.checked_sub(1)?;
                Some(Grant::Assemble)
            }
        }
    }

    fn take_jobs(&mut self, demand: Demand, part: impl FnOnce(usize) -> Part) -> Option<Share> {
        let (free, per_job) = (self.jobs.len(), demand.memory_per_job);
        let fitting = self.limits.memory.0.saturating_sub(self.memory_held).checked_div(per_job);
        // A step that needs more than there is still gets one job, once no other holds memory.
        let fitting =
            fitting.map_or(usize::MAX, |jobs| (jobs as usize).max((self.memory_held == 0).into()));
        if free == 0 || fitting == 0 {
            return None;
        }
        let Part { own, all } = part(free);
        let fair = (free as u64).saturating_mul(own).div_ceil(all.max(own)) as usize;
        let count = fair.min(fitting).min(demand.max_jobs);
        let jobs = std::iter::from_fn(|| self.jobs.pop_first()).take(count).collect();
        let memory = per_job * count as u64;
        self.memory_held += memory;
        Some(Share { jobs, memory })
    }

    pub fn has_room_in(&self, lane: Lane) -> bool {
        match lane {
            Lane::Fetch => self.fetches > 0,
            Lane::Assemble => self.assemblies > 0,
            Lane::Build => !self.jobs.is_empty(),
        }
    }

    /// Adds a free job to a running build's share, if there is memory for it.
    pub fn grow(&mut self, share: &mut Share, demand: Demand) -> bool {
        let held = self.memory_held.saturating_add(demand.memory_per_job);
        let fits = demand.memory_per_job == 0 || held <= self.limits.memory.0;
        let Some(job) =
            (fits && self.could_grow(share, demand)).then(|| self.jobs.pop_first()).flatten()
        else {
            return false;
        };
        share.jobs.push(job);
        (share.memory, self.memory_held) = (share.memory + demand.memory_per_job, held);
        true
    }

    /// Whether a build could have another job if it had the machine to itself.
    pub fn could_grow(&self, share: &Share, demand: Demand) -> bool {
        share.jobs.len() < demand.max_jobs
            && share.memory.saturating_add(demand.memory_per_job) <= self.limits.memory.0
    }

    pub fn shrink(&mut self, share: &mut Share, demand: Demand, count: usize) {
        let jobs = share.jobs.split_off(share.jobs.len().saturating_sub(count));
        let memory = demand.memory_per_job * jobs.len() as u64;
        share.memory -= memory;
        self.give_back(&Grant::Build(Share { jobs, memory }));
    }

    pub fn free_jobs(&self) -> usize {
        self.jobs.len()
    }

    pub fn give_back(&mut self, grant: &Grant) {
        match grant {
            Grant::Fetch => self.fetches += 1,
            Grant::Assemble => self.assemblies += 1,
            Grant::Build(Share { jobs, memory }) => {
                self.jobs.extend(jobs);
                self.memory_held -= memory;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::ByteSize;

    fn budget(jobs: usize, memory: u64) -> Budget {
        Budget::new(Limits { jobs: jobs.try_into().unwrap(), memory: ByteSize(memory) })
    }

    #[test]
    fn competing_builds_share_the_jobs_without_a_remainder() {
        let mut budget = budget(8, 100);
        let shares =
            [3, 2, 1, 1].map(|all| budget.take_jobs(Demand::default(), |_| Part { own: 1, all }));
        let jobs: Vec<_> = shares.into_iter().flatten().map(|share| share.jobs).collect();
        assert_eq!(jobs, [&[0, 1, 2][..], &[3, 4, 5], &[6, 7]]);
    }

    #[test]
    fn memory_limits_jobs_but_never_starves_a_step() {
        let mut budget = budget(8, 10);
        let per_job = |memory_per_job| Demand { memory_per_job, ..Demand::default() };
        let first = budget.take_jobs(per_job(4), |_| Part::WHOLE).unwrap();
        assert_eq!(first, Share { jobs: vec![0, 1], memory: 8 });
        assert_eq!(budget.take_jobs(per_job(64), |_| Part::WHOLE), None);
        budget.give_back(&Grant::Build(first));
        assert_eq!(
            budget.take_jobs(per_job(64), |_| Part::WHOLE),
            Some(Share { jobs: vec![0], memory: 64 })
        );
    }

    #[test]
    fn a_share_grows_only_into_free_jobs_and_memory() {
        let (mut budget, demand) = (budget(4, 12), Demand { memory_per_job: 4, max_jobs: 4 });
        let half = |_| Part { own: 1, all: 4 };
        let [mut one, mut two] = [(); 2].map(|()| budget.take_jobs(demand, half).unwrap());
        assert!(budget.grow(&mut one, demand) && !budget.grow(&mut two, demand));
        budget.shrink(&mut one, demand, 1);
        assert!(budget.grow(&mut two, demand));
        assert_eq!(
            [one, two],
            [Share { jobs: vec![0], memory: 4 }, Share { jobs: vec![1, 2], memory: 8 }]
        );
    }
}
