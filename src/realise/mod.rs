//! Making a graph's steps: in which order, on how many cores, and what would or did change.

mod build;
mod container;
mod context;
mod error;
mod explain;
mod history;
mod job;
mod resources;
mod resume;
mod schedule;

pub use build::{Builder, Develop, Memory, SCRIPTS, ShellRequest, enter_shell};
pub use container::Container;
pub use context::Context;
pub use error::StepError;
pub use explain::{Planned, Reason, Status, changed_paths, plan, why};
pub use resources::Limits;
pub use schedule::{
    Estimate, MINUTE, StepResult, StepResults, known_cost, realise, rebuild, replace, run_until,
};
