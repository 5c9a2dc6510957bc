use std::ffi::OsString;
use std::path::PathBuf;

use super::arguments::StepOfTarget;
use crate::app::{Failure, Work, Workspace, host};
use crate::cli::ui::Ui;
use crate::model::{Action, Derivation, Source, StepId};
use crate::realise::{Develop, SCRIPTS};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    step: StepOfTarget,
    /// A program to run instead of a shell
    #[arg(trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub fn run(workspace: Workspace<'_>, ui: &Ui, arguments: &Arguments) -> Result<(), Failure> {
    let Arguments { step, command } = arguments;
    workspace.aiming_at(step.goal()).with_plan(step.targets(), |work| {
        let (id, derivation) = work.derivation(step.step.as_deref())?;
        let (name, working_folder) = (&work.context.graph[id].name, host::working_folder()?);
        let source = source_folder(work, id, derivation)?.unwrap_or(working_folder.clone());
        let bare = Derivation {
            src: None,
            patches: Vec::new(),
            is_incremental: false,
            ..derivation.clone()
        };
        let bare = Action::Derivation(bare);
        let tree_of = work.make(&Vec::from_iter(bare.inputs().into_iter().copied()))?;
        let Some(Action::Derivation(bare)) = bare.try_map(tree_of) else {
            return Err(Failure::new(format!("the inputs of `{name}` were not made")));
        };
        let develop = Develop {
            context: &work.context,
            builder: &work.builder,
            id,
            derivation: bare,
            source,
            working_folder,
            state_dir: work.project.results.join(format!("{name}.develop")),
            may_configure: derivation.src.is_some() && work.project.is_own(),
            term: std::env::var_os("TERM"),
        };
        let greet = |done: usize| {
            if command.is_empty() {
                let (source, state_dir) = (develop.source.display(), develop.state_dir.display());
                ui.terminal.status(
                    "Entering",
                    format!("{name}: /src is {source}, and /tmp lasts in {state_dir}"),
                );
                for phase in derivation.run.iter().skip(done) {
                    ui.terminal.status("", format!("(cd /src && sh -eu {SCRIPTS}/{})", phase.name));
                }
            }
        };
        ui.hand_over();
        let status = develop.enter(command, greet);
        Failure::unless_zero(
            status.map_err(|it| Failure::from(it).within(format!("cannot enter `{name}`")))?,
        )
    })
}

/// The user's folder that holds the step's source. `None` for the working folder.
fn source_folder(
    work: &Work<'_>,
    id: StepId,
    derivation: &Derivation<StepId>,
) -> Result<Option<PathBuf>, Failure> {
    let graph = work.context.graph;
    let checkout = work.project.root().join("checkouts").join(&graph[id].stem);
    match derivation.src.map(|src| &graph[src].action) {
        None => Ok(None),
        Some(Action::Source(Source::Local { snapshot, .. }))
            if !snapshot.folder.starts_with(work.store().root()) =>
        {
            Ok(Some(snapshot.folder.clone()))
        }
        Some(_) if host::working_folder()? != work.project.root() => Ok(None),
        Some(_) if checkout.is_dir() => Ok(Some(checkout)),
        Some(_) => {
            let command = work.command_for(id, &["checkout"]).unwrap_or_default();
            Err(Failure::bad_input(format!(
                "the source of `{}` is no folder of yours",
                graph[id].name
            ))
            .hint(format!("run this in your copy of it, or get one: {command}")))
        }
    }
}
