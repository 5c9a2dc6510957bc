use std::collections::BTreeSet;

use serde_json::json;

use super::Targets;
use crate::cli::failure::Failure;
use crate::cli::work::Work;
use crate::cli::workspace::Workspace;
use crate::cluster::{Job, github, jobs};
use crate::model::StepId;
use crate::realise;
use crate::recipe::Track;
use crate::store::fs::{self, At};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write the nightly and release workflows into .github/
    Github {
        /// The most rounds of jobs in a run. A job that is cut off at its deadline takes one more
        #[arg(long, default_value_t = 12, value_parser = clap::value_parser!(u8).range(1..=100))]
        rounds: u8,
        /// Overwrite files that differ
        #[arg(long)]
        force: bool,
    },
    /// Print the jobs that can start now, and the targets that are made and missing, as a step's outputs
    Matrix {
        #[command(flatten)]
        wanted: Targets,
        /// Leave out what has failed in `rdrv job --run NAME`, and all that rests on it
        #[arg(long, value_name = "NAME")]
        run: Option<String>,
    },
}

pub fn run(workspace: &Workspace<'_>, command: &Command) -> Result<(), Failure> {
    match command {
        Command::Github { rounds, force } => write_workflows(workspace, (*rounds).into(), *force),
        Command::Matrix { wanted, run } => {
            workspace.with_plan(&wanted.targets, |work| print_matrix(work, run.as_deref()))
        }
    }
}

fn write_workflows(workspace: &Workspace<'_>, rounds: usize, force: bool) -> Result<(), Failure> {
    let (ui, tracks) = (workspace.ui, Track::names(&workspace.project));
    if let Some(track) =
        ["nightly", "release"].iter().find(|it| !tracks.iter().any(|track| track == *it))
    {
        return Err(Failure::bad_input(format!("the project has no track `{track}`"))
            .hint("the workflows build `final` on the tracks `nightly` and `release`"));
    }
    let root = workspace.project.results.parent().unwrap_or(workspace.project.root());
    let files = github::files(rounds);
    for (path, text) in files.iter().filter(|_| !force) {
        if fs::read_if_present(&root.join(path))?.is_some_and(|old| old != text.as_bytes()) {
            return Err(Failure::bad_input(format!("`{path}` exists, and differs"))
                .hint("`--force` overwrites it"));
        }
    }
    for (path, text) in &files {
        let path = root.join(path);
        path.parent().map_or(Ok(()), std::fs::create_dir_all).at("create the folder of", &path)?;
        fs::write_durably(&path, text.as_bytes())?;
    }
    let paths = Vec::from_iter(files.iter().map(|(path, _)| *path));
    if workspace.options.json {
        ui.say_json(&json!({"files": paths}))
    } else {
        ui.say(paths.join("\n"))
    }
    ui.status("Next", "put a key from `rdrv keygen` into the repository's secret RDRV_SIGNING_KEY");
    Ok(())
}

fn print_matrix(work: &Work<'_>, run: Option<&str>) -> Result<(), Failure> {
    let (context, graph) = (&work.context, work.context.graph);
    let mut plan = realise::plan(context, &work.roots())?;
    let (missing, made): (Vec<_>, Vec<_>) =
        work.targets.iter().partition(|(_, step)| plan[step].is_missing());
    let candidates: Vec<_> = plan
        .iter()
        .filter(|(_, it)| it.is_missing() && it.key.is_some())
        .map(|(id, _)| *id)
        .collect();
    let has_failed = |&id: &StepId| {
        run.is_some_and(|run| context.caches.has_failed(run, &graph[id].name)).then_some(id)
    };
    let failed: BTreeSet<_> =
        context.look_up(&candidates, has_failed).into_iter().flatten().collect();
    let viable: Vec<_> = work
        .roots()
        .into_iter()
        .filter(|&root| !graph.depends_on(root, |it| failed.contains(it)))
        .collect();
    let wanted = BTreeSet::from_iter(graph.closure(viable.iter().copied()));
    plan.retain(|id, _| wanted.contains(id));

    let mut ready = jobs(context, &plan, &viable, None)?;
    ready.retain(|job| job.needs.is_empty());
    ready.sort_by_key(|job| std::cmp::Reverse(job.milliseconds));
    if context.caches.has_had_outage() {
        return Err(
            Failure::new("a cache has failed, so what is missing cannot be told").hint("try again")
        );
    }
    let image = |job: &Job| {
        work.targets.iter().find(|(_, step)| job.steps.contains(step)).map(|(it, _)| it.to_string())
    };
    let entry = |job: &Job| json!({"name": job.name, "target": image(job).unwrap_or_default(), "steps": Vec::from_iter(job.steps.iter().map(|id| id.index().to_string())).join(",")});
    let names = |targets: Vec<&(crate::recipe::Target, StepId)>| {
        json!(Vec::from_iter(targets.iter().map(|(it, _)| it.to_string())))
    };
    let outputs = json!({"jobs": Vec::from_iter(ready.iter().take(github::MOST_JOBS).map(entry)), "made": names(made), "missing": names(missing)});
    match work.options.json {
        true => work.ui.say_json(&outputs),
        false => outputs
            .as_object()
            .into_iter()
            .flatten()
            .for_each(|(name, value)| work.ui.say(format!("{name}={value}"))),
    }
    Ok(())
}
