//! The attributes of a build's output: those of its files on disk, and those that the sandbox recorded.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::changes::History;
use super::groups::Groups;
use crate::model::{
    Attributes, BuildAttributes, Entry, ExactPath, Mode, SET_ID_BITS, Tree, TreePath,
    mount_point_of,
};

/// For a step that writes `/out`, which it has left with the mode `top_mode`.
pub fn of_folder(
    scanned: Attributes,
    history: &History<'_>,
    (tree, top_mode): (&Tree, Mode),
) -> BuildAttributes {
    let (out, root) = (TreePath::parse("out").unwrap_or_default(), TreePath::root());
    let place = |path: &TreePath| path.strip_prefix(&out);
    let in_sandbox = |path: &TreePath| out.join(path.as_bytes()).ok();
    let mut table = history.apply(scanned, place);
    let entries = [(&root, &Entry::Folder(top_mode))];
    let originals = find_originals(&mut table, entries.into_iter().chain(tree.iter()), |path| {
        history.original_of(&in_sandbox(path)?)
    });
    let made_in =
        |path: &TreePath| Some(place(history.made_in.get(&in_sandbox(path)?)?).unwrap_or_default());
    let is_old = |path: &TreePath| originals.contains_key(path);
    let exposed = Groups { is_old: &is_old, made_in: &made_in }.assign(&mut table, tree);

    let top = table.get(&root).cloned().unwrap_or_default();
    let mut table = table.fitted_to(tree);
    table.retain(|path, it| !it.is_plain() || is_old(path) || exposed.contains(path));
    // For a `select` that moves the output into a folder.
    if !top.is_plain() || is_old(&root) {
        *table.entry(root.clone()) = top;
        table.entry(root).mode = Some(top_mode.bits());
    }
    history.with_searches(BuildAttributes::new(table, &originals, tree))
}

/// For a capture, with the whole root file system as it was `before` and `after`.
pub fn of_capture(
    mut scanned: Attributes,
    history: &History<'_>,
    [before, after, output]: [&Tree; 3],
    is_captured: impl Fn(&TreePath) -> bool,
) -> BuildAttributes {
    // A folder that is moved to where another was looks as if it had been made anew.
    for path in Vec::from_iter(scanned.iter().map(|(path, _)| path.clone())) {
        if history.original_of(&path).is_some() {
            scanned.entry(path).is_remade = false;
        }
    }
    let mut table = history.apply(scanned, |path| Some(path.clone()));
    // The layer looks these up, in the layers below.
    for (path, origin) in history.origins.iter().filter(|(_, it)| before.get(it).is_some()) {
        table.entry(path.clone()).moved_from = Some(ExactPath(origin.clone()));
    }
    let captured = after.iter().filter(|(path, _)| is_captured(path));
    let originals = find_originals(&mut table, captured, |path| {
        history.original_of(path).filter(|(it, _)| !mount_point_of(it).is_root())
    });
    // A copy that equals the file which it replaces is not in the output.
    for path in originals.keys().filter(|it| output.get(it).is_none()) {
        table.entry(path.clone());
    }

    let remade = table.iter().filter(|(_, it)| it.is_remade).map(|(path, _)| path.clone());
    let remade = BTreeSet::from_iter(remade);
    let is_old = |path: &TreePath| {
        let was_there = before.get(path).or(before.get(&history.origin_of(path))).is_some();
        was_there && !remade.contains(path) || originals.contains_key(path)
    };
    let made_in = |path: &TreePath| history.made_in.get(path).cloned();
    let exposed = Groups { is_old: &is_old, made_in: &made_in }.assign(&mut table, after);
    table.retain(|path, _| is_captured(path));
    let mut table = table.fitted_to(after);
    // Plain attributes matter only where they undo others: after `chown root` or `chmod u-s`.
    table.retain(|path, it| {
        !it.is_plain() || it.is_remade || is_old(path) || exposed.contains(path)
    });
    history.with_searches(BuildAttributes::new(table, &originals, output))
}

/// The sandbox's path of the original of each entry that is a copy. A program that has been edited
/// loses its privileges.
fn find_originals<'a, 'b>(
    table: &mut Attributes,
    entries: impl Iterator<Item = (&'a TreePath, &'a Entry)>,
    original_of: impl Fn(&TreePath) -> Option<(TreePath, &'b Entry)>,
) -> BTreeMap<TreePath, TreePath> {
    let entries = Vec::from_iter(entries.map(|(path, entry)| {
        (path, entry, table.get(path).and_then(|it| it.link), original_of(path))
    }));
    let linked = entries.iter().filter_map(|(_, _, link, it)| Some(((*link)?, it.as_ref()?)));
    let linked = HashMap::<_, _>::from_iter(linked);
    let mut originals = BTreeMap::new();
    for (path, entry, link, original) in &entries {
        let original = original.as_ref().or_else(|| linked.get(link.as_ref()?).copied());
        let Some((original, old)) = original.filter(|it| it.1.is_folder() == entry.is_folder())
        else {
            continue;
        };
        if let (Entry::File(old), Entry::File(new)) = (old, entry)
            && old.hash != new.hash
            && new.mode.bits() & 0o111 != 0
        {
            let file = table.entry((*path).clone());
            (file.cleared, file.drops_capability) = (SET_ID_BITS, true);
        }
        originals.insert((*path).clone(), original.clone());
    }
    originals
}
