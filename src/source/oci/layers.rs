//! Applying an image's layers to a tree.

use std::io;

use crate::model::{Entry, FileAttributes, Tree, TreePath};
use crate::source::archive::{Member, NamedMember, StatedAttributes};

const WHITEOUT: &[u8] = b".wh.";
const OPAQUE: &[u8] = b".wh..wh..opq";

pub fn apply(
    mut layer: Vec<NamedMember>,
    tree: &mut Tree,
    attributes: &mut StatedAttributes,
) -> io::Result<()> {
    // Where the layer puts a folder in a link's place, its whiteouts must not follow that link.
    for NamedMember { path, member, .. } in &layer {
        if matches!(
            (member, tree.get(path)),
            (Member::Entry(Entry::Folder(_)), Some(Entry::Symlink(_)))
        ) {
            tree.remove(path);
        }
    }
    // A whiteout applies only to the layers below, wherever it is in its own layer.
    layer.sort_by_key(|it| !it.path.name().starts_with(WHITEOUT));
    for NamedMember { path, member, stated } in layer {
        let place = |path: &TreePath, name: &[u8]| {
            // A layer need not list the folders above a file, and one of them may be a link.
            let folder = tree.resolve(&path.parent()).unwrap_or_else(|| path.parent());
            folder.join(name).map_err(io::Error::other)
        };
        match (path.name(), path.name().strip_prefix(WHITEOUT)) {
            (OPAQUE, _) => {
                let folder = place(&path, OPAQUE)?.parent();
                tree.clear(&folder);
                attributes.table.clear(&folder);
            }
            (_, Some(name)) => {
                let deleted = place(&path, name)?;
                tree.remove(&deleted);
                attributes.table.clear(&deleted);
                attributes.table.set(deleted, FileAttributes::default());
            }
            (name, None) => {
                let member = match member {
                    Member::HardLink(target) => Member::HardLink(place(&target, target.name())?),
                    other => other,
                };
                let path = place(&path, name)?;
                attributes.put(&path, &member, stated);
                member.put(path, tree)?;
            }
        }
    }
    Ok(())
}
