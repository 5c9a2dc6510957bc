//! Garbage collection, crash recovery and verification.

pub mod gc;
mod removal;
pub mod verify;
