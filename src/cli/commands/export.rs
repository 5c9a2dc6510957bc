use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::arguments::Private;
use crate::app::{Failure, Work, Workspace};
use crate::cli::summary;
use crate::cli::ui::Ui;
use crate::image::{Layout, write_archive};
use crate::model::{Activity, Reporter};
use crate::source::own_outputs::mark_as_output;
use crate::store::fs::At;
use crate::store::{StoreError, TempFile};

#[derive(clap::Args)]
pub struct Arguments {
    /// An image, such as final.gfx1201; or with --output-dir, a target that holds wheels
    target: String,
    /// The archive to write [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Copy the target's wheels into this folder
    #[arg(long, value_name = "DIR", conflicts_with = "output")]
    output_dir: Option<PathBuf>,
    #[command(flatten)]
    private: Private,
}

pub fn run(workspace: &Workspace<'_>, ui: &Ui, arguments: &Arguments) -> Result<(), Failure> {
    let targets = std::slice::from_ref(&arguments.target);
    if let Some(folder) = &arguments.output_dir {
        return workspace.with_work(targets, |work| {
            arguments.private.check_targets(work).and_then(|()| collect_wheels(work, ui, folder))
        });
    }
    let output = arguments.output.as_deref().filter(|&path| path != "-");
    if output.is_none() && (io::stdout().is_terminal() || ui.is_json) {
        return Err(Failure::bad_input("the archive has nowhere to go")
            .hint("add `--output FILE`, or `| docker load`; for wheels, `--output-dir DIR`"));
    }
    workspace.with_work(targets, |work| {
        let (target, step) = work.only_target()?;
        let image = work.image(target, step)?;
        arguments.private.check_targets(work)?;
        let layout = Layout::open(work.store(), work.make_one(step)?)?;
        let repository = summary::repository(target);
        let name = format!("{repository}:{}", image.tag());
        let task = ui.begin(Activity::Export, &name);
        let write = |to: &mut dyn Write| {
            write_archive(
                work.store(),
                &layout,
                (&repository, image.tag()),
                BufWriter::with_capacity(1 << 20, to),
                &*task,
            )
        };
        match output {
            Some(path) => write_whole(path, |file| {
                mark_as_output(&file);
                write(file)
            })?,
            None => {
                mark_as_output(io::stdout());
                match write(&mut io::stdout().lock()) {
                    // The reader has closed the pipe, and reports its own errors.
                    Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(()),
                    written => written.at("write to", Path::new("standard output"))?,
                }
            }
        }
        task.done();
        if ui.is_json {
            ui.say_json(&serde_json::json!({
                "name": name,
                "digest": layout.digest(),
                "path": output.map(Path::to_string_lossy),
            }));
        }
        Ok(())
    })
}

fn collect_wheels(work: &Work<'_>, ui: &Ui, folder: &Path) -> Result<(), Failure> {
    let (store, tree_of) = (work.store(), work.make(&work.roots())?);
    let mut wheels = BTreeMap::new();
    for (target, step) in work.targets {
        let tree = tree_of(step).map(|tree| store.trees.get(tree)).transpose()?.unwrap_or_default();
        let found = Vec::from_iter(tree.files().filter(|(path, _)| path.name().ends_with(b".whl")));
        if found.is_empty() {
            return Err(Failure::bad_input(format!("`{target}` holds no wheel"))
                .hint("name the target that builds the wheels, not an image that installs them"));
        }
        for (path, blob) in found {
            let place = folder.join(OsStr::from_bytes(path.name()));
            if wheels.insert(place, *blob).is_some_and(|other| other.hash != blob.hash) {
                let name = String::from_utf8_lossy(path.name());
                return Err(Failure::bad_input(format!(
                    "two different wheels are called `{name}`"
                ))
                .hint("export each arch into a folder of its own"));
            }
        }
    }
    std::fs::create_dir_all(folder).at("create", folder)?;
    for (path, blob) in &wheels {
        ui.check_cancelled()?;
        write_whole(path, |file| store.blobs.copy_to(blob, file).map(drop))?;
    }
    let paths = Vec::from_iter(wheels.keys().map(|path| path.display().to_string()));
    match ui.is_json {
        true => ui.say_json(&serde_json::json!({"wheels": paths})),
        false => paths.iter().for_each(|path| ui.say(path)),
    }
    Ok(())
}

/// A file appears only once it is complete. A pipe or a device is written in place.
fn write_whole(
    path: &Path,
    write: impl FnOnce(&mut File) -> io::Result<()>,
) -> Result<(), StoreError> {
    if path.exists() && !path.is_file() {
        return File::create(path).and_then(|mut file| write(&mut file)).at("write", path);
    }
    let path = &path.canonicalize().or_else(|_| std::path::absolute(path)).at("write", path)?;
    let mut draft = TempFile::of(path)?;
    write(&mut draft.file).at("write", path)?;
    draft.finish().map(drop)
}
