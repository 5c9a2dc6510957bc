use std::collections::BTreeSet;
use std::io::BufWriter;
use std::path::PathBuf;

use serde_json::json;

use super::Targets;
use crate::cache::Keeping;
use crate::cli::failure::Failure;
use crate::cli::freezing::Earlier;
use crate::cli::options::quoted;
use crate::cli::private::Private;
use crate::cli::ui::counted;
use crate::cli::work::Origin;
use crate::cli::workspace::Workspace;
use crate::model::{Activity, ByteSize, Reporter};
use crate::recipe::{RecipeError, checked_name};
use crate::source::own_outputs::mark_as_output;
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
    #[command(flatten)]
    private: Private,
}

pub fn run(mut workspace: Workspace<'_>, arguments: &Arguments) -> Result<(), Failure> {
    let Arguments { wanted, output, name, .. } = arguments;
    name.iter()
        .try_for_each(|name| checked_name("a release", name).map(drop))
        .map_err(RecipeError::from)?;
    if name.is_some() && workspace.options.push.is_empty() {
        return Err(Failure::bad_input("`--name` needs a cache to keep the release in")
            .hint("add `--push URL`"));
    }
    // Made first, so that a folder which is not there costs no download.
    let draft = output.as_deref().map(TempFile::of).transpose()?;
    let keeping = match (arguments.extend || arguments.replace, arguments.passing) {
        (true, _) => Keeping::Replacing,
        (_, true) => Keeping::Passing,
        _ => Keeping::Once,
    };
    let (mut typed, mut earlier) = (wanted.targets.clone(), None);
    if let Some(name) = name.as_ref().filter(|_| arguments.extend) {
        earlier = read_earlier(&mut workspace, name, &mut typed)?;
        if typed.is_empty() {
            report(
                &workspace,
                format!("the release `{name}` has these targets already"),
                json!({"name": name}),
            );
            return Ok(());
        }
    }
    workspace.with_work(&typed, |work| {
        let (mut index, mut bytes, sources) = (None, None, work.sources());
        if let Some(name) = name {
            index = Some(work.keep_in_cache(&|_| name.clone(), keeping, earlier.as_ref().map(|it| (&**name, it)))?);
        }
        if let Some(draft) = draft {
            arguments.private.check_graph(work)?;
            mark_as_output(&draft.file);
            let (tree_of, task) = (work.make(&sources)?, work.ui.begin(Activity::Export, "the bundle"));
            let index = *index.insert(work.index(&tree_of, &*task)?);
            let trees: Vec<_> = std::iter::once(index).chain(BTreeSet::from_iter(sources.iter().filter_map(tree_of))).collect();
            work.context.caches.write_bundle(&trees, &mut BufWriter::new(draft.writer()), &*task)?;
            bytes = Some(draft.finish()?);
            task.done();
        }
        let size = bytes.map(|bytes| format!(", {}", ByteSize(bytes))).unwrap_or_default();
        let mut text = format!("froze {} and {}{size}", counted(work.context.graph.len() - sources.len(), "step"), counted(sources.len(), "source"));
        text.extend(output.iter().map(|path| format!("\n  rdrv realise --from {}", quoted(&path.display().to_string()))));
        text.extend(name.iter().map(|name| format!("\n  rdrv realise --from {name} --cache URL --trust KEY")));
        report(&workspace, text, json!({"index": index, "sources": sources.len(), "path": output, "bytes": bytes, "name": name}));
        Ok(())
    })
}

/// Adds the release's targets to `typed` and its lock to the workspace, or empties `typed` if the
/// release has all of them. `None` if there is no such release.
fn read_earlier(
    workspace: &mut Workspace<'_>,
    name: &str,
    typed: &mut Vec<String>,
) -> Result<Option<Earlier>, Failure> {
    if !workspace.has_release(name)? {
        return Ok(None);
    }
    let (earlier, lock) = workspace.with_frozen_work(name.as_ref(), &[], |work| {
        let Origin::Bundle(bundle) = work.origin else { unreachable!("it is frozen") };
        Ok((work.as_earlier(), bundle.lock(work.store())?))
    })?;
    let targets: Vec<_> = earlier.targets.iter().map(|(target, _)| target.clone()).collect();
    let recipes = workspace.recipes()?;
    let wanted = workspace.expand(&recipes, typed)?;
    *typed = match wanted.iter().all(|it| targets.contains(it)) {
        true => Vec::new(),
        false => targets.iter().chain(&wanted).map(ToString::to_string).collect(),
    };
    workspace.earlier_lock = Some(lock);
    Ok(Some(earlier))
}

fn report(workspace: &Workspace<'_>, text: String, json: serde_json::Value) {
    if workspace.options.json { workspace.ui.say_json(&json) } else { workspace.ui.say(text) }
}
