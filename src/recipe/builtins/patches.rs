//! Reading the patch files that a recipe names, one by one or by a pattern.

use crate::model::{Diagnostic, Patch, PatchPattern, TreePath};
use crate::recipe::error::InputError;
use crate::recipe::project::{FileKind, Project};
use crate::recipe::{arguments, text};
use crate::source::patch;

#[derive(Default)]
pub struct Patches {
    pub files: Vec<Patch>,
    pub patterns: Vec<PatchPattern>,
}

impl Patches {
    /// `within` is the folder of the source that the patches apply to.
    pub fn add(&mut self, project: &Project, within: &str, path: &str) -> Result<(), InputError> {
        let within = arguments::tree_path(within)?;
        if !path.contains('*') || project.find(path).is_ok() {
            self.files.push(read(project, within, path)?);
            return Ok(());
        }
        let (folder, ending) = path
            .split_once("/*")
            .filter(|(folder, ending)| !folder.contains('*') && !ending.contains(['*', '/']))
            .ok_or_else(|| {
                InputError::new(
                    format!("`{path}` is not a pattern of patches"),
                    "write it as `patches/NAME/VERSION/*.patch`",
                )
            })?;
        let place = project.inside(folder)?;
        // git keeps no empty folder, so an absent folder just holds no patch. To catch typos, its
        // top folder must exist.
        if let Some(top) = place.names().next().filter(|top| *top != b"patches") {
            project.find(&String::from_utf8_lossy(top))?;
        }
        if project.disk.kind(&project.root().join(place.as_path())) != FileKind::Absent {
            let names = project.disk.names(&project.root().join(project.find(folder)?.as_path()));
            let names = names.map_err(|error| InputError::new(error, "it must be a folder"))?;
            // Hidden files are skipped, as in a shell. Editors and macOS leave such files.
            for name in names.iter().filter(|it| it.ends_with(ending) && !it.starts_with('.')) {
                self.files.push(read(project, within.clone(), &format!("{folder}/{name}"))?);
            }
        }
        self.patterns.push(PatchPattern { within, folder: place, ending: ending.to_owned() });
        Ok(())
    }
}

/// A patch in the form that a key covers: the same whatever encoding and line ends its file has.
pub fn plain_patch(bytes: Vec<u8>) -> Vec<u8> {
    patch::normalise(&text::from_utf16(&bytes).map_or(bytes, String::into_bytes))
}

fn read(project: &Project, within: TreePath, path: &str) -> Result<Patch, InputError> {
    let file = project.find(path)?;
    let bytes = project.content(&project.root().join(file.as_path())).map_err(|error| {
        let hint = "name each patch file, or all in a folder as `FOLDER/*.patch`";
        InputError::new(format!("cannot read `{path}`: {error}"), hint)
    })?;
    let patch = Patch::new(file.to_string(), within, plain_patch(bytes));
    patch::check(&patch)
        .map_err(|error| InputError::new(&error, error.hint().unwrap_or_default()))?;
    Ok(patch)
}
