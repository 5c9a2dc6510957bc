//! Garbage collection of a cache, and the leases that protect running pushes from it.

mod collect;
mod lease;

pub use collect::{Retention, collect_garbage};
pub use lease::Lease;
