//! Progress as events, for the run that has submitted this job.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use super::terminal::Terminal;
use crate::cluster::Event;
use crate::model::{Activity, Cancelled, Task};
use crate::runtime::{self, Locked, SaveGuard};

const BYTES_PAUSE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Relay {
    tasks: AtomicU64,
}

pub struct Relayed<'a> {
    terminal: &'a Terminal,
    task: u64,
    bytes_sent: Mutex<Instant>,
    _guard: Option<SaveGuard>,
}

pub fn send(terminal: &Terminal, event: &Event) {
    if let Ok(line) = serde_json::to_string(event) {
        terminal.write_out(format!("{line}\n").as_bytes());
    }
}

impl Relay {
    pub fn start(terminal: &Terminal) -> Self {
        // A job that was killed may have left half a line.
        terminal.write_out(b"\n");
        send(terminal, &Event::Start);
        Self::default()
    }

    pub fn begin<'a>(&self, terminal: &'a Terminal, activity: Activity, name: &str) -> Relayed<'a> {
        let task = self.tasks.fetch_add(1, Ordering::Relaxed);
        send(terminal, &Event::Begin { task, activity, name: name.to_owned() });
        let _guard = (activity == Activity::Save).then(SaveGuard::new);
        Relayed { terminal, task, bytes_sent: Mutex::new(Instant::now()), _guard }
    }
}

impl Task for Relayed<'_> {
    fn bytes(&self, done: u64, total: Option<u64>) {
        let mut sent = self.bytes_sent.locked();
        if sent.elapsed() >= BYTES_PAUSE {
            *sent = Instant::now();
            send(self.terminal, &Event::Bytes { task: self.task, done, total });
        }
    }

    fn output(&self, line: &str) {
        send(self.terminal, &Event::Output { task: self.task, line: line.to_owned() });
    }

    fn done(&self) {
        send(self.terminal, &Event::Done { task: self.task });
    }

    fn check_cancelled(&self) -> Result<(), Cancelled> {
        runtime::check_cancelled()
    }
}

impl Drop for Relayed<'_> {
    fn drop(&mut self) {
        send(self.terminal, &Event::End { task: self.task });
    }
}
