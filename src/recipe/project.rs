//! Where the recipes are, and where what they make goes.

use std::path::{Path, PathBuf};

use super::error::{Mistake, RecipeError};
use super::lock::Lock;
use super::shipped;
use super::sightings::Notebook;
use super::text::TextFile;
use crate::model::TreePath;
use crate::store::fs::{self, At};

pub const MAIN: &str = "derivations/main.star";
pub(super) const TRACKS: &str = "derivations/tracks";

#[derive(Clone, Debug)]
pub struct Project {
    /// Has no link in it.
    root: PathBuf,
    pub locks: PathBuf,
    pub results: PathBuf,
    pub default_store: PathBuf,
    /// How to write `root` so that it leads there from the working directory.
    shown_root: PathBuf,
    pub(super) notebook: Notebook,
}

impl Project {
    /// The project that holds `working_folder`, a path with no link in it.
    pub fn around(working_folder: &Path) -> Option<Self> {
        let (depth, root) = working_folder
            .ancestors()
            .enumerate()
            .find(|(_, folder)| folder.join(MAIN).is_file())?;
        Some(Self { shown_root: std::iter::repeat_n("..", depth).collect(), ..Self::at(root) })
    }

    /// The project that is, or is about to be, in `root`, a path with no link in it.
    pub fn at(root: &Path) -> Self {
        Self {
            root: root.to_owned(),
            locks: root.join(TRACKS),
            results: root.join("result"),
            default_store: root.join("store"),
            shown_root: root.to_owned(),
            notebook: Notebook::default(),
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
            notebook: Notebook::default(),
        })
    }

    pub fn shipped_store(cache: &Path) -> PathBuf {
        cache.join("store")
    }

    pub(super) fn with_new_notebook(&self) -> Self {
        Self { notebook: Notebook::default(), ..self.clone() }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Outside a project, a lock that comes with the recipes serves until the user has their own.
    pub(super) fn read_lock(&self, own: &Path) -> Result<Lock, RecipeError> {
        let beside_track = self.root.join(TRACKS).join(own.file_name().unwrap_or_default());
        let file = match self.read(own)? {
            None if own != beside_track => self.read(beside_track)?,
            file => file,
        };
        Ok(file.as_ref().map(Lock::parse).transpose()?.unwrap_or_default())
    }

    /// A path as messages show it.
    pub fn shown(&self, path: &Path) -> String {
        let shown = path.strip_prefix(&self.root).map(|inside| self.shown_root.join(inside));
        shown.as_deref().unwrap_or(path).display().to_string()
    }

    /// `path` is absolute, or relative to the project.
    pub(super) fn read(&self, path: impl AsRef<Path>) -> Result<Option<TextFile>, RecipeError> {
        let path = self.root.join(path);
        let bytes = fs::if_present(self.content(&path)).at("read", &path)?;
        Ok(bytes.map(|bytes| TextFile::decode(self.shown(&path), &bytes)).transpose()?)
    }

    /// A path that a recipe names, relative to the project. It need not exist.
    pub(super) fn inside(&self, path: &str) -> Result<TreePath, Mistake> {
        TreePath::parse(path).ok().filter(|_| !path.starts_with('/')).ok_or_else(|| outside(path))
    }

    /// An existing file or folder that a recipe names, relative to the project and inside it.
    pub(super) fn find(&self, path: &str) -> Result<TreePath, Mistake> {
        let relative = self.inside(path)?;
        match self.real_path(&self.root.join(relative.as_path())) {
            Ok(place) if place.starts_with(&self.root) => Ok(relative),
            Ok(_) => Err(outside(path)),
            Err(error) => Err(Mistake::new(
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

fn outside(path: &str) -> Mistake {
    let hint = "paths are relative to the folder that holds `derivations/`; for a file elsewhere, use `url(\"file://...\")`";
    Mistake::new(format!("`{path}` is outside the project"), hint)
}
