use serde_json::json;

use super::arguments::Targets;
use crate::app::matrix::{Matrix, matrix};
use crate::app::workflows::{image_path, workflows};
use crate::app::{Failure, Work, Workspace};
use crate::cli::ui::Ui;
use crate::cluster::{Job, github};
use crate::recipe::Target;
use crate::store::fs::{self, At};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write workflows into .github/ that build, check and publish targets on a track
    Github {
        /// Without an arch, each run chooses it [default: `final`, or else all targets]
        #[arg(value_name = "TARGET")]
        targets: Vec<String>,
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
        /// Leave out what has failed in `rdrv job --run NAME`, and all that depends on it
        #[arg(long, value_name = "NAME")]
        run: Option<String>,
    },
}

pub fn run(workspace: &Workspace<'_>, ui: &Ui, command: &Command) -> Result<(), Failure> {
    match command {
        Command::Github { targets, rounds, force } => {
            let files = github::files(&workflows(workspace, targets)?, (*rounds).into());
            write_workflows(workspace, ui, &files, *force)
        }
        Command::Matrix { wanted, run } => {
            workspace.with_plan(&wanted.targets, |work| print_matrix(work, ui, run.as_deref()))
        }
    }
}

fn write_workflows(
    workspace: &Workspace<'_>,
    ui: &Ui,
    files: &[(String, String)],
    force: bool,
) -> Result<(), Failure> {
    let root = workspace.project.results.parent().unwrap_or(workspace.project.root());
    for (path, text) in files.iter().filter(|_| !force) {
        if fs::read_if_present(&root.join(path))?.is_some_and(|old| old != text.as_bytes()) {
            return Err(Failure::bad_input(format!("`{path}` exists, and differs"))
                .hint("`--force` overwrites it"));
        }
    }
    for (path, text) in files {
        let path = root.join(path);
        path.parent().map_or(Ok(()), std::fs::create_dir_all).at("create the folder of", &path)?;
        fs::write_durably(&path, text.as_bytes())?;
    }
    let paths = Vec::from_iter(files.iter().map(|(path, _)| path.as_str()));
    if ui.is_json {
        ui.say_json(&json!({"files": paths}))
    } else {
        ui.say(paths.join("\n"))
    }
    ui.terminal.status(
        "Next",
        "put a key from `rdrv keygen` into the repository's secret RDRV_SIGNING_KEY",
    );
    ui.terminal
        .status("Next", "set its variables RDRV_URL and RDRV_SHA256 to a static build of rdrv");
    Ok(())
}

fn print_matrix(work: &Work<'_>, ui: &Ui, run: Option<&str>) -> Result<(), Failure> {
    let Matrix { ready, made, missing } = matrix(work, run)?;
    let images =
        Vec::from_iter(work.targets.iter().filter(|(it, step)| work.image(it, *step).is_ok()));
    let entry = |job: &Job| {
        let steps = Vec::from_iter(job.steps.iter().map(|id| id.index().to_string())).join(",");
        let image = images.iter().find(|(_, step)| job.steps.contains(step));
        let (target, path) =
            image.map(|(it, _)| (it.to_string(), image_path(it))).unwrap_or_default();
        json!({"name": job.name, "target": target, "path": path, "steps": steps})
    };
    let paths =
        serde_json::Value::from_iter(images.iter().map(|(it, _)| (it.to_string(), image_path(it))));
    let names = |targets: Vec<&Target>| Vec::from_iter(targets.iter().map(ToString::to_string));
    let jobs = Vec::from_iter(ready.iter().take(github::MAX_JOBS).map(entry));
    let outputs =
        json!({"jobs": jobs, "made": names(made), "missing": names(missing), "images": paths});
    match ui.is_json {
        true => ui.say_json(&outputs),
        false => outputs
            .as_object()
            .into_iter()
            .flatten()
            .for_each(|(name, value)| ui.say(format!("{name}={value}"))),
    }
    Ok(())
}
