//! The side that runs in rdrv's own process.

pub mod pool;
mod processes;
pub mod running;
pub mod sandbox;
