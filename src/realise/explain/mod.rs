//! `plan` and `why`: what a run would do, and for what reason.

mod plan;
mod why;

pub use plan::{Planned, Status, plan};
pub use why::{Reason, changed_paths, why};
