//! What `usermod` would do to the owners of files, if a build could see them.

use std::collections::BTreeMap;

use crate::model::{Blob, TreePath};
use crate::store::{Store, StoreError};

/// A user whose uid or gid has changed. Each pair is the old id and the new.
pub struct Renumbered {
    pub home: TreePath,
    pub uid: (u32, u32),
    pub gid: (u32, u32),
}

/// Compares two versions of `/etc/passwd`.
pub fn renumbered(store: &Store, old: &Blob, new: &Blob) -> Result<Vec<Renumbered>, StoreError> {
    let (old, new) = (users(store, old)?, users(store, new)?);
    let change = |(name, (uid, gid, home)): (String, (u32, u32, TreePath))| {
        let &(old_uid, old_gid, _) = old.get(&name)?;
        let has_changed = (old_uid, old_gid) != (uid, gid) && !home.is_root();
        has_changed.then_some(Renumbered { home, uid: (old_uid, uid), gid: (old_gid, gid) })
    };
    Ok(new.into_iter().filter_map(change).collect())
}

fn users(store: &Store, file: &Blob) -> Result<BTreeMap<String, (u32, u32, TreePath)>, StoreError> {
    let user = |line: &str| match Vec::from_iter(line.split(':'))[..] {
        [name, _, uid, gid, _, home, ..] => {
            let ids = uid.parse().ok().zip(gid.parse().ok())?;
            Some((name.to_owned(), (ids.0, ids.1, TreePath::parse(home).ok()?)))
        }
        _ => None,
    };
    Ok(String::from_utf8_lossy(&store.blobs.read(file)?).lines().filter_map(user).collect())
}
