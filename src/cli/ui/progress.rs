//! One running step: a line that updates itself on a terminal, and plain lines elsewhere.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use super::terminal::Terminal;
use super::text::{duration, heading, sanitize};
use crate::model::{Activity, ByteSize, Cancelled, Compiles, Task};
use crate::runtime::{self, Locked, SaveGuard};

/// How often a long step prints a line when stderr is no terminal.
const HEARTBEAT: Duration = Duration::from_secs(30);

pub struct Line<'a> {
    terminal: &'a Terminal,
    activity: Activity,
    name: String,
    bar: Option<ProgressBar>,
    started: Instant,
    _guard: Option<SaveGuard>,
    /// Without a terminal: when its last line was printed, and its latest output.
    latest: Mutex<(Instant, String)>,
    compiles: Mutex<Compiles>,
    counter: Mutex<Counter>,
}

/// How far Ninja or Make has come. It stays in view while a compiler's warnings go by.
#[derive(Default)]
struct Counter(Option<String>);

impl Counter {
    /// What to show for the next line of output.
    fn detail(&mut self, line: &str) -> String {
        let inside = line.strip_prefix('[').and_then(|it| Some(it.split_once(']')?.0));
        let count = inside.and_then(|it| {
            let (done, total) =
                it.strip_suffix('%').map(|done| (done, "100")).or(it.split_once('/'))?;
            Some((it, done.trim().parse::<u64>().ok()? < total.parse().ok()?))
        });
        match (count, &self.0) {
            (Some((count, is_under_way)), _) => self.0 = is_under_way.then(|| count.to_owned()),
            (None, Some(count)) => return format!("[{count}] {}", line.trim_start()),
            (None, None) => {}
        }
        line.to_owned()
    }
}

/// The verb for while it runs, and the verb for when it is done.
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
    pub fn begin(terminal: &'a Terminal, activity: Activity, name: &str) -> Self {
        let name = sanitize(name);
        let (verb, _) = verbs(activity);
        let bar = terminal.live.as_ref().map(|live| {
            let template = format!(
                "{} {{prefix}} {{elapsed:.dim}} {{wide_msg:.dim}}",
                heading(format!("{verb:>10}")).cyan()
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
            terminal.status(verb, &name);
        }
        let started = Instant::now();
        let _guard = (activity == Activity::Save).then(SaveGuard::new);
        Self {
            terminal,
            activity,
            name,
            bar,
            started,
            _guard,
            latest: Mutex::new((started, String::new())),
            compiles: Mutex::default(),
            counter: Mutex::default(),
        }
    }

    /// Its name, with the hits and misses of its compiler cache if there have been any.
    fn title(&self) -> String {
        match *self.compiles.locked() {
            compiles if compiles == Compiles::default() => self.name.clone(),
            compiles => format!("{} [ccache: {compiles}]", self.name),
        }
    }

    fn show(&self, detail: String) {
        match &self.bar {
            Some(bar) => bar.set_message(sanitize(&detail).replace(['\t', '\n'], " ")),
            None => self.latest.locked().1 = detail,
        }
    }

    fn heartbeat(&self) {
        let (printed, detail) = &mut *self.latest.locked();
        if self.bar.is_none() && printed.elapsed() >= HEARTBEAT {
            *printed = Instant::now();
            self.terminal.status(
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
        if self.terminal.is_verbose {
            self.terminal.write_err(&format!("{}> {}\n", self.name, sanitize(line)));
        }
        let detail = self.counter.locked().detail(line);
        self.show(detail);
    }

    fn compiles(&self, compiles: Compiles) {
        *self.compiles.locked() = compiles;
        self.bar.as_ref().inspect(|bar| bar.set_prefix(self.title()));
    }

    fn done(&self) {
        self.terminal.status(
            verbs(self.activity).1,
            format!("{} in {}", self.title(), duration(self.started.elapsed())),
        );
    }

    fn check_cancelled(&self) -> Result<(), Cancelled> {
        self.heartbeat();
        runtime::check_cancelled()
    }
}

impl Drop for Line<'_> {
    fn drop(&mut self) {
        if let (Some(bar), Some(live)) = (&self.bar, &self.terminal.live) {
            bar.finish_and_clear();
            live.remove(bar);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_stays_in_view_until_it_is_complete() {
        let mut counter = Counter::default();
        for (line, shown) in [
            ("[a/b] configuring", "[a/b] configuring"),
            ("[1/2] Building a.o", "[1/2] Building a.o"),
            ("      |   ^~~", "[1/2] |   ^~~"),
            ("[2/2] Linking", "[2/2] Linking"),
            ("packing", "packing"),
            ("[ 45%] Building b.o", "[ 45%] Building b.o"),
            ("warning", "[ 45%] warning"),
            ("[100%] Built target", "[100%] Built target"),
            ("installing", "installing"),
        ] {
            assert_eq!(counter.detail(line), shown);
        }
    }
}
