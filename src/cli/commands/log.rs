use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal};

use super::StepOfTarget;
use crate::cli::failure::Failure;
use crate::cli::workspace::Workspace;
use crate::model::Reporter;
use crate::store::fs::At;

pub fn run(workspace: &Workspace<'_>, arguments: &StepOfTarget) -> Result<(), Failure> {
    workspace.with_plan(arguments.targets(), |work| {
        let (id, _) = work.derivation(arguments.step.as_deref())?;
        let (store, name) = (work.store(), &work.realiser.graph[id].name);
        let current = work.realiser.plan(&[id])?[&id].key;
        let last = store.history(work.realiser.track, name)?.attempt;
        let Some(key) = current.into_iter().chain(last).find(|&key| store.log_path(key).exists())
        else {
            let realise = work.options.command_line(&["realise", &arguments.target]);
            return Err(Failure::new(format!("the store has no log of `{name}`"))
                .hint(format!("build it: {realise}")));
        };
        if Some(key) != current {
            work.ui.warn(&format!("`{name}` has changed since this log was written"));
        }
        let path = store.log_path(key);
        let mut log = BufReader::new(File::open(&path).at("open", &path)?);
        let is_terminal = io::stdout().is_terminal();
        let mut line = Vec::new();
        while log.read_until(b'\n', &mut line).at("read", &path)? > 0 {
            match is_terminal {
                true => work.ui.say(String::from_utf8_lossy(&line).trim_end().replace('\r', "\n")),
                false => work.ui.write_out(&line),
            }
            line.clear();
        }
        Ok(())
    })
}
