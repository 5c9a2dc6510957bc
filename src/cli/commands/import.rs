use std::collections::BTreeSet;
use std::path::PathBuf;

use serde_json::json;

use crate::app::{Failure, Workspace, host};
use crate::cli::ui::Ui;
use crate::import::{Finding, Import, Output, Severity};
use crate::model::{Reporter, counted};
use crate::recipe::{Project, Refresh, Settings, Track, shipped};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write recipes for RockBuilder's applications. Outside a project, start one here
    Rockbuilder {
        /// An application's .cfg file, or an .apps file that lists several
        #[arg(value_name = "FILE")]
        file: PathBuf,
        /// The folder with RockBuilder's apps/ and changes/ [default: the one around FILE]
        #[arg(long, value_name = "DIR")]
        root: Option<PathBuf>,
        /// Your own patches/ and files/, which take the place of those in changes/
        #[arg(
            long,
            env = "RCB__USER_CHANGES_ROOT_DIR",
            hide_env_values = true,
            value_name = "DIR"
        )]
        changes: Option<PathBuf>,
        /// Overwrite files that differ
        #[arg(long)]
        force: bool,
    },
}

pub fn run(workspace: &Workspace<'_>, ui: &Ui, command: &Command) -> Result<(), Failure> {
    let Command::Rockbuilder { file, root, changes, force } = command;
    let working_folder = host::working_folder()?;
    let import = Import::read(file, root.as_deref(), changes.as_deref())?;
    let project = Project::around(&working_folder);
    let folder = project.as_ref().map_or(working_folder.as_path(), Project::root);
    let output = match targets_of_all_tracks(workspace) {
        Ok(taken) => Output::new(&import, folder, Some(&taken))?,
        // An imported recipe may be missing or spoilt, which importing again mends.
        Err(failure) => Output::new(&import, folder, None).map_err(|_| failure)?,
    };
    if !force {
        output.refuse_to_overwrite()?;
    }
    if project.is_none() {
        shipped::init(folder)?;
        shipped::ignore_outputs(folder)?;
        ui.terminal.status("Created", "a project with the shipped recipes");
    }
    let shown = |path: &PathBuf| match &project {
        Some(project) => project.shown(&folder.join(path)),
        None => path.display().to_string(),
    };
    let files = Vec::from_iter(output.write()?.iter().map(shown));

    let findings = import.findings();
    if ui.is_json {
        let entry = |it: &&Finding| json!({"file": it.location.file, "line": it.location.line, "kind": it.severity, "message": it.message});
        ui.say_json(&json!({
            "files": files,
            "targets": output.targets,
            "settings": import.settings(),
            "findings": Vec::from_iter(findings.iter().map(entry)),
        }));
    } else {
        files.iter().for_each(|file| ui.say(file));
    }
    for Finding { severity, location, message } in &findings {
        let place = format!("{}:{}", location.file, location.line);
        match severity {
            Severity::Note => ui.terminal.status("Note", format!("{place}: {message}")),
            _ => ui.warn(&format!("{place}: {}: {message}", severity.label())),
        }
    }
    for patch in output.foreign_patches()? {
        ui.warn(&format!(
            "`{}` is not among RockBuilder's patches, and is applied too",
            shown(&patch)
        ));
    }
    ui.terminal.status("Targets", output.targets.join(", "));
    let open = findings.iter().filter(|it| it.severity == Severity::NotHermetic).count();
    let first = match open {
        0 => String::new(),
        _ => {
            format!("see to {} under `unresolved` in the recipes, then ", counted(open, "problem"))
        }
    };
    ui.terminal.status("Next", format!("{first}`rdrv realise {}.<arch>`", output.targets[0]));
    Ok(())
}

/// An imported target must hide none of them.
fn targets_of_all_tracks(workspace: &Workspace<'_>) -> Result<BTreeSet<String>, Failure> {
    let mut targets = BTreeSet::new();
    for name in Track::names(&workspace.project) {
        let settings = Settings::new(Track::load(&workspace.project, Some(&name))?, &[]);
        let recipes = workspace.recipes_with(settings, Refresh::None)?;
        targets.extend(recipes.targets().keys().cloned());
    }
    Ok(targets)
}
