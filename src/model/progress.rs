//! How long work tells the user what it is doing, without knowing about terminals.

use super::{Cancelled, Compiles};

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Activity {
    /// Resolving a source to a pin for the lock.
    Lock,
    Fetch,
    Build,
    /// Making a tree from trees, inside rdrv.
    Assemble,
    /// Waiting for another process.
    Wait,
    /// Stopping a build and keeping its work. Ctrl-C waits for this.
    Save,
    Restore,
    Substitute,
    Push,
    Check,
    Export,
}

pub trait Reporter: Sync {
    /// The task is shown until it is dropped.
    fn begin(&self, activity: Activity, name: &str) -> Box<dyn Task + '_>;

    fn warn(&self, message: &str);

    /// What a recipe passed to `print`.
    fn print(&self, message: &str);

    /// `Err` after SIGINT, SIGTERM or SIGHUP, and from the deadline's cutoff on.
    fn check_cancelled(&self) -> Result<(), Cancelled>;
}

/// One running piece of work.
pub trait Task: Sync {
    fn bytes(&self, done: u64, total: Option<u64>);

    /// One line of its output.
    fn output(&self, line: &str);

    /// The compiler cache's hits and misses so far.
    fn compiles(&self, _: Compiles) {}
    /// Marks it as having succeeded.
    fn done(&self);

    /// As [`Reporter::check_cancelled`]. Long work asks often.
    fn check_cancelled(&self) -> Result<(), Cancelled>;
}
