//! Stacking: laying trees and captures over each other.

use std::collections::{BTreeMap, HashMap};

use super::entry::Entries;
use crate::model::{Diagnostic, Entry, Tree, TreePath};

/// Trees are numbered from 1, as a recipe lists them.
#[derive(Debug, thiserror::Error)]
pub enum StackError {
    #[error("trees {first} and {second} of the stack are captures that disagree on `/{path}`")]
    Conflict { path: TreePath, first: usize, second: usize },
    #[error("tree {tree} of the stack lays the folder `/{path}` over a symlink to `{target}`")]
    FolderOverLink { path: TreePath, tree: usize, target: String },
}

impl Diagnostic for StackError {
    fn hint(&self) -> Option<String> {
        Some(match self {
            Self::Conflict { .. } => {
                "build the later one on a base that includes the earlier one, or leave the path \
                 out of one of them with `select`"
            }
            Self::FolderOverLink { .. } => {
                "the folder would hide all that the link leads to; put its files where the link points"
            }
        }.to_owned())
    }
}

/// The paths that `tree` deletes or holds.
fn touched(tree: &Tree) -> impl Iterator<Item = &TreePath> {
    tree.deletions().chain(tree.entries.keys())
}

/// Lays trees over each other, the last on top. This is the one definition of stacking:
/// sandboxes and `rdrv run` mount its result, and an image's layers unpack to it.
///
/// The result is a capture when the lowest tree is one.
pub fn stack_trees(trees: &[Tree]) -> Result<Tree, StackError> {
    let mut stacked = Tree::default();
    let mut capture_at: HashMap<&TreePath, usize> = HashMap::new();
    for (number, tree) in (1..).zip(trees) {
        check_conflicts(&stacked, tree, number, &capture_at)?;
        for path in tree.deletions() {
            stacked.remove(path);
        }
        for (path, entry) in tree.iter() {
            stacked.put(path.clone(), entry.clone());
        }
        for path in touched(tree) {
            match tree.replaced {
                Some(_) => capture_at.insert(path, number),
                None => capture_at.remove(path),
            };
        }
    }
    if trees.first().is_some_and(|lowest| lowest.replaced.is_some()) {
        stacked.replaced = Some(first_replaced(trees));
    }
    Ok(stacked)
}

/// A capture may overwrite another capture's work only if it saw that work when it was made.
fn check_conflicts(
    stacked: &Tree,
    tree: &Tree,
    number: usize,
    capture_at: &HashMap<&TreePath, usize>,
) -> Result<(), StackError> {
    let check_seen = |path: &TreePath, current: Option<&Entry>| match capture_at.get(path) {
        Some(&first) if tree.replaced.is_some() && tree.replaced_at(path) != current => {
            Err(StackError::Conflict { path: path.clone(), first, second: number })
        }
        _ => Ok(()),
    };
    for path in touched(tree) {
        let (current, new) = (stacked.get(path), tree.get(path));
        match (current, new) {
            _ if current == new => {}
            (Some(Entry::Folder(_)), Some(Entry::Folder(_))) => check_seen(path, current)?,
            (Some(Entry::Symlink(target)), Some(Entry::Folder(_)))
                if tree.replaced_at(path) != current =>
            {
                let target = String::from_utf8_lossy(target).into_owned();
                let path = path.clone();
                return Err(StackError::FolderOverLink { path, tree: number, target });
            }
            _ => {
                check_seen(path, current)?;
                stacked.below(path).try_for_each(|(path, entry)| check_seen(path, Some(entry)))?;
            }
        }
    }
    Ok(())
}

/// What was at each path before any of the trees touched it.
fn first_replaced(trees: &[Tree]) -> Entries {
    let mut first = BTreeMap::new();
    for tree in trees {
        for path in touched(tree) {
            first.entry(path).or_insert(tree.replaced_at(path));
        }
    }
    first.into_iter().filter_map(|(path, old)| Some((path.clone(), old?.clone()))).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn capture(before: &[&str], after: &[&str]) -> Tree {
        Tree::sketch(after).changes_since(&Tree::sketch(before), |_| true)
    }

    #[test]
    fn a_capture_has_a_deletion_per_path() {
        let changes = capture(&["a/b/c", "a/keep"], &["a/keep"]);
        assert_eq!(
            changes.deletions().map(|p| p.to_string()).collect::<Vec<_>>(),
            ["a/b", "a/b/c"]
        );
        assert_eq!(changes.entries, Tree::sketch(&["a/"]).entries);
    }

    #[test]
    fn captures_of_one_base_may_not_disagree() {
        let base = ["status=0", "d/"];
        for (one, other) in [
            (&["status=1", "d/"][..], &["status=2", "d/"][..]),
            (&["d/"], &["status=2", "d/"]),
            (&["status=0", "d/new=1"], &["status=0", "d/new=2"]),
            (&["status=0", "d/new"], &["status=0"]),
            (&["status=0"], &["status=0", "d/new"]),
        ] {
            let trees = [Tree::sketch(&base), capture(&base, one), capture(&base, other)];
            let result = stack_trees(&trees);
            assert!(matches!(result, Err(StackError::Conflict { first: 2, second: 3, .. })));
        }
    }

    #[test]
    fn captures_that_agree_or_do_not_overlap_stack() {
        let base = ["s=0"];
        let trees =
            [Tree::sketch(&base), capture(&base, &["s=1", "a"]), capture(&base, &["s=1", "b"])];
        assert_eq!(stack_trees(&trees).unwrap(), Tree::sketch(&["s=1", "a", "b"]));
    }

    #[test]
    fn a_folder_may_not_hide_a_link() {
        let trees = [Tree::sketch(&["lib -> usr/lib"]), Tree::sketch(&["lib/libfoo.so"])];
        assert!(matches!(stack_trees(&trees), Err(StackError::FolderOverLink { tree: 2, .. })));
    }

    fn any_tree() -> impl Strategy<Value = Tree> {
        prop::collection::vec("[ab](/[ab]){0,2}(/|=1|=2| -> a)", 0..8).prop_map(|lines| {
            let mut tree = Tree::default();
            for line in lines {
                for (path, entry) in Tree::sketch(&[&line]).iter() {
                    tree.insert(path.clone(), entry.clone()).unwrap();
                }
            }
            tree
        })
    }

    proptest! {
        #![proptest_config(crate::model::seeded())]

        #[test]
        fn a_chain_of_captures_stacks_to_its_end(a in any_tree(), b in any_tree(), c in any_tree()) {
            let steps = [b.changes_since(&a, |_| true), c.changes_since(&b, |_| true)];
            let merged = stack_trees(&steps).unwrap();
            prop_assert_eq!(&Tree::decode(&merged.encode()).unwrap(), &merged);
            prop_assert_eq!(&stack_trees(&[a.clone(), merged]).unwrap(), &c);
            let [first, second] = steps;
            prop_assert_eq!(stack_trees(&[a, first, second]).unwrap(), c);
        }
    }
}
