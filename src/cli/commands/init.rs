use std::path::{Path, PathBuf};
use std::process::Command;

use crate::cli::failure::Failure;
use crate::cli::options::{Options, quoted};
use crate::cli::ui::Ui;
use crate::cli::work::Origin;
use crate::cli::workspace::Workspace;
use crate::recipe::{Project, shipped};
use crate::store::fs::At;

#[derive(clap::Args)]
pub struct Arguments {
    /// The new project's folder
    #[arg(default_value = ".", value_name = "DIR")]
    folder: PathBuf,
}

pub fn run(options: &Options, ui: &Ui, arguments: &Arguments) -> Result<(), Failure> {
    let (mut files, next) = match &options.from {
        Some(_) => thaw(options, ui, &arguments.folder)?,
        None => {
            let files = shipped::init(&arguments.folder)?.into_iter().map(str::to_owned).collect();
            (files, "start with derivations/main.star, and `rdrv list`".to_owned())
        }
    };
    if shipped::ignore_outputs(&arguments.folder)? {
        files.push(".gitignore".to_owned());
    }
    if options.json {
        ui.say_json(&serde_json::json!({"files": files}));
    } else {
        files.iter().for_each(|file| ui.say(arguments.folder.join(file).display().to_string()));
    }
    ui.status("Created", format!("a project; {next}"));
    Ok(())
}

/// Puts the bundle's sources into the new project's store, since upstream may have lost them.
fn thaw(options: &Options, ui: &Ui, folder: &Path) -> Result<(Vec<String>, String), Failure> {
    std::fs::create_dir_all(folder).at("create", folder)?;
    let project = Project::at(&folder.canonicalize().at("open", folder)?);
    Workspace::of(project, options, ui)?.with_work(&[], |work| {
        let Origin::Bundle(bundle) = work.origin else { unreachable!("`--from` is given") };
        let sources: Vec<_> = work.sources();
        let results = work.attempt(&sources)?;
        work.check(&sources, &results)?;
        let files = bundle.write_project(work.store(), folder)?;
        if bundle.has_ignore_rules(work.store())? {
            track_in_git(folder, &files).at("track the files of", folder)?;
        }
        // The link keeps them from `gc`.
        let keys = results.values().filter_map(|result| result.key).collect();
        work.store().results.link(
            &work.project.results.join("bundle"),
            bundle.index,
            keys,
            false,
        )?;

        let targets = work.targets.iter().map(|(target, _)| target.to_string());
        let settings = bundle
            .settings
            .iter()
            .map(|(name, value)| format!("--set {}", quoted(&format!("{name}={value}"))));
        Ok((
            files,
            format!(
                "in it, this gives what was frozen: rdrv realise {}",
                Vec::from_iter(targets.chain(settings)).join(" ")
            ),
        ))
    })
}

/// `local` takes an ignored file only if git tracks it, as it did where the bundle was frozen.
fn track_in_git(folder: &Path, files: &[String]) -> std::io::Result<()> {
    let git = |words: &[&str], files: &[String]| {
        let output = Command::new("git").args(words).args(files).current_dir(folder).output()?;
        let complaint = || std::io::Error::other(String::from_utf8_lossy(&output.stderr).trim());
        output.status.success().then_some(()).ok_or_else(complaint)
    };
    git(&["init", "--quiet"], &[])?;
    git(&["--literal-pathspecs", "add", "--force", "--"], files)
}
