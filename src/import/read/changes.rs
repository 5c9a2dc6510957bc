//! An application's patches and copied files.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::app::App;
use super::folder::RockBuilderFolder;
use crate::import::error::ImportError;
use crate::import::finding::{Findings, Severity};
use crate::model::Location;
use crate::recipe::plain_text;
use crate::store::fs::{self, At};

/// The patches of the repository itself, as opposed to a submodule's.
pub const TOP: &str = ".";
/// The folder of the files that every version gets.
const COMMON: &str = "common";

/// A file to write into the project.
#[derive(Clone)]
pub struct File {
    pub content: Vec<u8>,
    pub is_program: bool,
}

impl From<String> for File {
    fn from(text: String) -> Self {
        Self { content: text.into_bytes(), is_program: false }
    }
}

#[derive(Default)]
pub struct Changes {
    /// By their paths in the project.
    pub files: BTreeMap<PathBuf, File>,
    /// The folders of the source that have patches before hipifying, and after it.
    pub base: BTreeSet<String>,
    pub hipified: BTreeSet<String>,
    pub has_copied_files: bool,
}

/// RockBuilder's name for the folder of a version: `release_2.7` for `release/2.7-rc1`.
pub fn patch_dir(version: &str) -> String {
    version.split('-').next().unwrap_or(version).replace('/', "_")
}

impl Changes {
    pub fn of(
        app: &App,
        rockbuilder: &RockBuilderFolder,
        findings: &mut Findings,
    ) -> Result<Self, ImportError> {
        let mut changes = Self::default();
        if app.repository.is_some() {
            changes.add_patches(app, &rockbuilder.search_paths("patches", &app.name), findings)?;
            changes.add_copied_files(app, &rockbuilder.search_paths("files", &app.name))?;
        }
        Ok(changes)
    }

    fn add_patches(
        &mut self,
        app: &App,
        search_paths: &[PathBuf],
        findings: &mut Findings,
    ) -> Result<(), ImportError> {
        let (chosen, mut versions) = (chosen_version(app), BTreeSet::new());
        for (rank, root) in search_paths.iter().enumerate() {
            for path in files_in(root)?.into_iter().filter(|it| it.ends_with(".patch")) {
                let (names, place) = (Vec::from_iter(path.split('/')), root.join(&path));
                if let [version, _, ..] = names[..] {
                    versions.insert(version.to_owned());
                    let is_replaced =
                        search_paths[..rank].iter().any(|it| it.join(version).is_dir());
                    if is_replaced || !is_wanted(app, version) {
                        continue;
                    }
                }
                let (folder, stage) = match &names[..] {
                    [_, folder @ .., "base", _] if !folder.is_empty() => (folder, &mut self.base),
                    [_, folder @ .., "hipified", _] if !folder.is_empty() => {
                        (folder, &mut self.hipified)
                    }
                    _ => {
                        let message = "RockBuilder applies only patches in `<version>/<repository>/base` and `hipified`";
                        findings.add(Severity::Note, &location(&place, 0, ""), message);
                        continue;
                    }
                };
                let (file, folder) = (read(&place)?, folder.join("/"));
                let folder = if folder == app.name { TOP.to_owned() } else { folder };
                if names[0] == chosen {
                    check_patch(app, &folder, &place, &file, findings);
                }
                stage.insert(folder);
                self.files.insert(Path::new("patches").join(&app.name).join(&path), file);
            }
        }
        if !versions.is_empty() && !versions.contains(&chosen) {
            let others = Vec::from_iter(versions).join(", ");
            let message =
                format!("no patch is applied: there are none for `{chosen}`, only for {others}");
            findings.add(Severity::Note, &app.location, message);
        }
        Ok(())
    }

    fn add_copied_files(&mut self, app: &App, search_paths: &[PathBuf]) -> Result<(), ImportError> {
        let chosen = chosen_version(app);
        let has_chosen = |it: &&PathBuf| it.join(COMMON).is_dir() || it.join(&chosen).is_dir();
        let Some(root) =
            search_paths.iter().find(has_chosen).or(search_paths.iter().find(|it| it.is_dir()))
        else {
            return Ok(());
        };
        for path in files_in(root)? {
            let is_bytecode =
                path.ends_with(".pyc") || path.split('/').any(|it| it == "__pycache__");
            let Some((version, inside)) = path.split_once('/').filter(|_| !is_bytecode) else {
                continue;
            };
            if version == COMMON || is_wanted(app, version) {
                let inside = inside.strip_prefix(&format!("{}/", app.name)).unwrap_or(inside);
                let target = PathBuf::from_iter(["patches", &app.name, "files", version, inside]);
                self.files.insert(target, read(&root.join(&path))?);
                self.has_copied_files = true;
            }
        }
        Ok(())
    }
}

/// The folder whose changes apply unless a setting says otherwise.
fn chosen_version(app: &App) -> String {
    app.patch_dir.as_deref().or(app.version.as_deref()).map(patch_dir).unwrap_or_default()
}

/// Without `PATCH_DIR` every version is wanted, since a setting can choose any.
fn is_wanted(app: &App, version: &str) -> bool {
    app.patch_dir.as_deref().is_none_or(|it| patch_dir(it) == version)
}

/// Reports the changes in a patch that locking misses, since locking reads the unpatched source.
fn check_patch(app: &App, folder: &str, place: &Path, patch: &File, findings: &mut Findings) {
    let locked_from = BTreeSet::from_iter(app.needs.wheels.iter().flat_map(|it| it.sources()));
    for (index, line) in plain_text(&patch.content).lines().enumerate() {
        let changed = line.strip_prefix("+++ b/").and_then(|it| it.split('\t').next());
        let changed =
            changed.map(|it| if folder == TOP { it.to_owned() } else { format!("{folder}/{it}") });
        if line.starts_with("+Subproject commit ") {
            let message = "a patch cannot move a submodule; commit that to a fork, and name it as the version";
            findings.add(Severity::NotHermetic, &location(place, index, line), message);
        } else if let Some(file) = changed.filter(|it| locked_from.contains(it)) {
            let message = format!(
                "wheels are locked from `{file}` without this patch; add what it adds to `wheels`"
            );
            findings.add(Severity::Note, &location(place, index, line), message);
        }
    }
}

fn location(file: &Path, index: usize, text: &str) -> Location {
    Location { file: file.display().to_string(), line: index + 1, column: 1, text: text.to_owned() }
}

/// Relative paths, sorted. Follows links, since versions often share their patches through links.
pub fn files_in(folder: &Path) -> Result<Vec<String>, ImportError> {
    let mut files = Vec::new();
    for name in if folder.is_dir() { fs::list(folder)? } else { Vec::new() } {
        let place = folder.join(&name);
        let real = place.canonicalize().at("open", &place)?;
        if real.is_file() {
            files.push(name);
        } else if !folder.ancestors().any(|it| it.canonicalize().is_ok_and(|it| it == real)) {
            files.extend(files_in(&place)?.into_iter().map(|it| format!("{name}/{it}")));
        }
    }
    Ok(files)
}

fn read(path: &Path) -> Result<File, ImportError> {
    let is_program = path.metadata().at("read", path)?.permissions().mode() & 0o100 != 0;
    Ok(File { content: std::fs::read(path).at("read", path)?, is_program })
}
