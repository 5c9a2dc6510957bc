use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Read};

use super::arguments::StepOfTarget;
use crate::app::{Failure, Workspace};
use crate::cli::ui::Ui;
use crate::model::Reporter;
use crate::realise;
use crate::store::StoreError;
use crate::store::fs::At;

const MAX_CHUNK: u64 = 256 << 10;

pub fn run(workspace: &Workspace<'_>, ui: &Ui, arguments: &StepOfTarget) -> Result<(), Failure> {
    workspace.with_plan(arguments.targets(), |work| {
        let (id, _) = work.derivation(arguments.step.as_deref())?;
        let (store, name) = (work.store(), &work.context.graph[id].name);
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
        Ok(print(ui, log).at("read", &path)?)
    })
}

fn print(ui: &Ui, log: File) -> io::Result<()> {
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
