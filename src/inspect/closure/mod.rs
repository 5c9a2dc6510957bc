//! The part of a system that some applications need to run: the files of a slim image.

mod companions;
mod packages;
mod reach;

pub use packages::PACKAGE_RECORDS;
pub use reach::{ClosureError, runtime_closure};
