//! The attributes of a build's output: those of its files on disk, and those that the sandbox recorded.

use std::collections::BTreeMap;

use super::changes::History;
use super::owners::Owners;
use crate::model::{
    Attributes, BuildAttributes, Entry, ExactPath, Mode, ModeEdit, SET_ID_BITS, Tree, TreePath,
    mount_point_of,
};

/// For a step that writes `/out`, which it has left with the mode `top_mode`. `table` is what the disk shows.
pub fn of_folder(
    mut table: Attributes,
    history: &History<'_>,
    (tree, top_mode): (&Tree, Mode),
) -> BuildAttributes {
    let (out, root) = (TreePath::parse("out").unwrap_or_default(), TreePath::root());
    history.apply(&mut table, tree, |path| path.strip_prefix(&out));
    let (mut originals, mut owners) = (BTreeMap::new(), Owners::new(history));
    for (path, entry) in [(&root, &Entry::Folder(top_mode))].into_iter().chain(tree.iter()) {
        let Ok(in_sandbox) = out.join(path.as_bytes()) else { continue };
        if let Some((origin, old)) = history.original_of(&in_sandbox) {
            drop_privileges_if_edited(&mut table, path, [old, entry]);
            state_mode(&mut table, path, [old, entry], history.permissions_given_to(&in_sandbox));
            originals.insert(path.clone(), origin);
        }
        owners.add(&mut table, [path, &in_sandbox], entry, originals.get(path));
    }
    let is_stated =
        |path: &TreePath| originals.contains_key(path) || owners.overriding.contains(path);

    let top = table.get(&root).cloned().unwrap_or_default();
    let mut table = table.fitted_to(tree);
    table.retain(|path, it| !it.is_plain() || is_stated(path));
    // For a `select` that moves the output into a folder.
    if !top.is_plain() || is_stated(&root) {
        *table.entry(root.clone()) = top;
        table.entry(root).mode = Some(top_mode.bits());
    }
    history.with_searches(BuildAttributes::new(table, &originals, tree).with_owners(owners.derived))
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
    let (mut copies, mut owners) = (BTreeMap::new(), Owners::new(history));
    for (path, entry) in after.iter().filter(|(path, _)| is_captured(path)) {
        let assumed = assumed_origin(&table, before, path);
        let original = history.original_of(path);
        if let Some((_, old)) = original {
            state_mode(&mut table, path, [old, entry], history.permissions_given_to(path));
        }
        owners.add(&mut table, [path, path], entry, original.as_ref().map(|(origin, _)| origin));
        match original {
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
            None if assumed.is_some() => {
                let file = table.entry(path.clone());
                file.is_remade = true;
                if let Entry::Folder(mode) = entry {
                    file.chmod = ModeEdit::whole(mode.bits());
                }
            }
            _ => {}
        }
    }
    table.retain(|path, _| is_captured(path));
    let mut table = table.fitted_to(after);
    // Plain attributes matter only where they undo others: after `chown root` or `chmod u-s`.
    table.retain(|path, it| {
        !it.is_plain()
            || it.is_remade
            || history.origin_of(path).is_some()
            || owners.overriding.contains(path)
    });
    history.with_searches(BuildAttributes::new(table, &copies, output).with_owners(owners.derived))
}

/// The entry of the base whose attributes a layer gives to `path`, unless `table` says otherwise for that path.
fn assumed_origin(table: &Attributes, base: &Tree, path: &TreePath) -> Option<TreePath> {
    let through = |folder: TreePath| {
        let ExactPath(from) = table.get(&folder)?.moved_from.as_ref()?;
        from.join(path.strip_prefix(&folder)?.as_bytes()).ok()
    };
    path.ancestors().filter_map(through).chain([path.clone()]).find(|it| base.get(it).is_some())
}

/// `given` are the bits that a `chmod` has set or cleared, even if they seemed right already.
fn state_mode(table: &mut Attributes, path: &TreePath, entries: [&Entry; 2], given: u32) {
    if let [Entry::Folder(old), Entry::Folder(new)] = entries {
        let chmod = ModeEdit::new(given | (old.bits() ^ new.bits()), new.bits());
        if !chmod.is_empty() {
            table.entry(path.clone()).chmod = chmod;
        }
    }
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
