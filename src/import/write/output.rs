//! What an import adds to a project, and writing it there.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::recipes;
use super::recipes::TargetNames;
use crate::import::error::ImportError;
use crate::import::read::{File, Import, files_in};
use crate::import::starlark::{identifier, text};
use crate::recipe::{MAIN, plain_text};
use crate::store::fs::{self, At};

const LIBRARY: &str = "derivations/rockbuilder.star";
const FOLDER: &str = "imported";

pub struct Output {
    root: PathBuf,
    files: BTreeMap<PathBuf, File>,
    /// The quoted path by which `main.star` loads the targets.
    module: String,
    /// The lines that `main.star` needs to offer the targets.
    registration: String,
    /// The first target builds everything.
    pub targets: Vec<String>,
}

impl Output {
    /// What to write into the project at `root`. `taken` has the names of its targets. If they are
    /// unknown, only the names that an earlier import of the same file gave can be used.
    pub fn new(
        import: &Import,
        root: &Path,
        taken: Option<&BTreeSet<String>>,
    ) -> Result<Self, ImportError> {
        if root.join(MAIN).exists() && !root.join(LIBRARY).exists() {
            return Err(ImportError::new(
                format!(
                    "imported recipes need `{LIBRARY}` and what it loads, which this project lacks"
                ),
                "import outside it, which starts a new project; or copy them from one that `rdrv init` writes",
            ));
        }
        let recipe = |name: &str| Path::new("derivations").join(FOLDER).join(name);
        let kind = if import.is_list { "apps" } else { "app" };
        let name = format!("{}.{kind}.star", import.stem);
        let earlier = fs::read_if_present(&root.join(recipe(&name)))?.unwrap_or_default();
        let names = target_names(import, kind, taken, &plain_text(&earlier))?;

        let mut files =
            BTreeMap::from([(recipe(&name), recipes::of_targets(import, &names).into())]);
        for it in &import.apps {
            files.insert(recipe(&recipes::app_file_name(&it.app)), recipes::of_app(it).into());
            files.extend(it.changes.files.clone());
        }
        let module = text(&format!("{FOLDER}/{name}"));
        let alias = identifier(&format!("{}_{kind}", import.stem)).to_lowercase();
        let registration =
            format!("load({module}, {alias} = \"targets\")\n\ntargets = targets | {alias}\n");
        let targets = [names.all, names.image].into_iter().chain(names.each).collect();
        Ok(Self { root: root.to_owned(), files, module, registration, targets })
    }

    /// Fails if writing would replace a file whose content differs.
    pub fn refuse_to_overwrite(&self) -> Result<(), ImportError> {
        let mut differing = Vec::new();
        for (path, file) in &self.files {
            if fs::read_if_present(&self.root.join(path))?.is_some_and(|it| it != file.content) {
                differing.push(format!("`{}`", path.display()));
            }
        }
        let message = format!("the import would overwrite {}", differing.join(", "));
        let hint = "nothing was written; `--force` overwrites them, and with them your edits";
        if differing.is_empty() { Ok(()) } else { Err(ImportError::new(message, hint)) }
    }

    /// Patches that the recipes' patterns match although RockBuilder's folders lack them.
    pub fn foreign_patches(&self) -> Result<Vec<PathBuf>, ImportError> {
        let is_patch = |path: &Path| path.extension().is_some_and(|it| it == "patch");
        let folders = self.files.keys().filter(|it| is_patch(it)).filter_map(|it| it.parent());
        let mut foreign = Vec::new();
        for folder in BTreeSet::from_iter(folders) {
            let paths = files_in(&self.root.join(folder))?.into_iter().map(|it| folder.join(it));
            foreign.extend(paths.filter(|it| is_patch(it) && !self.files.contains_key(it)));
        }
        Ok(foreign)
    }

    /// Returns the paths that changed. `main.star` is only appended to, and is written last.
    pub fn write(&self) -> Result<Vec<PathBuf>, ImportError> {
        let mut written = Vec::new();
        for (path, File { content, is_program }) in &self.files {
            let place = self.root.join(path);
            if fs::read_if_present(&place)?.as_ref() == Some(content) {
                continue;
            }
            place
                .parent()
                .map_or(Ok(()), std::fs::create_dir_all)
                .at("create the folder of", &place)?;
            fs::write_durably(&place, content)?;
            if *is_program {
                let mode = place.metadata().at("read", &place)?.permissions().mode();
                fs::set_mode(&place, mode | (mode & 0o444) >> 2)?;
            }
            written.push(path.clone());
        }
        let place = self.root.join(MAIN);
        let main = plain_text(&std::fs::read(&place).at("read", &place)?);
        if !main.lines().any(|it| !it.trim_start().starts_with('#') && it.contains(&self.module)) {
            fs::write_durably(
                &place,
                format!("{}\n\n{}", main.trim_end(), self.registration).as_bytes(),
            )?;
            written.push(MAIN.into());
        }
        Ok(written)
    }
}

/// A target is named after its file unless that name is `taken`. The names in the `earlier` recipe are
/// this import's own, so that importing again gives the same names.
fn target_names(
    import: &Import,
    kind: &str,
    taken: Option<&BTreeSet<String>>,
    earlier: &str,
) -> Result<TargetNames, ImportError> {
    let is_own = |name: &str| earlier.contains(&format!("\n    {}: ", text(name)));
    let mut given = BTreeSet::new();
    let mut first_free = |names: [String; 2]| {
        let is_free = |name: &&String| {
            !given.contains(*name) && (taken.is_some_and(|it| !it.contains(*name)) || is_own(name))
        };
        let name = names.iter().find(is_free).cloned().ok_or_else(|| {
            let message =
                format!("the project has the targets `{}` and `{}` already", names[0], names[1]);
            ImportError::new(message, format!("give `{}` another name", import.file_name))
        })?;
        given.insert(name.clone());
        Ok::<_, ImportError>(name)
    };
    let stem = &import.stem;
    let all = first_free([stem.clone(), format!("{stem}-{kind}")])?;
    let image = first_free([format!("{all}-image"), format!("{all}-environment")])?;
    let members = import.apps.iter().filter(|_| import.is_list).map(|it| &it.app.stem);
    let each = members.map(|it| first_free([it.clone(), format!("{stem}-{it}")]));
    Ok(TargetNames { all, image, each: each.collect::<Result<_, _>>()? })
}
