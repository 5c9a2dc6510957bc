//! ccache's folder as a tree, whose paths are `<age>/<scope>/<ccache's own path>`.
//!
//! The age is the number of complete builds since an entry was last used, that build included.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::model::{Entry, Key, Tree, TreeError, TreePath};

/// An entry is dropped once this many complete builds in a row have not used it.
const BUILDS_KEPT: u8 = 3;

/// How a build has ended, which decides how its entries are kept.
#[derive(Clone, Copy, PartialEq)]
pub enum Coverage {
    /// It has used every entry that it needs, so the others have grown older.
    Complete,
    Partial,
}

/// Which builds an entry may serve.
#[derive(Clone, Copy)]
pub enum Scope {
    /// Any. A result is found by the hash of all that went into it.
    Results,
    /// Those with this `Settings::context`. A manifest lists the headers
    /// that a compile has read, and cannot know of a new one that would now be found first.
    Context(Key),
}

impl Scope {
    /// What is not known to be a result is taken for a manifest.
    pub fn of_entry(path: &TreePath, place: &Path, context: Key) -> Self {
        let mut header = [0; 4];
        let is_read = File::open(place).and_then(|mut it| it.read_exact(&mut header)).is_ok();
        // The magic number, the format's version, and the entry's type. Before ccache 4.5 the
        // name alone tells.
        match is_read && matches!(header, [0xcc, 0xac, _, 0]) || path.name().ends_with(b"R") {
            true => Self::Results,
            false => Self::Context(context),
        }
    }

    pub fn path(self, entry: &TreePath) -> Result<TreePath, TreeError> {
        Ok(TreePath::parse(self.name())?.join(entry.as_bytes())?)
    }

    fn name(self) -> String {
        match self {
            Self::Results => "results".to_owned(),
            Self::Context(key) => format!("{key:.32}"),
        }
    }
}

/// Entries are named by a long hash. ccache's lie below folders of one hexadecimal digit, and those
/// of Bazel's disk cache below `bazel/`. That leaves out counters, locks and temporary files.
pub fn is_entry(path: &TreePath) -> bool {
    let is_bazels = [b"bazel/ac/", &b"bazel/cas/"[..]].map(|it| path.as_bytes().starts_with(it));
    (matches!(path.names().next(), Some([digit]) if digit.is_ascii_hexdigit())
        || is_bazels.contains(&true))
        && path.name().len() > 24
        && !path.name().windows(4).any(|it| it == b".tmp")
        && !path.name().ends_with(b".lock")
}

/// Adds those entries of a kept folder that have one of `scopes`, at ccache's own paths.
pub fn add_entries(kept: &Tree, scopes: &[Scope], entries: &mut Tree) {
    let scopes = Vec::from_iter(scopes.iter().map(|scope| scope.name().into_bytes()));
    for (path, blob) in kept.files() {
        if scopes.iter().any(|scope| path.names().nth(1) == Some(scope)) {
            // An entry whose path runs through another entry is none of ccache's.
            let _ = entries.insert(path.skip(2), Entry::File(*blob));
        }
    }
}

/// The folder to keep after a build. The paths of `used` start with their scopes.
pub fn next_generation(earlier: &Tree, used: &Tree, coverage: Coverage) -> Result<Tree, TreeError> {
    let age_of = |path: &TreePath| str::from_utf8(path.names().next()?).ok()?.parse::<u8>().ok();
    let unused =
        earlier.files().filter_map(|(path, blob)| Some((age_of(path)?, path.skip(1), blob)));
    let unused = unused.filter(|(_, path, _)| used.get(path).is_none());
    let mut next = Tree::default();
    for (age, path, blob) in unused.chain(used.files().map(|(path, it)| (0, path.clone(), it))) {
        let age = age.saturating_add((coverage == Coverage::Complete).into());
        if age <= BUILDS_KEPT {
            next.insert(
                TreePath::parse(age.to_string())?.join(path.as_bytes())?,
                Entry::File(*blob),
            )?;
        }
    }
    Ok(next)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_complete_builds_make_unused_entries_older() {
        let build = |earlier: &Tree, used: &[&str], coverage| {
            next_generation(earlier, &Tree::sketch(used), coverage).unwrap()
        };
        let mut folder = build(&Tree::default(), &["s/old", "s/same"], Coverage::Complete);
        for _ in 0..5 {
            folder = build(&folder, &["s/tried"], Coverage::Partial);
        }
        assert_eq!(folder, Tree::sketch(&["0/s/tried", "1/s/old", "1/s/same"]));
        for expected in [
            &["1/s/same", "1/s/tried", "2/s/old"][..],
            &["1/s/same", "2/s/tried", "3/s/old"],
            &["1/s/same", "3/s/tried"],
        ] {
            folder = build(&folder, &["s/same"], Coverage::Complete);
            assert_eq!(folder, Tree::sketch(expected));
        }
    }
}
