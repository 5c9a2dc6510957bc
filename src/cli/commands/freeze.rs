use std::path::PathBuf;

use serde_json::json;

use super::arguments::Private;
use super::arguments::Targets;
use crate::app::freezing::{EarlierRelease, keep_in_cache, write_bundle};
use crate::app::{Failure, Workspace, quoted};
use crate::cache::ReleaseMode;
use crate::cli::ui::Ui;
use crate::model::{ByteSize, Reporter, counted};
use crate::recipe::{Goal, RecipeError, checked_name};
use crate::store::TempFile;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("destination").required(true).multiple(true))]
pub struct Arguments {
    #[command(flatten)]
    wanted: Targets,
    /// The bundle file to write
    #[arg(long, short, value_name = "FILE", group = "destination")]
    output: Option<PathBuf>,
    /// Keep it in the cache of --push under this name, which `gc` spares and --from takes
    #[arg(long, value_name = "NAME", group = "destination")]
    name: Option<String>,
    /// If the name is taken, add these targets to that release, and keep its lock and sources
    #[arg(long, requires = "name", group = "keeping", conflicts_with_all = ["output", "from"])]
    extend: bool,
    /// If the name is taken, drop that release
    #[arg(long, requires = "name", group = "keeping")]
    replace: bool,
    /// Let `gc` take it by age, as for the graph of one CI run
    #[arg(long, requires = "name", group = "keeping")]
    passing: bool,
    /// Include the targets' checks and their sources, for `check --from` and `push --from`
    #[arg(long, conflicts_with = "from")]
    checks: bool,
    #[command(flatten)]
    private: Private,
}

pub fn run(workspace: Workspace<'_>, ui: &Ui, arguments: &Arguments) -> Result<(), Failure> {
    let Arguments { wanted, output, name, .. } = arguments;
    name.iter()
        .try_for_each(|name| checked_name("a release", name).map(drop))
        .map_err(RecipeError::from)?;
    if name.is_some() && workspace.options.push.is_empty() {
        return Err(Failure::bad_input("`--name` needs a cache to keep the release in")
            .hint("add `--push URL`"));
    }
    // Created first, so that a missing folder is reported before any download.
    let file = output.as_deref().map(TempFile::of).transpose()?;
    let mode = match (arguments.extend || arguments.replace, arguments.passing) {
        (true, _) => ReleaseMode::Replace,
        (_, true) => ReleaseMode::Temporary,
        _ => ReleaseMode::Create,
    };
    let ((mut workspace, mut targets), mut earlier) =
        (workspace.of_targets(&wanted.targets)?, None);
    if !workspace.options.input_overrides.is_empty() {
        ui.warn("the graph is frozen with the overridden inputs, but `rdrv init --from` will give the locked ones");
    }
    if let Some(name) = name.as_ref().filter(|_| arguments.extend) {
        earlier = EarlierRelease::open(&mut workspace, name)?;
        if let Some(earlier) = &earlier {
            let wanted = workspace.expand(&workspace.recipes()?, &targets)?;
            let Some(all) = earlier.extended_by(&wanted) else {
                let text = format!("the release `{name}` has these targets already");
                report(ui, text, json!({"name": name}));
                return Ok(());
            };
            targets = all;
        }
    }
    let goal = if arguments.checks { Goal::TargetsAndChecks } else { Goal::Targets };
    workspace.aiming_at(goal).with_work(&targets, |work| {
        let (mut index, mut bytes, sources) = (None, None, work.sources());
        if let Some(name) = name {
            index = Some(keep_in_cache(work, &|_| name.clone(), mode, earlier.as_ref())?);
        }
        if let Some(file) = file {
            arguments.private.check_graph(work)?;
            (index, bytes) = Some(write_bundle(work, file)?).unzip();
        }
        let size = bytes.map(|bytes| format!(", {}", ByteSize(bytes))).unwrap_or_default();
        let steps = counted(work.context.graph.len() - sources.len(), "step");
        let mut text = format!("froze {steps} and {}{size}", counted(sources.len(), "source"));
        if let Some(path) = output {
            text += &format!("\n  rdrv realise --from {}", quoted(&path.display().to_string()));
        }
        if let Some(name) = name {
            text += &format!("\n  rdrv realise --from {name} --cache URL --trust KEY");
        }
        let json = json!({
            "index": index, "sources": sources.len(), "path": output, "bytes": bytes, "name": name,
        });
        report(ui, text, json);
        Ok(())
    })
}

fn report(ui: &Ui, text: String, json: serde_json::Value) {
    if ui.is_json { ui.say_json(&json) } else { ui.say(text) }
}
