//! The two ways in which a run ends without returning: a panic, and a recipe that is past a limit
//! in the middle of one of the interpreter's steps. The store survives both.

use std::io::Write;

use super::ui::{describe, sanitize};
use crate::app::Failure;
use crate::recipe::watchdog;

/// A step's thread that panicked would leave the scheduler waiting for ever.
pub fn on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        watchdog::refuse_if_too_large(panic);
        report(panic);
        std::process::exit(101);
    }));
}

/// Call on the thread that runs the command.
pub fn on_runaway_recipe(reports_json: bool, stack_size: Option<usize>) {
    watchdog::supervise(stack_size, move |error| {
        let failure = Failure::from(error);
        if reports_json {
            let error = sanitize(&failure.message);
            let report = serde_json::json!({"targets": [], "steps": [], "error": error});
            let _ = writeln!(std::io::stdout(), "{report:#}");
        }
        let _ = std::io::stderr().write_all(describe(&failure).as_bytes());
        std::process::exit(failure.status.into());
    });
}
