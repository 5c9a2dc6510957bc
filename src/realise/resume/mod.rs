//! Continuing a build from the files that an earlier run left.

mod kept_dirs;
mod saved_work;

pub use kept_dirs::{ALL_FOLDERS, BUILD_FOLDERS, KeptDirs};
pub use saved_work::SavedWork;
