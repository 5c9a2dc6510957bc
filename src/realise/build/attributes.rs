//! The attributes of a build's output: those of its files on disk, and those that the sandbox recorded.

use crate::model::{Attributes, FileAttributes, Tree, TreePath};
use crate::sandbox::{Change, ChangedFile};

/// For a step that writes `/out`.
pub fn of_folder(scanned: Attributes, changes: &[ChangedFile], tree: &Tree) -> Attributes {
    let out = TreePath::parse("out").unwrap_or_default();
    let mut table = with_changes(scanned, changes, |path| path.strip_prefix(&out)).fitted_to(tree);
    table.retain(|_, attributes| !is_plain(attributes));
    table
}

/// For a capture, with the whole root file system as it was `before` and `after`.
pub fn of_capture(
    scanned: Attributes,
    changes: &[ChangedFile],
    (before, after): (&Tree, &Tree),
    is_captured: impl Fn(&TreePath) -> bool,
) -> Attributes {
    let mut table = with_changes(scanned, changes, |path| Some(path.clone()));
    table.retain(|path, _| is_captured(path));
    let mut table = table.fitted_to(after);
    // Plain attributes matter only where they undo the base's: after `chown root` or `chmod u-s`.
    table.retain(|path, attributes| {
        let has_owner = attributes.uid.or(attributes.gid).is_some();
        let undoes = before.get(path).is_some_and(|old| has_owner || after.get(path) == Some(old));
        !is_plain(attributes) || undoes
    });
    table
}

fn with_changes(
    mut table: Attributes,
    changes: &[ChangedFile],
    place: impl Fn(&TreePath) -> Option<TreePath>,
) -> Attributes {
    let mut names = std::collections::BTreeMap::<u32, Vec<TreePath>>::new();
    for (path, link) in table.iter().filter_map(|(path, it)| Some((path, it.link?))) {
        names.entry(link).or_default().push(path.clone());
    }
    for ChangedFile { path, change } in changes {
        let Some(path) = place(&path.0) else { continue };
        let link = table.get(&path).and_then(|it| it.link);
        for name in link.map_or_else(|| vec![path], |it| names[&it].clone()) {
            let file = table.entry(name);
            match change {
                // As in Linux, a change of owner drops the capabilities.
                Change::Owner { uid, gid } => {
                    (file.uid, file.gid) = (uid.or(file.uid), gid.or(file.gid));
                    file.capability.clear();
                }
                Change::Capability(value) => file.capability.clone_from(value),
            }
        }
    }
    table
}

fn is_plain(attributes: &FileAttributes) -> bool {
    let FileAttributes { uid, gid, set_id, capability, link, size: _ } = attributes;
    uid.unwrap_or(0) | gid.unwrap_or(0) | set_id == 0 && capability.is_empty() && link.is_none()
}
