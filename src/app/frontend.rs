//! What the commands need from the user interface.

use std::time::Instant;

use super::failure::Failure;
use crate::cluster::Event;
use crate::model::Reporter;

pub trait Frontend: Reporter {
    /// When the process started. `--deadline` counts from then.
    fn started(&self) -> Instant;

    /// Shows a line of progress.
    fn status(&self, verb: &str, text: &str);

    /// Shows a failure that does not end the command at once.
    fn show_failure(&self, failure: &Failure);

    /// Notes that this run has finished or saved something, so that another would get further.
    fn note_progress(&self);

    fn has_advanced(&self) -> bool;

    /// From now on, progress and warnings go as events to the run that submitted this job.
    fn start_relaying(&self);

    /// Returns false, and sends nothing, unless `start_relaying` was called.
    fn send(&self, event: &Event) -> bool;
}
