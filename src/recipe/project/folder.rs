//! Finding the project, and resolving the paths that recipes name in it.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use super::layout::{INPUTS, Layout, MAIN, RECIPES, RESULTS, TRACKS};
use super::read_set::{Disk, FileKind, ReadSet};
use super::{loads, shipped};
use crate::model::{Logins, Patterns, Source, TreePath};
use crate::recipe::error::{InputError, RecipeError};
use crate::recipe::text::TextFile;
use crate::source::SourceError;
use crate::source::local::Reading;
use crate::store::Store;
use crate::store::fs::{self, At};

#[derive(Clone, Debug)]
pub struct Project {
    /// Canonical: absolute, and without symbolic links.
    root: PathBuf,
    pub locks: PathBuf,
    pub results: PathBuf,
    pub default_store: PathBuf,
    /// `root` as seen from the working folder.
    shown_root: PathBuf,
    pub(in crate::recipe) disk: Disk,
    provenance: Provenance,
    logins: Logins,
    /// The project that is `@rdrv`, once the inputs are pinned.
    pub(super) shipped: Option<Arc<Self>>,
    loads_shipped: OnceLock<bool>,
}

/// Where a project comes from. All but the user's own are kept from this machine's files.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Provenance {
    Own,
    /// Another folder of this machine.
    Folder,
    /// A copy in the store of a repository on this machine.
    LocalRepository,
    /// A copy in the store of anything else.
    Network,
}

impl Project {
    /// The project that holds `working_folder`, which must be canonical.
    pub fn around(working_folder: &Path) -> Option<Self> {
        let (depth, root) = working_folder
            .ancestors()
            .enumerate()
            .find(|(_, folder)| folder.join(MAIN).is_file())?;
        Some(Self { shown_root: std::iter::repeat_n("..", depth).collect(), ..Self::at(root) })
    }

    /// The project that is, or is about to be, in `root`, which must be canonical.
    pub fn at(root: &Path) -> Self {
        Self {
            root: root.to_owned(),
            locks: root.join(TRACKS),
            results: root.join(RESULTS),
            default_store: root.join("store"),
            shown_root: root.to_owned(),
            disk: Disk::default(),
            provenance: Provenance::Own,
            logins: Logins::AnyHost,
            shipped: None,
            loads_shipped: OnceLock::new(),
        }
    }

    /// The shipped recipes, with store and locks in rdrv's own cache and state folders.
    pub fn shipped(working_folder: &Path, cache: &Path, state: &Path) -> Result<Self, RecipeError> {
        let root = shipped::unpack(cache)?;
        Ok(Self {
            locks: state.join("tracks"),
            results: working_folder.join(RESULTS),
            default_store: Self::shipped_store(cache),
            ..Self::at(&root)
        })
    }

    /// Another project in the canonical folder `root`, whose files messages show below `shown`. It
    /// shares this project's store, results and read set.
    pub fn neighbour(&self, root: &Path, shown: &str, logins: Logins) -> Self {
        Self {
            results: self.results.clone(),
            default_store: self.default_store.clone(),
            shown_root: shown.into(),
            disk: self.disk.clone(),
            provenance: Provenance::Folder,
            logins,
            ..Self::at(root)
        }
    }

    /// The same for a folder of the store.
    pub(in crate::recipe) fn fetched(&self, root: &Path, shown: &str, logins: Logins) -> Self {
        Self { provenance: Provenance::Network, ..self.neighbour(root, shown, logins) }
    }

    pub(in crate::recipe) fn of_this_machine(self) -> Self {
        Self { provenance: Provenance::LocalRepository, ..self }
    }

    pub(in crate::recipe) fn with_locks_in(self, locks: PathBuf) -> Self {
        Self { locks, ..self }
    }

    /// The input that this project declares with `path`. A fetched project has no neighbours.
    pub(in crate::recipe) fn input_at(&self, path: &str, shown: &str) -> Result<Self, InputError> {
        let root = self.disk.real_path(&self.root.join(path));
        if self.is_fetched() && !root.as_ref().is_ok_and(|it| it.starts_with(&self.root)) {
            return Err(self.cannot_reach(path));
        }
        let root = root.map_err(|error| {
            let hint = "the path is relative to the folder that holds `derivations/`";
            InputError::new(format!("cannot find `{path}`: {error}"), hint)
        })?;
        let input = self.neighbour(&root, shown, self.logins.narrowed_to(None));
        Ok(match self.is_fetched() {
            true => Self { provenance: self.provenance, logins: self.logins.clone(), ..input },
            false => input,
        })
    }

    pub(in crate::recipe) fn use_tracks_of(&mut self, shipped: Self) {
        self.shipped = Some(shipped.into());
    }

    /// Whether the user works in this project, as opposed to having named it as an input or by address.
    pub fn is_own(&self) -> bool {
        self.provenance == Provenance::Own
    }

    fn is_fetched(&self) -> bool {
        matches!(self.provenance, Provenance::LocalRepository | Provenance::Network)
    }

    pub(in crate::recipe) fn is_from_network(&self) -> bool {
        self.provenance == Provenance::Network
    }

    pub(in crate::recipe) fn logins(&self) -> &Logins {
        &self.logins
    }

    pub(in crate::recipe) fn cannot_reach(&self, place: &str) -> InputError {
        InputError::new(
            format!("`{}` may not reach `{place}` on this machine", self.shown_root.display()),
            "another project gets only its own files, and the paths that your settings or `--set` give it",
        )
    }

