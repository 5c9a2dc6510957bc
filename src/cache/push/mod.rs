//! Writing each kind of entry to one cache.

mod backlog;
pub mod compiles;
pub mod output;
pub mod release;
pub mod saved;

pub use backlog::{Backlog, Push};
pub use release::ReleaseMode;
