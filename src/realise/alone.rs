//! Running one derivation outside the scheduler. No record is written unless that is asked for, and
//! no saved work is used or left.

use super::budget::{Budget, Grant, Part};
use super::build::Built;
use super::execute::Job;
use super::gauge::Gauge;
use super::watch::Cause;
use super::{Realiser, StepError};
use crate::model::{Action, Cancelled, Cost, Derivation, Record, StepId, TreeHash};

impl Realiser<'_> {
    /// To see whether it comes out the same.
    pub fn rebuild(
        &self,
        id: StepId,
        derivation: Derivation<TreeHash>,
    ) -> Result<Record, StepError> {
        let job = Job::new(id, Action::Derivation(derivation.clone()));
        match self.run_alone(id, derivation, None)? {
            Built::Output(tree, cost) => {
                let bytes = Some(self.sources.store.tree(tree)?.size());
                Ok(self.record(&job, tree, Cost { bytes, ..cost }))
            }
            Built::Stopped { .. } => Err(Cancelled.into()),
        }
    }

    /// Makes `record` that of its key, in the store and in the writable caches.
    pub fn replace(&self, id: StepId, record: &Record) -> Result<(), StepError> {
        self.sources.store.add_records([record])?;
        self.sources.store.drop_note(record.key)?;
        if self.is_cacheable(id) {
            self.caches.replace(record);
        }
        Ok(())
    }

    /// Runs the first `phases`, and keeps the folders for [`Self::enter`].
    pub fn run_until(
        &self,
        id: StepId,
        derivation: Derivation<TreeHash>,
        phases: usize,
    ) -> Result<(), StepError> {
        match self.run_alone(id, derivation, Some(phases))? {
            Built::Stopped { cause: Cause::Until, .. } => Ok(()),
            _ => Err(Cancelled.into()),
        }
    }

    fn run_alone(
        &self,
        id: StepId,
        derivation: Derivation<TreeHash>,
        until: Option<usize>,
    ) -> Result<Built, StepError> {
        let action = Action::Derivation(Derivation { is_resumable: false, ..derivation });
        let mut job = Job { until, is_rebuild: until.is_none(), ..Job::new(id, action) };
        job.demand = self.estimates(&[id])?.remove(&id).map(|it| it.demand).unwrap_or_default();
        self.remember_attempt(&job)?;
        let gauge = Gauge::new(self.limits.memory);
        while let Some(ref grant @ Grant::Build(ref share)) =
            Budget::new(self.limits).take(&job, |_| Part::WHOLE)
        {
            match self.make(&job, grant, &gauge)? {
                Built::Stopped { cause: Cause::Memory(overrun), .. } => {
                    job.demand = self
                        .demand_after(&job, share, overrun)
                        .ok_or(StepError::Memory(overrun))?;
                    job.is_retry = true;
                }
                built => return Ok(built),
            }
        }
        Err(Cancelled.into())
    }
}