    /// Whether it has inputs, `@rdrv` included.
    pub fn has_inputs(&self) -> bool {
        self.disk.kind(&self.root.join(INPUTS)) != FileKind::Absent || self.loads_shipped()
    }

    /// Whether `main.star`, or a file of this project that it leads to, loads from `@rdrv`.
    pub(in crate::recipe) fn loads_shipped(&self) -> bool {
        *self.loads_shipped.get_or_init(|| self.reach_shipped(vec![MAIN.into()]))
    }

    /// The same for all recipes of an input, any of which another project may load.
    pub(in crate::recipe) fn mentions_shipped(&self) -> bool {
        self.reach_shipped(self.recipe_files())
    }

    /// Every `.star` file below `derivations/`, relative to the project.
    pub(in crate::recipe) fn recipe_files(&self) -> Vec<PathBuf> {
        let (mut folders, mut recipes) = (vec![PathBuf::from(RECIPES)], Vec::new());
        while let Some(folder) = folders.pop() {
            for name in self.disk.names(&self.root.join(&folder)).unwrap_or_default() {
                let (path, place) = (folder.join(&name), self.root.join(&folder).join(&name));
                if name.ends_with(".star") {
                    recipes.push(path);
                } else if place.symlink_metadata().is_ok_and(|it| it.is_dir()) {
                    folders.push(path);
                }
            }
        }
        recipes
    }

    fn reach_shipped(&self, files: Vec<PathBuf>) -> bool {
        loads::reach_shipped(files, |path| {
            Some(self.read(self.inside(path.to_str()?).ok()?.as_path()).ok()??.text)
        })
    }

    pub fn shipped_store(cache: &Path) -> PathBuf {
        cache.join("store")
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Everything that has been read through this project or its clones.
    pub fn read_set(&self) -> ReadSet {
        self.disk.read_set()
    }

    /// Whether each access in `earlier` would give the same result now.
    pub fn is_unchanged_since(&self, earlier: &ReadSet, store: &Store) -> bool {
        Disk::replays(earlier, store)
    }

    /// Reads a file, and records it in the read set.
    pub fn content(&self, path: &Path) -> std::io::Result<Vec<u8>> {
        self.disk.content(path)
    }

    /// Reads a folder or a file as a `local` source, and records it in the read set.
    pub(in crate::recipe) fn scan(
        &self,
        store: &Store,
        path: &Path,
        exclude: &Patterns,
        gitignore: bool,
        reading: Reading,
    ) -> Result<Source, SourceError> {
        // A commit holds only tracked files.
        let gitignore = gitignore && !self.is_fetched();
        self.disk.scan(&self.layout(), store, path, exclude, gitignore, reading)
    }

    fn layout(&self) -> Layout {
        let Self { root, locks, results, default_store, .. } = self.clone();
        Layout { root, locks, results, default_store }
    }

    /// A path as messages show it.
    pub fn shown(&self, path: &Path) -> String {
        let shown = path.strip_prefix(&self.root).map(|inside| self.shown_root.join(inside));
        shown.as_deref().unwrap_or(path).display().to_string()
    }

    /// `path` is absolute, or relative to the project.
    pub(in crate::recipe) fn read(
        &self,
        path: impl AsRef<Path>,
    ) -> Result<Option<TextFile>, RecipeError> {
        let path = self.root.join(path);
        self.check_links(&path)?;
        let bytes = fs::if_present(self.content(&path)).at("read", &path)?;
        Ok(bytes.map(|bytes| TextFile::decode(self.shown(&path), &bytes)).transpose()?)
    }

    /// Refuses a path in another project that a link leads out of that project.
    pub(in crate::recipe) fn check_links(&self, path: &Path) -> Result<(), InputError> {
        let leads_out = || self.disk.real_path(path).is_ok_and(|it| !it.starts_with(&self.root));
        match !self.is_own() && path.starts_with(&self.root) && leads_out() {
            true => Err(self.cannot_reach(&format!("the target of {}", self.shown(path)))),
            false => Ok(()),
        }
    }

    /// A path that a recipe names, relative to the project. It need not exist.
    pub(in crate::recipe) fn inside(&self, path: &str) -> Result<TreePath, InputError> {
        let inside = TreePath::parse(path).ok().filter(|_| !path.starts_with('/'));
        inside.ok_or_else(|| self.outside(path))
    }

    /// An existing file or folder that a recipe names, relative to the project and inside it.
    pub(in crate::recipe) fn find(&self, path: &str) -> Result<TreePath, InputError> {
        let relative = self.inside(path)?;
        match self.disk.real_path(&self.root.join(relative.as_path())) {
            Ok(place) if place.starts_with(&self.root) => Ok(relative),
            Ok(_) => Err(self.outside(path)),
            Err(error) => Err(InputError::new(
                format!("cannot find `{path}`: {error}"),
                self.hint_for_missing(&relative),
            )),
        }
    }

    fn hint_for_missing(&self, path: &TreePath) -> String {
        let neighbours = fs::list(&self.root.join(path.parent().as_path())).unwrap_or_default();
        match crate::model::nearest(&String::from_utf8_lossy(path.name()), neighbours) {
            Some(name) => {
                format!("did you mean `{}`?", path.parent().as_path().join(name).display())
            }
            None => "paths are relative to the folder that holds `derivations/`".to_owned(),
        }
    }

    fn outside(&self, path: &str) -> InputError {
        let hint = "paths are relative to the folder that holds `derivations/`; for a file elsewhere, use `url(\"file://...\")`";
        match self.is_own() {
            true => InputError::new(format!("`{path}` is outside the project"), hint),
            false => self.cannot_reach(path),
        }
    }
}
