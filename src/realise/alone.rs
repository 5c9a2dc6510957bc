//! Running one derivation outside the scheduler. The store's record stays as it is, and no saved
//! work is used or left.

use super::budget::{Budget, Part};
use super::build::Built;
use super::execute::Job;
use super::gauge::Gauge;
use super::watch::Cause;
use super::{Realiser, StepError};
use crate::model::{Action, Derivation, Interrupted, StepId, TreeHash};

impl Realiser<'_> {
    /// To see whether it comes out the same.
    pub fn rebuild(
        &self,
        id: StepId,
        derivation: Derivation<TreeHash>,
    ) -> Result<TreeHash, StepError> {
        match self.run_alone(id, derivation, None)? {
            Built::Output(tree, _) => Ok(tree),
            Built::Stopped { .. } => Err(Interrupted.into()),
        }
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
            _ => Err(Interrupted.into()),
        }
    }

    fn run_alone(
        &self,
        id: StepId,
        derivation: Derivation<TreeHash>,
        until: Option<usize>,
    ) -> Result<Built, StepError> {
        let action = Action::Derivation(Derivation { is_resumable: false, ..derivation });
        let mut job = Job { until, ..Job::new(id, action) };
        job.demand = self.estimates(&[id])?.remove(&id).map(|it| it.demand).unwrap_or_default();
        self.remember_attempt(&job)?;
        let gauge = Gauge::new(self.limits.memory);
        while let Some(grant) = Budget::new(self.limits).take(&job, |_| Part::WHOLE) {
            match self.make(&job, &grant, &gauge)? {
                Built::Stopped { cause: Cause::Memory(overrun), .. } => {
                    job.demand = self
                        .demand_after(&job, &grant, overrun)
                        .ok_or(StepError::Memory(overrun))?;
                    job.is_retry = true;
                }
                built => return Ok(built),
            }
        }
        Err(Interrupted.into())
    }
}
