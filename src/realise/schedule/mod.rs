//! Deciding which steps have to run, and running them in order within the limits.

mod attributes;
mod availability;
mod budget;
mod estimate;
mod execute;
mod preflight;
mod rebalance;
mod recorder;
mod run;
mod scheduler;
mod single;
mod survey;
mod uploader;
mod walk;

pub use availability::Availability;
pub use estimate::{Estimate, MINUTE, known_cost};
pub use run::realise;
pub use scheduler::{StepResult, StepResults};
pub use single::{rebuild, replace, run_until};
pub use survey::Survey;
