//! The other projects that a project loads recipes from. `docs/inputs.md` is their reference.

mod address;
mod declared;
mod resolve;
mod set;

pub use address::ProjectAddress;
pub use resolve::{InputResolver, Refresh};
pub use set::{Input, Inputs, Owner};
