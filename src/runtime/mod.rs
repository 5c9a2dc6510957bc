//! Threads, the tokio runtime, and cancellation.
//!
//! The rest of rdrv is synchronous. Whatever has to wait for a server, a child process or another
//! rdrv hands a future to [`CancelToken::block_on`], which drops the future on a signal or at the deadline.

mod cancel;
mod deadline;
mod process;
mod threads;
mod wait;

pub use cancel::{
    CancelToken, IdleClock, SaveGuard, check_cancelled, check_interrupted, interrupt,
};
pub use deadline::Deadline;
pub use process::{ProcessGroup, output};
pub use threads::{Locked, Memo, look_up_all, parallel_map};
pub use wait::{Cancellable, backoff, lock_exclusive, lock_shared, retry};
