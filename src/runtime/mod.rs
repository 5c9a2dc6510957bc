//! Threads, the tokio runtime, and cancellation.

mod threads;

pub use threads::{Locked, Memo, look_up_all, parallel_map};
