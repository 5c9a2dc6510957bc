//! Questions about the outside world, their answers, and the lock file that keeps them.

mod answers;
mod contents;
mod facts;
mod file;
mod query;
mod sealed;

pub use answers::{Answers, Blocked, Lookup, Persistence};
pub use contents::{DAMAGED_HINT, Lock};
pub use file::LockFile;
pub use query::{Answer, Query, Tarball, brief};
