//! What a job tells the run that submitted it: one line of JSON each.

use serde::{Deserialize, Serialize};

use crate::model::{Activity, Key, Outcome};

#[derive(Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    /// The job starts, perhaps not for the first time.
    Start,
    Begin {
        task: u64,
        activity: Activity,
        name: String,
    },
    Output {
        task: u64,
        line: String,
    },
    Bytes {
        task: u64,
        done: u64,
        total: Option<u64>,
    },
    Done {
        task: u64,
    },
    End {
        task: u64,
    },
    Warning {
        message: String,
    },
    Failure {
        step: String,
        failure: StepFailure,
    },
    StepEnded {
        step: String,
        key: Option<Key>,
        outcome: Outcome,
    },
    /// Each of the job's steps is in the cache, has failed, or depends on a step that failed.
    Finish,
}

#[derive(Serialize, Deserialize)]
pub struct StepFailure {
    pub message: String,
    pub causes: Vec<String>,
    pub hints: Vec<String>,
    /// If a script failed.
    pub log_end: Option<Vec<String>>,
}
