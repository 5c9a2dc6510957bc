//! Taking a part of a tree.

use serde::{Deserialize, Serialize};

use super::entry::Entries;
use crate::model::{
    Attributes, Diagnostic, Entry, FileAttributes, Mode, Patterns, Tree, TreeError, TreePath,
};

/// The arguments of `select`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Selection {
    /// The folder that becomes the root. The patterns are relative to it.
    pub under: TreePath,
    /// `None` takes everything.
    pub paths: Option<Patterns>,
    pub exclude: Patterns,
    /// The folder that the result is moved into.
    pub into: TreePath,
    /// Whether `under` and `paths` may find nothing.
    pub optional: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum SelectError {
    #[error("nothing in the tree matches `{0}`")]
    NoMatch(String),
    #[error("the tree has no folder `/{0}`")]
    NoFolder(TreePath),
    #[error(transparent)]
    Tree(#[from] TreeError),
}

impl Diagnostic for SelectError {
    fn hint(&self) -> Option<String> {
        let may_be_absent = matches!(self, Self::NoMatch(_) | Self::NoFolder(_));
        may_be_absent.then(|| "if it may be absent, give `select` `optional = True`".to_owned())
    }
}

impl Selection {
    pub fn apply(&self, tree: &Tree) -> Result<Tree, SelectError> {
        let Self { under, paths, exclude, into, optional } = self;
        let folder = tree.resolve(under).unwrap_or_else(|| under.clone());
        let source = with_paths(tree, |path| Ok(path.strip_prefix(&folder)))?;
        if !optional {
            if !folder.is_root() && !tree.get(&folder).is_some_and(Entry::is_folder) {
                return Err(SelectError::NoFolder(under.clone()));
            }
            let known = source.entries.keys().chain(source.deletions());
            if let Some(pattern) = paths.as_ref().and_then(|paths| paths.first_unmatched(known)) {
                return Err(SelectError::NoMatch(pattern.clone()));
            }
        }
        let chosen = source.filter(|path, _| {
            paths.as_ref().is_none_or(|paths| paths.matches(path)) && !exclude.matches(path)
        });
        let mut moved = with_paths(&chosen, |path| Ok(Some(into.join(path.as_bytes())?)))?;
        let folders = into.ancestors().chain([into.clone()]).filter(|path| !path.is_root());
        moved.entries.extend(folders.map(|path| (path, Entry::Folder(Mode::FOLDER))));
        Ok(moved)
    }

    /// The attributes of `selected`, which `apply` made from `tree`. That is only read for the
    /// folder `under`.
    pub fn apply_to_attributes(
        &self,
        table: &Attributes,
        tree: &Tree,
        selected: &Tree,
    ) -> Attributes {
        let folder = tree.resolve(&self.under).unwrap_or_else(|| self.under.clone());
        let new_path = |old: &TreePath| {
            let path = old.strip_prefix(&folder)?;
            // A capture's table also names files of its base.
            let is_named = self.paths.as_ref().is_none_or(|it| it.matches(&path))
                && !self.exclude.matches(&path);
            let new = self.into.join(path.as_bytes()).ok().filter(|it| !it.is_root())?;
            (is_named || selected.get(&new).is_some()).then_some(new)
        };
        let mut attributes = Attributes::default();
        attributes.overlay(table, new_path);
        let top = table.get(&folder).cloned().unwrap_or_default();
        let mode = tree.folder_mode(&folder).unwrap_or(Mode::FOLDER);
        if !top.is_default() || mode != Mode::FOLDER {
            let mode = top.mode.or(Some(mode.bits()));
            attributes.set(self.into.clone(), FileAttributes { mode, ..top });
        }
        attributes
    }
}

/// `tree` with each path replaced by `new_path`, which may also drop the path.
fn with_paths(
    tree: &Tree,
    new_path: impl Fn(&TreePath) -> Result<Option<TreePath>, TreeError>,
) -> Result<Tree, TreeError> {
    let moved = |entries: &Entries| {
        let mut result = Vec::with_capacity(entries.len());
        for (path, entry) in entries {
            if let Some(path) = new_path(path)?.filter(|path| !path.is_root()) {
                result.push((path, entry.clone()));
            }
        }
        Ok::<Entries, TreeError>(result.into_iter().collect())
    };
    let replaced = tree.replaced.as_ref().map(moved).transpose()?;
    Ok(Tree { entries: moved(&tree.entries)?, replaced })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn patterns(texts: &[&str]) -> Patterns {
        Patterns::new(texts.iter().map(|text| text.to_string()).collect()).unwrap()
    }

    fn sample() -> Tree {
        Tree::sketch(&["usr/lib/a.so", "usr/lib/a.a", "usr/lib/x/b.so", "usr/bin/c", "l -> usr"])
    }

    #[test]
    fn a_folder_brings_its_content_and_a_star_stays_in_one_name() {
        let paths = Some(patterns(&["/usr/bin/", "usr/lib/*.so"]));
        let selected = Selection { paths, ..Selection::default() }.apply(&sample()).unwrap();
        assert_eq!(selected, Tree::sketch(&["usr/bin/c", "usr/lib/a.so"]));
    }

    #[test]
    fn under_follows_links_and_into_moves_the_rest() {
        let selection = Selection {
            under: TreePath::parse("l/lib").unwrap(),
            exclude: patterns(&["**/*.a"]),
            into: TreePath::parse("opt/lib").unwrap(),
            ..Selection::default()
        };
        let expected = Tree::sketch(&["opt/lib/a.so", "opt/lib/x/b.so"]);
        assert_eq!(selection.apply(&sample()).unwrap(), expected);
    }

    #[test]
    fn a_pattern_that_finds_nothing_is_an_error_unless_optional() {
        let mut selection =
            Selection { paths: Some(patterns(&["usr/bni"])), ..Selection::default() };
        assert!(
            matches!(selection.apply(&sample()), Err(SelectError::NoMatch(p)) if p == "usr/bni")
        );
        selection.optional = true;
        assert_eq!(selection.apply(&sample()).unwrap(), Tree::default());
    }
}
