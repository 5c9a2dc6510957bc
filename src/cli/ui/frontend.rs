//! The user interface that commands print through, and that long work reports to.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock};
use std::time::Instant;

use super::errors::describe;
use super::interrupt::Interrupt;
use super::progress::Line;
use super::relay::{self, Relay};
use super::terminal::Terminal;
use super::text::{heading, sanitize};
use crate::app::{Failure, Frontend};
use crate::cli::flags::Flags;
use crate::cluster::Event;
use crate::model::{Activity, Cancelled, Reporter, Task};
use crate::runtime::{self, Locked};

pub struct Ui {
    pub terminal: Terminal,
    pub is_json: bool,
    /// Once set, progress and warnings go to stdout as events.
    relay: OnceLock<Relay>,
    interrupt: Interrupt,
    started: Instant,
    has_advanced: AtomicBool,
    has_printed: AtomicBool,
    warnings: Mutex<HashSet<String>>,
}

impl Ui {
    pub fn new(flags: &Flags) -> Self {
        Self {
            terminal: Terminal::new(flags),
            is_json: flags.json,
            relay: OnceLock::new(),
            interrupt: Interrupt::watch(),
            started: Instant::now(),
            has_advanced: AtomicBool::new(false),
            has_printed: AtomicBool::new(false),
            warnings: Mutex::default(),
        }
    }

    /// Prints a line of the command's result.
    pub fn say(&self, line: impl AsRef<str>) {
        self.terminal.write_out(format!("{}\n", sanitize(line.as_ref())).as_bytes());
    }

    pub fn say_json(&self, value: &impl serde::Serialize) {
        self.terminal.write_json(value);
    }

    /// Shows how the command has ended, and returns the exit status.
    pub fn finish(&self, result: Result<(), Failure>) -> u8 {
        let Err(mut failure) = result.and_then(|()| self.terminal.check_output()) else { return 0 };
        if let Some(status) = self.interrupt.exit_status() {
            let message = "interrupted; the steps that had finished are kept";
            failure = Failure { status, ..Failure::new(message) };
        } else if !self.has_advanced() {
            failure = failure.without_progress();
        }
        self.show_failure(&failure);
        failure.status
    }

    /// From here on signals are for the program that the user runs, not for rdrv.
    pub fn hand_over(&self) {
        self.interrupt.stop_watching();
    }

    /// Whether there has been a warning, or a `print` in a recipe.
    pub fn has_printed(&self) -> bool {
        self.has_printed.load(Ordering::Relaxed)
    }
}

impl Frontend for Ui {
    fn started(&self) -> Instant {
        self.started
    }

    fn status(&self, verb: &str, text: &str) {
        self.terminal.status(verb, text);
    }

    fn show_failure(&self, failure: &Failure) {
        if !failure.message.is_empty() {
            self.terminal.write_err(&describe(failure));
        }
    }

    fn note_progress(&self) {
        self.has_advanced.store(true, Ordering::Relaxed);
    }

    fn has_advanced(&self) -> bool {
        self.has_advanced.load(Ordering::Relaxed)
    }

    fn start_relaying(&self) {
        self.relay.get_or_init(|| Relay::start(&self.terminal));
    }

    fn send(&self, event: &Event) -> bool {
        self.relay.get().inspect(|_| relay::send(&self.terminal, event)).is_some()
    }
}

impl Reporter for Ui {
    fn begin(&self, activity: Activity, name: &str) -> Box<dyn Task + '_> {
        match self.relay.get() {
            Some(relay) => Box::new(relay.begin(&self.terminal, activity, name)),
            None => Box::new(Line::begin(&self.terminal, activity, name)),
        }
    }

    fn warn(&self, message: &str) {
        self.has_printed.store(true, Ordering::Relaxed);
        if self.warnings.locked().insert(message.to_owned())
            && !self.send(&Event::Warning { message: message.to_owned() })
        {
            let line = format!("{} {}\n", heading("warning:").yellow(), sanitize(message));
            self.terminal.write_err(&line);
        }
    }

    fn print(&self, message: &str) {
        self.has_printed.store(true, Ordering::Relaxed);
        self.terminal.write_err(&format!("{}\n", sanitize(message)));
    }

    fn check_cancelled(&self) -> Result<(), Cancelled> {
        runtime::check_cancelled()
    }
}
