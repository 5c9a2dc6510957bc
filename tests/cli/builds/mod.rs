//! Running steps: the sandbox, the scheduler and their resources.

mod budget;
mod compiler_cache;
mod isolation;
mod jobserver;
mod sandbox;
mod saved_work;
mod scheduling;
mod trees;
