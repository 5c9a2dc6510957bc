//! Progress as events, for the run that has submitted this job.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use super::Ui;
use crate::cluster::Event;
use crate::model::{Activity, Cancelled, Reporter, Task};
use crate::runtime::{Locked, SaveGuard};

const BYTES_PAUSE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Relay {
    tasks: AtomicU64,
}

pub struct Relayed<'a> {
    ui: &'a Ui,
    task: u64,
    bytes_sent: Mutex<Instant>,
    _guard: Option<SaveGuard>,
}

impl Ui {
    pub fn start_relaying(&self) {
        self.relay.get_or_init(Relay::default);
        // A job that was killed may have left half a line.
        self.write_out(b"\n");
        self.send(&Event::Start);
    }

    /// Returns whether anyone listens.
    pub fn send(&self, event: &Event) -> bool {
        let line = self.relay.get().and_then(|_| serde_json::to_string(event).ok());
        line.inspect(|line| self.write_out(format!("{line}\n").as_bytes())).is_some()
    }
}

impl Relay {
    pub fn begin<'a>(&self, ui: &'a Ui, activity: Activity, name: &str) -> Relayed<'a> {
        let task = self.tasks.fetch_add(1, Ordering::Relaxed);
        ui.send(&Event::Begin { task, activity, name: name.to_owned() });
        let _guard = (activity == Activity::Save).then(SaveGuard::new);
        Relayed { ui, task, bytes_sent: Mutex::new(Instant::now()), _guard }
    }
}

impl Task for Relayed<'_> {
    fn bytes(&self, done: u64, total: Option<u64>) {
        let mut sent = self.bytes_sent.locked();
        if sent.elapsed() >= BYTES_PAUSE {
            *sent = Instant::now();
            self.ui.send(&Event::Bytes { task: self.task, done, total });
        }
    }

    fn output(&self, line: &str) {
        self.ui.send(&Event::Output { task: self.task, line: line.to_owned() });
    }

    fn done(&self) {
        self.ui.send(&Event::Done { task: self.task });
    }

    fn check_cancelled(&self) -> Result<(), Cancelled> {
        self.ui.check_cancelled()
    }
}

impl Drop for Relayed<'_> {
    fn drop(&mut self) {
        self.ui.send(&Event::End { task: self.task });
    }
}
