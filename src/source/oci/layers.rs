//! Applying an image's layers to a tree.

use std::io;

use crate::model::{Entry, Tree, TreePath};
use crate::source::archive::Member;

const WHITEOUT: &[u8] = b".wh.";
const OPAQUE: &[u8] = b".wh..wh..opq";

pub fn apply(mut layer: Vec<(TreePath, Member)>, tree: &mut Tree) -> io::Result<()> {
    // Where the layer puts a folder in a link's place, its whiteouts must not follow that link.
    for (path, member) in &layer {
        if matches!(
            (member, tree.get(path)),
            (Member::Entry(Entry::Folder(_)), Some(Entry::Symlink(_)))
        ) {
            tree.remove(path);
        }
    }
    // A whiteout applies only to the layers below, wherever it is in its own layer.
    layer.sort_by_key(|(path, _)| !path.name().starts_with(WHITEOUT));
    for (path, member) in layer {
        let place = |path: &TreePath, name: &[u8]| {
            // A layer need not list the folders above a file, and one of them may be a link.
            let folder = tree.resolve(&path.parent()).unwrap_or_else(|| path.parent());
            folder.join(name).map_err(io::Error::other)
        };
        match (path.name(), path.name().strip_prefix(WHITEOUT), member) {
            (OPAQUE, ..) => tree.clear(&place(&path, OPAQUE)?.parent()),
            (_, Some(name), _) => tree.remove(&place(&path, name)?),
            (name, None, Member::HardLink(target)) => {
                Member::HardLink(place(&target, target.name())?).put(place(&path, name)?, tree)?;
            }
            (name, None, member) => member.put(place(&path, name)?, tree)?,
        }
    }
    Ok(())
}
