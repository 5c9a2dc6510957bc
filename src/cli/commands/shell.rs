use std::ffi::OsString;

use super::arguments::StepOfTarget;
use crate::app::{Failure, Workspace, phase_of};
use crate::cli::ui::Ui;
use crate::realise::{self, SCRIPTS, ShellRequest};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    step: StepOfTarget,
    /// Enter where it failed, or where `realise --until` stopped it
    #[arg(long, visible_alias = "failed", conflicts_with = "fresh")]
    stopped: bool,
    /// Run this phase where the step stopped; if it has not, after the phases before it
    #[arg(long, value_name = "PHASE")]
    phase: Option<String>,
    /// A program to run instead of a shell
    #[arg(trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub fn run(workspace: Workspace<'_>, ui: &Ui, arguments: &Arguments) -> Result<(), Failure> {
    let Arguments { step, stopped, phase, command } = arguments;
    workspace.aiming_at(step.goal()).with_work(step.targets(), |work| {
        let (id, derivation) = work.derivation(step.step.as_deref())?;
        let phase = phase.as_ref().map(|name| phase_of(derivation, name)).transpose()?;
        let graph = work.context.graph;
        let derivation = work.with_trees(id, work.make(&graph.inputs(id))?)?;
        let greet = |stopped_at: Option<usize>| {
            if command.is_empty() && phase.is_none() {
                let place = match stopped_at {
                    None => "before its first phase; nothing is kept. To run it:",
                    Some(done) if done < derivation.run.len() => {
                        "where it stopped. To run the rest:"
                    }
                    Some(_) => "after its last phase",
                };
                ui.terminal.status("Entering", format!("{} {place}", graph[id].name));
                for phase in derivation.run.iter().skip(stopped_at.unwrap_or(0)) {
                    ui.terminal.status("", format!("sh -eux {SCRIPTS}/{}", phase.name));
                }
            }
            ui.hand_over();
        };
        let term = std::env::var_os("TERM");
        let request = ShellRequest { is_where_stopped: *stopped, phase, command, term };
        let status =
            realise::enter_shell(&work.context, &work.builder, id, &derivation, request, greet);
        let action = format!("cannot enter `{}`", graph[id].name);
        Failure::unless_zero(status.map_err(|error| Failure::from(error).within(action))?)
    })
}
