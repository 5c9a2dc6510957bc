//! Data that is looked up by key or by name, and can change.

pub mod build_dirs;
pub mod clones;
pub mod history;
pub mod receipts;
pub mod records;
pub mod remote_records;
pub mod results;
pub mod saved_work;
pub mod scans;
pub mod usage;
