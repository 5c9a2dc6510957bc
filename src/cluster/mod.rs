//! Spreading a graph over machines that share a cache. `docs/clusters.md` says how.

mod event;
mod follow;
pub mod github;
mod jobs;
mod slurm;
mod submit;

pub use event::{Event, StepFailure};
pub use jobs::{Job, jobs};
pub use slurm::Slurm;
pub use submit::Submitter;
