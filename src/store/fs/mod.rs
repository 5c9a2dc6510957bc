//! File operations whose errors name their path.

mod ops;
mod temp_file;
pub(super) mod xattr;

pub use ops::*;
pub use temp_file::{Scratch, TEMP_PREFIX, TempFile, TempFolder, write_durably};
