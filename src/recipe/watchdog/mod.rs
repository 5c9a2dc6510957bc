//! The limits on evaluation, for work that the interpreter does in one step.
//!
//! Starlark checks its limits every 1,000 steps, but one step can fill the memory or the stack, or
//! run for hours. Nothing can unwind such a step, so a second thread watches the evaluation, and
//! ends the process with an error.

mod limits;
mod position;
mod process;
mod supervisor;

pub(super) use limits::{MAX_MEMORY, MAX_TIME, RUNAWAY_HINT, too_much_memory, too_much_time};
pub(super) use position::Position;
pub(super) use supervisor::Watch;
pub use supervisor::{refuse_if_too_large, supervise};
