//! The attributes of a build's output: those of its files on disk, and those that the sandbox recorded.

use std::collections::BTreeSet;
use std::iter::successors;

use super::changes::History;
use crate::model::{Attributes, ExactPath, FileAttributes, Mode, Tree, TreePath};
use crate::sandbox::ChangedFile;

/// For a step that writes `/out`, which it has left with the mode `top_mode`.
pub fn of_folder(
    scanned: Attributes,
    changes: &[ChangedFile],
    (tree, top_mode): (&Tree, Mode),
) -> Attributes {
    let out = TreePath::parse("out").unwrap_or_default();
    let history = History::replay(changes, &Tree::default());
    let place = |path: &TreePath| path.strip_prefix(&out);
    let mut table = history.apply(scanned, place);
    let made_in = |path: &TreePath| {
        Some(place(history.made_in.get(&out.join(path.as_bytes()).ok()?)?).unwrap_or_default())
    };
    inherit_groups(&mut table, tree, |_| false, made_in);
    let top = table.get(&TreePath::root()).cloned().filter(|it| !is_plain(it));
    let mut table = table.fitted_to(tree);
    table.retain(|_, attributes| !is_plain(attributes));
    // For a `select` that moves the output into a folder.
    if let Some(top) = top {
        table.set(TreePath::root(), FileAttributes { mode: Some(top_mode.bits()), ..top });
    }
    history.with_searches(table, (&Tree::default(), tree))
}

/// For a capture, with the whole root file system as it was `before` and `after`.
pub fn of_capture(
    mut scanned: Attributes,
    changes: &[ChangedFile],
    (before, after): (&Tree, &Tree),
    is_captured: impl Fn(&TreePath) -> bool,
) -> Attributes {
    let history = History::replay(changes, before);
    // A folder that is moved to where another was looks as if it had been made anew.
    for path in Vec::from_iter(scanned.iter().map(|(path, _)| path.clone())) {
        if history.moved_from(&path).is_some_and(|it| before.get(&it).is_some()) {
            let file = scanned.entry(path);
            (file.uid, file.gid, file.cleared) = (None, None, 0);
        }
    }
    let mut table = history.apply(scanned, |path| Some(path.clone()));
    for (path, origin) in history.origins.iter().filter(|(_, it)| before.get(it).is_some()) {
        table.entry(path.clone()).moved_from = Some(ExactPath(origin.clone()));
    }
    let comes_from_base = |path: &TreePath| {
        before.get(path).is_some() || before.get(&history.origin_of(path)).is_some()
    };
    let undecided = inherit_groups(&mut table, after, comes_from_base, |path| {
        history.made_in.get(path).cloned()
    });
    table.retain(|path, _| is_captured(path));
    let mut table = table.fitted_to(after);
    // Plain attributes matter only where they undo the base's: after `chown root` or `chmod u-s`.
    table.retain(|path, attributes| {
        let loses_bit = attributes.cleared != 0 && undecided.contains(path);
        !is_plain(attributes) || comes_from_base(path) || loses_bit
    });
    history.with_searches(table, (before, after))
}

/// Gives each new entry of `tree` the group of a setgid folder that the build has set up. Only a layer
/// knows the base's setgid folders, so this leaves it the `group_from` that it needs.
///
/// Returns the new folders that may turn out to be setgid there.
fn inherit_groups(
    table: &mut Attributes,
    tree: &Tree,
    comes_from_base: impl Fn(&TreePath) -> bool,
    made_in: impl Fn(&TreePath) -> Option<TreePath>,
) -> BTreeSet<TreePath> {
    // Moves may lead in a circle, and the root is never setgid.
    let folder_of_base = |folder| {
        let outward = successors(Some(folder), |it| Some(made_in(it).unwrap_or(it.parent())));
        let mut seen = BTreeSet::new();
        outward.take_while(|it| seen.insert(it.clone())).find(&comes_from_base).unwrap_or_default()
    };
    let mut undecided = BTreeSet::new();
    for (path, entry) in tree.iter().filter(|(path, _)| !comes_from_base(path)) {
        let (parent, birthplace) = (path.parent(), made_in(path));
        let setgid = |folder: &TreePath| table.get(folder).filter(|it| it.is_setgid());
        let is_exposed =
            setgid(&parent).is_some() || undecided.contains(&parent) || comes_from_base(&parent);
        let own_folder = match &birthplace {
            Some(folder) if *folder == parent => None,
            folder => setgid(folder.as_ref().unwrap_or(&parent)),
        };
        let gid = table.get(path).and_then(|it| it.gid).or(own_folder.and_then(|it| it.gid));
        let group_from = match gid {
            Some(0) => Some(TreePath::root()),
            Some(_) => None,
            None => birthplace.map(folder_of_base),
        };
        let may_inherit =
            gid.is_none() && group_from.as_ref().map_or(is_exposed, |it| !it.is_root());
        if entry.is_folder() && may_inherit {
            undecided.insert(path.clone());
        }
        let group_from = group_from.filter(|_| is_exposed || may_inherit).map(ExactPath);
        if gid.is_some() || group_from.is_some() {
            let file = table.entry(path.clone());
            (file.gid, file.group_from) = (gid, group_from);
        }
    }
    undecided
}

/// Whether these are what a new file has anyway.
fn is_plain(attributes: &FileAttributes) -> bool {
    let FileAttributes { link, moved_from, group_from, .. } = attributes;
    attributes.on_top_of(&FileAttributes::default()).is_default()
        && link.is_none()
        && moved_from.is_none()
        && group_from.is_none()
}
