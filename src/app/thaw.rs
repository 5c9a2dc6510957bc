//! `init --from`: turning a bundle back into a project.

use std::path::Path;

use walkdir::WalkDir;

use super::failure::Failure;
use super::frontend::Frontend;
use super::options::{Options, quoted};
use super::work::Origin;
use super::workspace::Workspace;
use crate::recipe::Project;
use crate::store::fs::At;

pub struct Thawed {
    pub files: Vec<String>,
    /// The command that builds what was frozen.
    pub command: String,
}

/// Also puts the bundle's sources into the new project's store, since upstream may have lost them.
pub fn thaw(options: &Options, ui: &dyn Frontend, folder: &Path) -> Result<Thawed, Failure> {
    std::fs::create_dir_all(folder).at("create", folder)?;
    let project = Project::at(&folder.canonicalize().at("open", folder)?);
    Workspace::of(project, options, ui)?.with_work(&[], |work| {
        let Origin::Bundle(bundle) = work.origin else { unreachable!("`--from` is given") };
        let sources = work.sources();
        let results = work.attempt(&sources)?;
        work.check(&sources, &results)?;
        let files = bundle.write_project(work.store(), folder)?;
        if bundle.has_ignore_rules(work.store())? {
            let tracked = track_in_git(folder, &files).map_err(std::io::Error::other);
            tracked.at("track the files of", folder)?;
        }
        // The link keeps the sources from `gc`.
        let keys = results.values().filter_map(|result| result.key).collect();
        work.store().results.link(
            &work.project.results.join("bundle"),
            bundle.index,
            keys,
            false,
        )?;

        let targets = work.targets.iter().map(|(target, _)| target.to_string());
        let set = |(name, value)| format!("--set {}", quoted(&format!("{name}={value}")));
        let words = Vec::from_iter(targets.chain(bundle.settings.iter().map(set)));
        Ok(Thawed { files, command: format!("rdrv realise {}", words.join(" ")) })
    })
}

/// `local` takes an ignored file only if git tracks it, as git did where the bundle was frozen.
fn track_in_git(folder: &Path, paths: &[String]) -> anyhow::Result<()> {
    let repository = git2::Repository::init(folder)?;
    let mut index = repository.index()?;
    for entry in paths.iter().flat_map(|it| WalkDir::new(folder.join(it)).follow_root_links(false))
    {
        let entry = entry?;
        if !entry.file_type().is_dir() {
            index.add_path(entry.path().strip_prefix(folder)?)?;
        }
    }
    Ok(index.write()?)
}
