//! The attributes of a build's output: those of its files on disk, and those that the sandbox recorded.

use std::collections::BTreeMap;

use super::changes::History;
use super::groups::Groups;
use crate::model::{
    Attributes, BuildAttributes, Entry, ExactPath, Mode, SET_ID_BITS, Tree, TreePath,
    mount_point_of,
};

/// For a step that writes `/out`, which it has left with the mode `top_mode`. `table` is what the disk shows.
pub fn of_folder(
    mut table: Attributes,
    history: &History<'_>,
    (tree, top_mode): (&Tree, Mode),
) -> BuildAttributes {
    let (out, root) = (TreePath::parse("out").unwrap_or_default(), TreePath::root());
    let place = |path: &TreePath| path.strip_prefix(&out);
    let in_sandbox = |path: &TreePath| out.join(path.as_bytes()).ok();
    history.apply(&mut table, tree, place);
    let mut originals = BTreeMap::new();
    for (path, entry) in [(&root, &Entry::Folder(top_mode))].into_iter().chain(tree.iter()) {
        if let Some((origin, old)) = in_sandbox(path).and_then(|it| history.original_of(&it)) {
            drop_privileges_if_edited(&mut table, path, [old, entry]);
            originals.insert(path.clone(), origin);
        }
    }
    let made_in =
        |path: &TreePath| Some(place(&history.made_in(&in_sandbox(path)?)?).unwrap_or_default());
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
    mut table: Attributes,
    history: &History<'_>,
    [before, after, output]: [&Tree; 3],
    is_captured: impl Fn(&TreePath) -> bool,
) -> BuildAttributes {
    history.apply(&mut table, after, |path| Some(path.clone()));
    // The layer looks up what comes from the base, in the layers below. The rest are copies.
    let mut copies = BTreeMap::new();
    for (path, entry) in after.iter().filter(|(path, _)| is_captured(path)) {
        let assumed = assumed_origin(&table, before, path);
        match history.original_of(path) {
            Some((origin, old)) if !mount_point_of(&origin).is_root() => {
                drop_privileges_if_edited(&mut table, path, [old, entry]);
                // A copy that equals the file which it replaces is not in the output.
                if output.get(path).is_none() {
                    table.entry(path.clone());
                }
                copies.insert(path.clone(), origin);
            }
            Some((origin, _)) if assumed.as_ref() != Some(&origin) => {
                table.entry(path.clone()).moved_from = Some(ExactPath(origin));
            }
            None if assumed.is_some() => table.entry(path.clone()).is_remade = true,
            _ => {}
        }
    }

    // An entry may have been made in a folder that is gone by now.
    let origin_of = |path: &TreePath| match after.get(path) {
        Some(_) => history.original_of(path).map(|(origin, _)| origin),
        None => before.get(path).map(|_| path.clone()),
    };
    let is_old = |path: &TreePath| origin_of(path).is_some();
    let made_in = |path: &TreePath| history.made_in(path);
    let exposed = Groups { is_old: &is_old, made_in: &made_in }.assign(&mut table, after);
    for path in &exposed {
        let folder = table.get(path).and_then(|it| origin_of(&it.group_from.as_ref()?.0));
        if let Some(folder) = folder {
            table.entry(path.clone()).group_from = Some(ExactPath(folder));
        }
    }
    table.retain(|path, _| is_captured(path));
    let mut table = table.fitted_to(after);
    // Plain attributes matter only where they undo others: after `chown root` or `chmod u-s`.
    table.retain(|path, it| {
        !it.is_plain() || it.is_remade || is_old(path) || exposed.contains(path)
    });
    history.with_searches(BuildAttributes::new(table, &copies, output))
}

/// The entry of the base whose attributes a layer gives to `path`, unless `table` says otherwise for that path.
fn assumed_origin(table: &Attributes, base: &Tree, path: &TreePath) -> Option<TreePath> {
    let through = |folder: TreePath| {
        let ExactPath(from) = table.get(&folder)?.moved_from.as_ref()?;
        from.join(path.strip_prefix(&folder)?.as_bytes()).ok()
    };
    path.ancestors().filter_map(through).chain([path.clone()]).find(|it| base.get(it).is_some())
}

/// A program that has been edited loses its privileges.
fn drop_privileges_if_edited(table: &mut Attributes, path: &TreePath, entries: [&Entry; 2]) {
    if let [Entry::File(old), Entry::File(new)] = entries
        && old.hash != new.hash
        && new.mode.bits() & 0o111 != 0
    {
        let file = table.entry(path.clone());
        (file.cleared, file.drops_capability) = (SET_ID_BITS, true);
    }
}
