//! The paths that have a meaning in a project.

use std::path::Path;

pub const MAIN: &str = "derivations/main.star";
pub const TRACKS: &str = "derivations/tracks";

/// A project's root, and the folders that rdrv writes to.
#[derive(Clone, Copy)]
pub struct Layout<'a> {
    pub root: &'a Path,
    pub locks: &'a Path,
    pub results: &'a Path,
    pub default_store: &'a Path,
}

impl Layout<'_> {
    /// Whether rdrv writes `path`. Such a path is never part of a `local` source.
    pub fn is_output(&self, path: &Path) -> bool {
        [self.default_store, self.results].contains(&path)
            || path.parent() == Some(self.locks) && path.extension().is_some_and(|it| it == "lock")
    }
}
