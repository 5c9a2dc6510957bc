//! Trees written out as real folders, and folders read back into trees.

pub mod audit;
pub mod checkouts;
pub mod mirror;
pub mod saved_dirs;
pub mod scan;
pub mod sharing;
pub mod writer;
