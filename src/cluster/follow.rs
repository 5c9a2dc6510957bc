//! Reading a job's output as it grows, and showing it as if the work were done here.

use std::collections::{HashMap, VecDeque};
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;

use super::event::Event;
use crate::model::{Activity, Reporter, Task};
use crate::store::fs::At;
use crate::store::{Scratch, Store, StoreError};

const LINES_KEPT: usize = 10;

pub struct Follower<'a> {
    path: PathBuf,
    file: BufReader<File>,
    partial_line: Vec<u8>,
    tasks: HashMap<u64, (Box<dyn Task + 'a>, Option<File>)>,
    /// Each build's log so far, by the step's name. The job reports a step's key only when the step ends.
    logs: HashMap<String, PathBuf>,
    scratch: Scratch,
    /// The last lines that were not events: messages of Slurm, or of an rdrv that could not start.
    pub stray_lines: VecDeque<String>,
}

impl<'a> Follower<'a> {
    pub fn new(path: PathBuf, store: &Store) -> Result<Self, StoreError> {
        // Made here: a network file system would remember for a minute that it was absent.
        let file = BufReader::new(
            File::options().create(true).append(true).read(true).open(&path).at("create", &path)?,
        );
        let (partial_line, tasks, logs, stray_lines) = Default::default();
        Ok(Self { path, file, partial_line, tasks, logs, scratch: store.scratch()?, stray_lines })
    }

    /// Shows what is new, and returns the events that the run has to act on.
    pub fn catch_up(
        &mut self,
        store: &Store,
        reporter: &'a dyn Reporter,
    ) -> Result<Vec<Event>, StoreError> {
        let mut events = Vec::new();
        while self.file.read_until(b'\n', &mut self.partial_line).at("read", &self.path)? > 0
            && self.partial_line.ends_with(b"\n")
        {
            let line = std::mem::take(&mut self.partial_line);
            match serde_json::from_slice(&line) {
                Ok(event) => events.extend(self.show(event, store, reporter)?),
                Err(_) if line.trim_ascii().is_empty() => {}
                Err(_) => {
                    self.stray_lines
                        .push_back(String::from_utf8_lossy(&line).trim_end().to_owned());
                    self.stray_lines.drain(..self.stray_lines.len().saturating_sub(LINES_KEPT));
                }
            }
        }
        self.tasks.values().for_each(|(task, _)| _ = task.check_cancelled());
        Ok(events)
    }

    fn show(
        &mut self,
        event: Event,
        store: &Store,
        reporter: &'a dyn Reporter,
    ) -> Result<Option<Event>, StoreError> {
        match event {
            Event::Start => self.tasks.clear(),
            Event::Begin { task, activity, name } => {
                let log =
                    (activity == Activity::Build).then(|| self.open_log(&name)).transpose()?;
                self.tasks.insert(task, (reporter.begin(activity, &name), log));
            }
            Event::Output { task, line } => {
                if let Some((task, log)) = self.tasks.get_mut(&task) {
                    task.output(&line);
                    log.iter_mut()
                        .try_for_each(|log| writeln!(log, "{line}"))
                        .at("write in", self.scratch.path())?;
                }
            }
            Event::Bytes { task, done, total } => {
                self.tasks.get(&task).iter().for_each(|(it, _)| it.bytes(done, total))
            }
            Event::Done { task } => self.tasks.get(&task).iter().for_each(|(it, _)| it.done()),
            Event::End { task } => _ = self.tasks.remove(&task),
            Event::Warning { message } => reporter.warn(&message),
            Event::StepEnded { ref step, key, .. } => {
                if let Some((log, key)) = self.logs.get(step).zip(key) {
                    std::fs::copy(log, store.log_path(key)).at("copy", log)?;
                }
                return Ok(Some(event));
            }
            Event::Failure { .. } | Event::Finish => return Ok(Some(event)),
        }
        Ok(None)
    }

    fn open_log(&mut self, step: &str) -> Result<File, StoreError> {
        let fresh = self.scratch.join(self.logs.len().to_string());
        let path = self.logs.entry(step.to_owned()).or_insert(fresh);
        File::options().create(true).append(true).open(&path).at("create", path)
    }
}
