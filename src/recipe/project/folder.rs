//! Finding the project, and resolving the paths that recipes name in it.

use std::path::{Path, PathBuf};

use super::layout::{Layout, MAIN, TRACKS};
use super::read_set::{Disk, ReadSet};
use super::shipped;
use crate::model::{Patterns, Source, TreePath};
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
            results: root.join("result"),
            default_store: root.join("store"),
            shown_root: root.to_owned(),
            disk: Disk::default(),
        }
    }

    /// The shipped recipes, with store and locks in rdrv's own cache and state folders.
    pub fn shipped(working_folder: &Path, cache: &Path, state: &Path) -> Result<Self, RecipeError> {
        let root = shipped::unpack(cache)?;
        Ok(Self {
            shown_root: root.clone(),
            root,
            locks: state.join("tracks"),
            results: working_folder.join("result"),
            default_store: Self::shipped_store(cache),
            disk: Disk::default(),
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
        Disk::replays(earlier, self.layout(), store)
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
        self.disk.scan(self.layout(), store, path, exclude, gitignore, reading)
    }

    fn layout(&self) -> Layout<'_> {
        let Self { root, locks, results, default_store, .. } = self;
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
        let bytes = fs::if_present(self.content(&path)).at("read", &path)?;
        Ok(bytes.map(|bytes| TextFile::decode(self.shown(&path), &bytes)).transpose()?)
    }

    /// A path that a recipe names, relative to the project. It need not exist.
    pub(in crate::recipe) fn inside(&self, path: &str) -> Result<TreePath, InputError> {
        TreePath::parse(path).ok().filter(|_| !path.starts_with('/')).ok_or_else(|| outside(path))
    }

    /// An existing file or folder that a recipe names, relative to the project and inside it.
    pub(in crate::recipe) fn find(&self, path: &str) -> Result<TreePath, InputError> {
        let relative = self.inside(path)?;
        match self.disk.real_path(&self.root.join(relative.as_path())) {
            Ok(place) if place.starts_with(&self.root) => Ok(relative),
            Ok(_) => Err(outside(path)),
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
}

fn outside(path: &str) -> InputError {
    let hint = "paths are relative to the folder that holds `derivations/`; for a file elsewhere, use `url(\"file://...\")`";
    InputError::new(format!("`{path}` is outside the project"), hint)
}
