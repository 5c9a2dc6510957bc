use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde_json::json;

use super::arguments::StepOfTarget;
use crate::app::{Failure, Work, Workspace, quoted};
use crate::checkout::{self, CheckoutError, Stage};
use crate::cli::ui::Ui;
use crate::model::{Activity, Reporter};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    step: StepOfTarget,
    /// The folder that gets a checkout for each step with a source
    #[arg(long, value_name = "DIR", default_value = "checkouts")]
    dir: PathBuf,
}

pub fn run(workspace: &Workspace<'_>, ui: &Ui, arguments: &Arguments) -> Result<(), Failure> {
    workspace.with_work(arguments.step.targets(), |work| {
        let sources = sources(work, arguments.step.step.as_deref())?;
        let folder = |name: &str| arguments.dir.join(name);
        let is_taken =
            |place: &PathBuf| place.read_dir().map_or(place.exists(), |mut it| it.next().is_some());
        if let Some(taken) = sources.keys().map(|name| folder(name)).find(is_taken) {
            return Err(CheckoutError::AlreadyExists(taken).into());
        }
        let tree_of = work.make(&Vec::from_iter(sources.values().flatten().map(|it| it.src)))?;
        let mut written = Vec::new();
        for (name, stages) in sources {
            let stages = Vec::from_iter(
                stages.into_iter().filter_map(|it| tree_of(&it.src).map(|tree| (it, tree))),
            );
            let (folder, task) = (folder(name), ui.begin(Activity::Export, name));
            checkout::write(work.store(), work.context.graph, &stages, &folder, &*task)?;
            task.done();
            written.push((name, folder.display().to_string()));
        }

        if ui.is_json {
            let checkouts = written.iter().map(|(name, path)| json!({"name": name, "path": path}));
            ui.say_json(&json!({"checkouts": Vec::from_iter(checkouts)}));
            return Ok(());
        }
        for (name, path) in written {
            let build = ["realise", &arguments.step.target, "--source", &format!("{name}={path}")];
            ui.say(format!("{name}: {path}"));
            ui.say(format!("  build from it    {}", work.options.command_line(&build)));
            ui.say(format!("  save its commits rdrv save-patches {}", quoted(&path)));
        }
        Ok(())
    })
}

/// By the name that `--source` takes. A step that only prepares another's source is a stage of that one.
fn sources<'w>(
    work: &'w Work<'_>,
    only: Option<&str>,
) -> Result<BTreeMap<&'w str, Vec<Stage<'w>>>, Failure> {
    let graph = work.context.graph;
    let steps = match only {
        Some(_) => vec![work.step(only)?],
        None => graph.closure([work.only_target()?.1]),
    };
    let (mut sources, mut staged) = (BTreeMap::new(), BTreeSet::new());
    for id in steps.into_iter().rev() {
        let stages = checkout::stages(graph, id);
        if !stages.is_empty() && !staged.contains(&id) {
            staged.extend(stages.iter().map(|stage| stage.id));
            sources.entry(graph[id].stem.as_str()).or_insert(stages);
        }
    }
    if sources.is_empty() {
        return Err(Failure::bad_input("there is no source to check out")
            .hint("only a `derivation` with a `src` has one; `rdrv plan` lists a target's steps"));
    }
    Ok(sources)
}
