//! The two streams. Data goes to stdout; progress, warnings and errors go to stderr.

use std::io::{self, IsTerminal, Write};
use std::sync::OnceLock;

use indicatif::MultiProgress;

use super::text::{heading, sanitize};
use crate::app::Failure;
use crate::cli::flags::Flags;
use crate::model::redact;

pub struct Terminal {
    /// The lines of running steps, if stderr is a terminal.
    pub(super) live: Option<MultiProgress>,
    pub is_quiet: bool,
    pub is_verbose: bool,
    output_error: OnceLock<io::Error>,
}

impl Terminal {
    pub fn new(flags: &Flags) -> Self {
        let is_terminal = io::stderr().is_terminal()
            && std::env::var_os("TERM").is_some_and(|term| term != "dumb");
        Self {
            live: (is_terminal && !flags.quiet).then(MultiProgress::new),
            is_quiet: flags.quiet,
            is_verbose: flags.verbose,
            output_error: OnceLock::new(),
        }
    }

    pub fn write_json(&self, value: &impl serde::Serialize) {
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

    /// Fails if output was lost, unless the reader closed the pipe.
    pub fn check_output(&self) -> Result<(), Failure> {
        let error =
            self.output_error.get().filter(|error| error.kind() != io::ErrorKind::BrokenPipe);
        error.map_or(Ok(()), |error| Err(Failure::new(format!("cannot write the output: {error}"))))
    }

    /// A line of progress, with its verb highlighted, as in cargo.
    pub fn status(&self, verb: &str, text: impl AsRef<str>) {
        if !self.is_quiet {
            self.write_err(&format!(
                "{} {}\n",
                heading(format!("{verb:>10}")).green(),
                sanitize(text.as_ref())
            ));
        }
    }

    pub(super) fn write_err(&self, text: &str) {
        // There is nowhere to report a failure of stderr.
        let write = || _ = io::stderr().write_all(text.as_bytes());
        match &self.live {
            Some(live) => live.suspend(write),
            None => write(),
        }
    }
}
