//! Garbage collection, crash recovery and verification.

pub mod gc;
pub mod recovery;
mod removal;
pub mod verify;
