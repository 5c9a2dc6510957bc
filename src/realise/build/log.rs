//! A build's output: to its log file whole, and to the user line by line.

use std::collections::VecDeque;
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use crate::model::{Cancelled, Task};
use crate::store::StoreError;
use crate::store::fs::At;

const LINES_KEPT: usize = 25;
const MAX_LINE: usize = 2000;

/// What common tools say when there is no network. Some give up before the kernel sees a packet.
const NETWORK_ERRORS: [&str; 5] = [
    "network is unreachable",
    "could not resolve host",
    "failure in name resolution",
    "failure resolving",
    "bad address '",
];

pub struct Log<'a> {
    path: PathBuf,
    file: File,
    task: &'a dyn Task,
    unfinished: Vec<u8>,
    last_lines: VecDeque<String>,
}

impl<'a> Log<'a> {
    /// A resumed build appends to its log.
    pub fn open(path: PathBuf, is_resumed: bool, task: &'a dyn Task) -> Result<Self, StoreError> {
        let mut options = File::options();
        options.create(true).write(true).append(is_resumed).truncate(!is_resumed);
        let file = options.open(&path).at("create", &path)?;
        Ok(Self { path, file, task, unfinished: Vec::new(), last_lines: VecDeque::new() })
    }

    /// The inner result tells whether the build has been cancelled.
    pub fn append(&mut self, output: &[u8]) -> Result<Result<(), Cancelled>, StoreError> {
        self.file.write_all(output).at("write", &self.path)?;
        for &byte in output {
            match byte {
                // Progress bars end their lines with a carriage return alone.
                b'\n' | b'\r' => self.end_line(),
                _ if self.unfinished.len() < MAX_LINE => self.unfinished.push(byte),
                _ => {}
            }
        }
        Ok(self.task.check_cancelled())
    }

    pub fn task(&self) -> &dyn Task {
        self.task
    }

    pub fn into_last_lines(mut self) -> Vec<String> {
        self.end_line();
        self.last_lines.into()
    }

    fn end_line(&mut self) {
        if self.unfinished.is_empty() {
            return;
        }
        let line = String::from_utf8_lossy(&self.unfinished).into_owned();
        self.unfinished.clear();
        self.task.output(&line);
        if self.last_lines.len() == LINES_KEPT {
            self.last_lines.pop_front();
        }
        self.last_lines.push_back(line);
    }
}

pub fn mentions_no_network(lines: &[String]) -> bool {
    let text = lines.join("\n").to_lowercase();
    NETWORK_ERRORS.iter().any(|error| text.contains(error))
}

pub fn mentions_full_disk(lines: &[String]) -> bool {
    let text = lines.join("\n").to_lowercase();
    ["no space left on device", "disk quota exceeded"].iter().any(|it| text.contains(it))
}
