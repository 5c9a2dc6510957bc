//! Reading the patch files that a recipe names, one by one or by a pattern.

use std::cell::LazyCell;

use starlark::values::UnpackValue;
use starlark::values::type_repr::StarlarkTypeRepr;

use super::call::Call;
use super::values::{Dict, List};
use crate::model::{Diagnostic, Patch, PatchPattern, TreePath};
use crate::recipe::error::InputError;
use crate::recipe::inputs::Owner;
use crate::recipe::project::{FileKind, Project};
use crate::recipe::{arguments, text};
use crate::source::patch;

#[derive(Default)]
pub struct Patches {
    pub files: Vec<Patch>,
    pub patterns: Vec<PatchPattern>,
}

/// A `patches` argument.
#[derive(StarlarkTypeRepr, UnpackValue)]
pub enum PatchPaths<'v> {
    AtRoot(List<&'v str>),
    ByFolder(Dict<List<&'v str>>),
}

impl PatchPaths<'_> {
    pub fn read(self, call: &Call<'_>) -> Result<Patches, InputError> {
        let lists = match self {
            Self::AtRoot(paths) => vec![(String::new(), paths)],
            Self::ByFolder(lists) => lists.entries,
        };
        let (mut patches, owners) =
            (Patches::default(), LazyCell::new(|| call.callers.patch_owners()));
        for (within, paths) in lists {
            for path in paths.items {
                let place = path.split_once("/*").map_or(path, |(folder, _)| folder);
                let has_it = |it: &&Owner| call.context.project_of(**it).find(place).is_ok();
                let owner = *owners.iter().find(has_it).unwrap_or(&owners[0]);
                let (project, mut added) = (call.context.project_of(owner), Patches::default());
                added.add(project, &within, path)?;
                if owner != Owner::Top {
                    // An input's folders are no place to save new patches in.
                    added.patterns.clear();
                    added
                        .files
                        .iter_mut()
                        .for_each(|it| it.file = project.shown(&project.root().join(&it.file)));
                }
                patches.files.extend(added.files);
                patches.patterns.extend(added.patterns);
            }
        }
        Ok(patches)
    }
}

impl Patches {
    /// `within` is the folder of the source that the patches apply to.
    fn add(&mut self, project: &Project, within: &str, path: &str) -> Result<(), InputError> {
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
