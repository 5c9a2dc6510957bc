//! The paths and names that have a meaning in a project.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub const RECIPES: &str = "derivations";
pub const MAIN: &str = "derivations/main.star";
pub const INPUTS: &str = "derivations/inputs.toml";
pub const TRACKS: &str = "derivations/tracks";
pub const RESULTS: &str = "result";
/// The name of the input that holds rdrv's own recipes.
pub const SHIPPED: &str = "rdrv";

/// A project's root, and the folders that rdrv writes to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Layout {
    pub root: PathBuf,
    pub locks: PathBuf,
    pub results: PathBuf,
    pub default_store: PathBuf,
}

impl Layout {
    /// Whether rdrv writes `path`. Such a path is never part of a `local` source.
    pub fn is_output(&self, path: &Path) -> bool {
        let inside = path.strip_prefix(&self.root).unwrap_or(path);
        let is_lock_folder = |it: &Path| it == self.locks || it == self.root.join(TRACKS);
        path == self.default_store
            || path == self.results
            || inside == Path::new(RESULTS)
            || path.extension().is_some_and(|it| it == "lock")
                && path.parent().is_some_and(is_lock_folder)
    }
}
