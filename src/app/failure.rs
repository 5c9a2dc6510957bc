//! The one form in which errors reach the user.

use crate::model::{Cancelled, Diagnostic, Location};
use crate::runtime::Deadline;

const FAILED: u8 = 1;
const BAD_INPUT: u8 = 2;
/// `EX_TEMPFAIL` of sysexits.h: try again.
pub const OUT_OF_TIME: u8 = 75;

#[derive(Debug, Default)]
pub struct Failure {
    pub status: u8,
    /// Empty if the failure has been shown already.
    pub message: String,
    pub causes: Box<[String]>,
    pub locations: Vec<Location>,
    pub log_end: Box<[String]>,
    pub hints: Vec<String>,
}

impl Failure {
    pub fn new(message: impl ToString) -> Self {
        Self { status: FAILED, message: message.to_string(), ..Self::default() }
    }

    pub fn bad_input(message: impl ToString) -> Self {
        Self { status: BAD_INPUT, ..Self::new(message) }
    }

    pub fn out_of_time(message: impl ToString) -> Self {
        Self { status: OUT_OF_TIME, ..Self::new(message) }
    }

    /// Status 75 promises that another run gets further, so a run that made no progress fails.
    pub fn without_progress(self) -> Self {
        match self.status {
            OUT_OF_TIME => Self { status: FAILED, ..self }
                .hint("nothing was finished or saved, so allow more time, or check the network"),
            _ => self,
        }
    }

    /// Passes on the exit status of a program that the user ran.
    pub fn unless_zero(status: u8) -> Result<(), Self> {
        if status == 0 { Ok(()) } else { Err(Self { status, ..Self::default() }) }
    }

    /// Puts what was being done in front of the message.
    pub fn within(self, action: String) -> Self {
        Self { message: format!("{action}: {}", self.message), ..self }
    }

    pub fn hint(mut self, hint: impl ToString) -> Self {
        self.hints.push(hint.to_string());
        self
    }
}

impl<E: Diagnostic> From<E> for Failure {
    fn from(error: E) -> Self {
        let causes = std::iter::successors(error.source(), |cause| cause.source());
        let causes = causes.filter(|cause| !cause.is::<Cancelled>());
        if error.is_cancellation() && Deadline::current().is_some_and(|it| it.is_past_cutoff()) {
            return Self::out_of_time(match causes.count() {
                0 => "stopped at the deadline".to_owned(),
                _ => format!("stopped at the deadline: {error}"),
            });
        }
        Self {
            status: if error.is_bad_input() { BAD_INPUT } else { FAILED },
            message: error.to_string(),
            causes: causes.map(ToString::to_string).collect(),
            locations: error.locations().to_vec(),
            log_end: Box::default(),
            hints: error.hint().into_iter().collect(),
        }
    }
}
