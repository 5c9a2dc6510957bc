//! Making a graph's steps: in which order, on how many cores, and what would or did change.

mod build;
mod context;
mod error;
mod explain;
mod history;
mod interactive;
mod job;
mod resources;
mod resume;
mod schedule;

pub use build::{Builder, Memory, SCRIPTS};
pub use context::Context;
pub use error::StepError;
pub use explain::{Planned, Reason, Status, changed_paths, plan, why};
pub use interactive::{Container, Develop, ShellRequest, enter_shell};
pub use resources::Limits;
pub use schedule::{
    Estimate, MINUTE, StepResult, StepResults, known_cost, realise, rebuild, replace, run_until,
};
