//! Frozen targets: the evaluated graph, every source, and the project that they came from.
//!
//! Building a bundle runs only its graph, so the result never depends on how a later rdrv evaluates
//! recipes. `docs/formats.md` gives the format.

mod error;
mod freeze;
mod graph;
mod index;
mod open;

pub use freeze::freeze;
pub use open::Bundle;
