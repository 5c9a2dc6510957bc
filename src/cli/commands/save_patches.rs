use std::path::PathBuf;

use crate::app::{Failure, Workspace, host};
use crate::checkout::{self, SavedPatches};
use crate::cli::ui::Ui;
use crate::model::Reporter;
use crate::recipe::Project;

#[derive(clap::Args)]
pub struct Arguments {
    /// A folder that `rdrv checkout` wrote
    #[arg(value_name = "DIR", default_value = ".")]
    folder: PathBuf,
}

pub fn run(workspace: &Workspace<'_>, ui: &Ui, arguments: &Arguments) -> Result<(), Failure> {
    let project = &workspace.project;
    if Project::around(&host::working_folder()?).is_none() {
        return Err(Failure::bad_input("there is no project here to keep the patches")
            .hint("run this in your project, or make one with `rdrv new`"));
    }
    let saved = checkout::save(&arguments.folder, project.root())?;
    let SavedPatches { written, removed, recipe_needs, has_uncommitted_changes, ignored } = &saved;
    if *has_uncommitted_changes {
        ui.warn("the checkout has changes that are not committed, and so not saved");
    }
    if let [first, others @ ..] = &ignored[..] {
        let more =
            if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
        ui.warn(&format!("git ignores `{first}`{more}: `--source` builds with such files, and only `git add -f` saves them"));
    }
    for (step, patches) in recipe_needs {
        ui.warn(&format!("the recipe of `{step}` now needs: patches = {patches}"));
    }
    if ui.is_json {
        ui.say_json(&saved);
        return Ok(());
    }
    for (verb, files) in [("wrote", written), ("removed", removed)] {
        files.iter().for_each(|file| {
            ui.say(format!("{verb} {}", project.shown(&project.root().join(file))))
        });
    }
    if written.is_empty() && removed.is_empty() {
        ui.say("nothing was written: the patches are up to date with the commits");
    }
    Ok(())
}
