use std::path::{Path, PathBuf};

use crate::app::thaw::{Thawed, thaw};
use crate::app::{Failure, Options};
use crate::cli::ui::Ui;
use crate::recipe::shipped;

#[derive(clap::Args)]
pub struct Arguments {
    /// The new project's folder
    #[arg(default_value = ".", value_name = "DIR")]
    folder: PathBuf,
}

pub fn run(options: &Options, ui: &Ui, arguments: &Arguments) -> Result<(), Failure> {
    let (files, next) = match &options.from {
        Some(_) => {
            let Thawed { files, command } = thaw(options, ui, &arguments.folder)?;
            (files, format!("in it, this gives what was frozen: {command}"))
        }
        None => {
            let files = shipped::init(&arguments.folder)?.into_iter().map(str::to_owned).collect();
            (files, "start with derivations/main.star, and `rdrv list`".to_owned())
        }
    };
    finish(ui, &arguments.folder, files, &next)
}

/// Adds a `.gitignore` to the new project, and lists its files.
pub fn finish(ui: &Ui, folder: &Path, mut files: Vec<String>, next: &str) -> Result<(), Failure> {
    if shipped::ignore_outputs(folder)? {
        files.push(".gitignore".to_owned());
    }
    if ui.is_json {
        ui.say_json(&serde_json::json!({"files": files}));
    } else {
        files.iter().for_each(|file| ui.say(folder.join(file).display().to_string()));
    }
    ui.terminal.status("Created", format!("a project; {next}"));
    Ok(())
}
