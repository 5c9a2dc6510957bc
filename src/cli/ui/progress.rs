//! One running step: a line that updates itself on a terminal, and plain lines elsewhere.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use super::{Ui, duration, harmless};
use crate::model::{Activity, ByteSize, Cancelled, Compiles, Reporter, Task};
use crate::runtime::{Locked, SaveGuard};

/// How often a long step shows a sign of life in a log file.
const HEARTBEAT: Duration = Duration::from_secs(30);

pub struct Line<'a> {
    ui: &'a Ui,
    activity: Activity,
    name: String,
    bar: Option<ProgressBar>,
    started: Instant,
    _guard: Option<SaveGuard>,
    /// When it was last heard from in plain lines, and what it has said last.
    latest: Mutex<(Instant, String)>,
    compiles: Mutex<Compiles>,
}

/// While it runs, and when it is done.
fn verbs(activity: Activity) -> (&'static str, &'static str) {
    match activity {
        Activity::Lock => ("Locking", "Locked"),
        Activity::Fetch => ("Fetching", "Fetched"),
        Activity::Build => ("Building", "Built"),
        Activity::Assemble => ("Making", "Made"),
        Activity::Wait => ("Waiting", "Waited"),
        Activity::Save => ("Saving", "Saved"),
        Activity::Restore => ("Resuming", "Restored"),
        Activity::Substitute => ("Pulling", "Pulled"),
        Activity::Push => ("Pushing", "Pushed"),
        Activity::Check => ("Checking", "Checked"),
        Activity::Export => ("Exporting", "Exported"),
    }
}

impl<'a> Line<'a> {
    pub fn begin(ui: &'a Ui, activity: Activity, name: &str) -> Self {
        let name = harmless(name);
        let (verb, _) = verbs(activity);
        let bar = ui.live.as_ref().map(|live| {
            let template = format!(
                "{} {{prefix}} {{elapsed:.dim}} {{wide_msg:.dim}}",
                super::heading(format!("{verb:>10}")).cyan()
            );
            let style = ProgressStyle::with_template(&template)
                .unwrap_or_else(|_| ProgressStyle::default_spinner());
            let bar =
                live.add(ProgressBar::no_length().with_style(style).with_prefix(name.clone()));
            bar.enable_steady_tick(Duration::from_millis(200));
            bar
        });
        // Most assemblies take no time, and two lines each would bury the rest.
        if bar.is_none() && activity != Activity::Assemble {
            ui.status(verb, &name);
        }
        let started = Instant::now();
        let _guard = (activity == Activity::Save).then(SaveGuard::new);
        Self {
            ui,
            activity,
            name,
            bar,
            started,
            _guard,
            latest: Mutex::new((started, String::new())),
            compiles: Mutex::default(),
        }
    }

    /// Its name, and how its compiler cache has done, if it has been asked.
    fn title(&self) -> String {
        match *self.compiles.locked() {
            compiles if compiles == Compiles::default() => self.name.clone(),
            compiles => format!("{} [ccache: {compiles}]", self.name),
        }
    }

    fn show(&self, detail: String) {
        match &self.bar {
            Some(bar) => bar.set_message(harmless(&detail).replace(['\t', '\n'], " ")),
            None => self.latest.locked().1 = detail,
        }
    }

    fn beat(&self) {
        let (heard, detail) = &mut *self.latest.locked();
        if self.bar.is_none() && heard.elapsed() >= HEARTBEAT {
            *heard = Instant::now();
            self.ui.status(
                verbs(self.activity).0,
                format!("{} ({}) {detail}", self.title(), duration(self.started.elapsed())),
            );
        }
    }
}

impl Task for Line<'_> {
    fn bytes(&self, done: u64, total: Option<u64>) {
        self.show(match total {
            Some(total) => format!("{} of {}", ByteSize(done), ByteSize(total)),
            None => ByteSize(done).to_string(),
        });
    }

    fn output(&self, line: &str) {
        if self.ui.is_verbose {
            self.ui.print(&format!("{}> {line}", self.name));
        }
        self.show(line.to_owned());
    }

    fn compiles(&self, compiles: Compiles) {
        *self.compiles.locked() = compiles;
        self.bar.as_ref().inspect(|bar| bar.set_prefix(self.title()));
    }

    fn done(&self) {
        self.ui.status(
            verbs(self.activity).1,
            format!("{} in {}", self.title(), duration(self.started.elapsed())),
        );
    }

    fn check_cancelled(&self) -> Result<(), Cancelled> {
        self.beat();
        self.ui.check_cancelled()
    }
}

impl Drop for Line<'_> {
    fn drop(&mut self) {
        if let (Some(bar), Some(live)) = (&self.bar, &self.ui.live) {
            bar.finish_and_clear();
            live.remove(bar);
        }
    }
}
