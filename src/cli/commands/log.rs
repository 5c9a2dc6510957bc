use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Read, Seek};
use std::time::{Duration, Instant};

use super::arguments::StepOfTarget;
use crate::app::{Failure, Work, Workspace};
use crate::cli::ui::Ui;
use crate::model::{Key, Reporter, StepId};
use crate::realise::{self, Planned, Status};
use crate::runtime::CancelToken;
use crate::store::fs::At;
use crate::store::{Store, StoreError};

const MAX_CHUNK: u64 = 256 << 10;
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// A run that has made no step for this long has ended, as far as `--follow` can tell.
const MAX_PAUSE: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    step: StepOfTarget,
    /// If another rdrv is making the step, or what it needs, print on until the step has ended
    #[arg(long, short)]
    follow: bool,
}

pub fn run(workspace: Workspace<'_>, ui: &Ui, arguments: &Arguments) -> Result<(), Failure> {
    let Arguments { step: arguments, follow } = arguments;
    workspace.aiming_at(arguments.goal()).with_plan(arguments.targets(), |work| {
        let (id, _) = work.derivation(arguments.step.as_deref())?;
        let (store, name) = (work.store(), &work.context.graph[id].name);
        if *follow && let Some(key) = wait_for_start(work, id)? {
            return print_until_end(ui, store, key);
        }
        let current = realise::plan(&work.context, &[id])?[&id].key;
        let last = store.history.get(work.context.track, name)?.attempt;
        let Some(key) = current.into_iter().chain(last).find(|&key| store.log_path(key).exists())
        else {
            let realise = work.options.command_line(&["realise", &arguments.target]);
            return Err(Failure::new(format!("the store has no log of `{name}`"))
                .hint(format!("build it: {realise}")));
        };
        if Some(key) != current {
            ui.warn(&format!("`{name}` has changed since this log was written"));
        }
        let path = store.log_path(key);
        let log = File::open(&path).at("open", &path)?;
        Ok(print(ui, &log).at("read", &path)?)
    })
}

/// The step's key, once another process is building it. `None` if it is made, or nobody is at work.
fn wait_for_start(work: &Work<'_>, id: StepId) -> Result<Option<Key>, Failure> {
    let (store, mut last_activity) = (work.store(), Instant::now());
    while last_activity.elapsed() < MAX_PAUSE {
        match realise::plan(&work.context, &[id])?[&id] {
            Planned { key: Some(key), .. }
                if store.step_locks.is_held(Some(key))? && store.log_path(key).exists() =>
            {
                return Ok(Some(key));
            }
            Planned { status: Status::Present, .. } => break,
            _ if store.step_locks.is_held(None)? => last_activity = Instant::now(),
            _ => {}
        }
        CancelToken::Work.sleep(POLL_INTERVAL)?;
    }
    Ok(None)
}

fn print_until_end(ui: &Ui, store: &Store, key: Key) -> Result<(), Failure> {
    let path = store.log_path(key);
    let mut log = File::open(&path).at("open", &path)?;
    loop {
        let is_running = store.step_locks.is_held(Some(key))?;
        // A build that starts over empties its log.
        if log.metadata().at("read", &path)?.len() < log.stream_position().at("read", &path)? {
            log.rewind().at("read", &path)?;
        }
        print(ui, &log).at("read", &path)?;
        if !is_running || ui.terminal.has_lost_output() {
            return Ok(());
        }
        CancelToken::Work.sleep(POLL_INTERVAL)?;
    }
}

fn print(ui: &Ui, log: &File) -> io::Result<()> {
    let (mut log, mut part) = (BufReader::new(log), Vec::new());
    let is_terminal = io::stdout().is_terminal();
    while !ui.terminal.has_lost_output() {
        ui.check_cancelled().map_err(StoreError::from)?;
        part.clear();
        let mut next = log.by_ref().take(MAX_CHUNK);
        match if is_terminal {
            next.read_until(b'\n', &mut part)
        } else {
            next.read_to_end(&mut part)
        }? {
            0 => break,
            _ if is_terminal => {
                ui.say(String::from_utf8_lossy(&part).trim_end().replace('\r', "\n"))
            }
            _ => ui.terminal.write_out(&part),
        }
    }
    Ok(())
}
