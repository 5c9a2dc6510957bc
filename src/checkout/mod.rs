//! Writes a step's source as a git repository with a commit for each patch, and saves such commits
//! as the project's patches.
//!
//! The history is a sequence of *stages*. Each starts with a commit of rdrv's that holds a step's
//! `src`, and continues with that step's patches. A source that a step has transformed, as hipify
//! does, has two stages.

mod diff;
mod error;
mod mail;
mod names;
mod objects;
mod repository;
mod save;
mod stage;
mod state;
mod write;

pub use error::CheckoutError;
pub use save::{SavedPatches, save};
pub use stage::{Stage, stages};
pub use write::write;
