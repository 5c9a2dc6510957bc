//! The terminal. Data goes to stdout; progress, warnings and errors go to stderr.

mod interrupt;
mod progress;
mod relay;
mod text;

use std::collections::HashSet;
use std::fmt::Write as _;
use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use console::{StyledObject, style};
use indicatif::MultiProgress;
pub use text::{counted, duration, harmless};

use self::interrupt::Interrupt;
use self::relay::Relay;
use super::failure::Failure;
use super::options::Options;
use crate::cluster::Event;
use crate::model::{Activity, Cancelled, Location, Reporter, Task, redact};
use crate::runtime::{self, Deadline, Locked};

pub struct Ui {
    /// The lines of running steps, where stderr is a terminal.
    live: Option<MultiProgress>,
    is_quiet: bool,
    is_verbose: bool,
    /// Once set, progress and warnings go to stdout as events.
    relay: OnceLock<Relay>,
    interrupt: Interrupt,
    pub started: Instant,
    /// Whether this run has finished or saved anything, so that the next would get further.
    pub has_advanced: AtomicBool,
    has_remarked: AtomicBool,
    warnings: Mutex<HashSet<String>>,
    output_error: OnceLock<io::Error>,
}

impl Ui {
    pub fn new(options: &Options) -> Self {
        let is_terminal = io::stderr().is_terminal()
            && std::env::var_os("TERM").is_some_and(|term| term != "dumb");
        Self {
            live: (is_terminal && !options.quiet).then(MultiProgress::new),
            is_quiet: options.quiet,
            is_verbose: options.verbose,
            relay: OnceLock::new(),
            interrupt: Interrupt::watch(),
            started: Instant::now(),
            has_advanced: AtomicBool::new(false),
            has_remarked: AtomicBool::new(false),
            warnings: Mutex::default(),
            output_error: OnceLock::new(),
        }
    }

    /// `allowed` counts from the start of the process.
    pub fn set_deadline(&self, allowed: Option<Duration>) {
        allowed.inspect(|&allowed| Deadline::after(self.started, allowed).install());
    }

    /// A line of the command's result.
    pub fn say(&self, line: impl AsRef<str>) {
        self.write_out(format!("{}\n", harmless(line.as_ref())).as_bytes());
    }

    pub fn say_json(&self, value: &impl serde::Serialize) {
        match serde_json::to_string_pretty(value) {
            Ok(json) => self.write_out(format!("{}\n", redact(&json)).as_bytes()),
            Err(error) => _ = self.output_error.set(error.into()),
        }
    }

    pub fn write_out(&self, bytes: &[u8]) {
        if self.has_lost_output() {
            return;
        }
        let mut stdout = io::stdout().lock();
        if let Err(error) = stdout.write_all(bytes).and_then(|()| stdout.flush()) {
            let _ = self.output_error.set(error);
        }
    }

    /// Whether writing has failed, as into a closed pipe. A command with more to print should end.
    pub fn has_lost_output(&self) -> bool {
        self.output_error.get().is_some()
    }

    /// Fails if output was lost, unless its reader had seen enough and left.
    pub fn check_output(&self) -> Result<(), Failure> {
        let error =
            self.output_error.get().filter(|error| error.kind() != io::ErrorKind::BrokenPipe);
        error.map_or(Ok(()), |error| Err(Failure::new(format!("cannot write the output: {error}"))))
    }

    /// A line of progress, with its verb set off as cargo does.
    pub fn status(&self, verb: &str, text: impl AsRef<str>) {
        if !self.is_quiet {
            self.write_err(&format!(
                "{} {}\n",
                heading(format!("{verb:>10}")).green(),
                harmless(text.as_ref())
            ));
        }
    }

    pub fn show_failure(&self, failure: &Failure) {
        if !failure.message.is_empty() {
            self.write_err(&describe(failure));
        }
    }

    /// Returns the exit status for the signal that stopped the run.
    pub fn show_interruption(&self) -> u8 {
        self.show_failure(&Failure::new("interrupted; the steps that had finished are kept"));
        self.interrupt.exit_status().unwrap_or(1)
    }

    /// From here on signals are for the program that the user runs, not for rdrv.
    pub fn hand_over(&self) {
        self.interrupt.stop_watching();
    }

    /// Whether there has been a warning, or a line from a recipe.
    pub fn has_remarked(&self) -> bool {
        self.has_remarked.load(Ordering::Relaxed)
    }

    fn write_err(&self, text: &str) {
        // With stderr gone there is no one left to tell.
        let write = || _ = io::stderr().write_all(text.as_bytes());
        match &self.live {
            Some(live) => live.suspend(write),
            None => write(),
        }
    }
}

impl Reporter for Ui {
    fn begin(&self, activity: Activity, name: &str) -> Box<dyn Task + '_> {
        match self.relay.get() {
            Some(relay) => Box::new(relay.begin(self, activity, name)),
            None => Box::new(progress::Line::begin(self, activity, name)),
        }
    }

    fn warn(&self, message: &str) {
        self.has_remarked.store(true, Ordering::Relaxed);
        if self.warnings.locked().insert(message.to_owned())
            && !self.send(&Event::Warning { message: message.to_owned() })
        {
            self.write_err(&format!("{} {}\n", heading("warning:").yellow(), harmless(message)));
        }
    }

    fn print(&self, message: &str) {
        self.has_remarked.store(true, Ordering::Relaxed);
        self.write_err(&format!("{}\n", harmless(message)));
    }

    fn check_cancelled(&self) -> Result<(), Cancelled> {
        runtime::check_cancelled()
    }
}

pub fn describe(failure: &Failure) -> String {
    let mut text = format!("{} {}\n", heading("error:").red(), harmless(&failure.message));
    for cause in &failure.causes {
        let _ = writeln!(text, "  {} {}", heading("cause:"), harmless(cause));
    }
    if let Some((place, callers)) = failure.locations.split_first() {
        text += &excerpt(place);
        for Location { file, line, .. } in callers {
            let _ = writeln!(text, "  from {}:{line}", harmless(file));
        }
    }
    for line in &failure.log_end {
        let _ = writeln!(text, "  | {}", harmless(line));
    }
    for hint in &failure.hints {
        let _ = writeln!(text, "{} {}", heading("hint:").cyan(), harmless(hint));
    }
    text
}

fn heading<T>(text: T) -> StyledObject<T> {
    style(text).for_stderr().bold()
}

fn excerpt(Location { file, line, column, text }: &Location) -> String {
    const CONTEXT: usize = 100;
    // Before it is cut, which could leave a password without its address.
    let text = redact(text);
    let skipped = column.saturating_sub(1).saturating_sub(CONTEXT);
    let text: String = text.chars().skip(skipped).take(2 * CONTEXT).collect();
    let before: String = text.chars().take(column.saturating_sub(1) - skipped).collect();
    let [text, before] = [text, before].map(|part| harmless(&part).replace('\t', "    "));
    let (margin, indent) = (line.to_string().len(), console::measure_text_width(&before));
    format!(
        "  --> {}:{line}:{column}\n  {line} | {text}\n  {:margin$} | {:indent$}^\n",
        harmless(file),
        "",
        ""
    )
}
