//! What `usermod` would do to the owners of files, if a build could see them.

use std::collections::BTreeMap;

use crate::model::{Blob, Entry, Tree, TreePath};
use crate::store::{Store, StoreError};

/// A user whose uid or gid has changed. Each pair is the old id and the new.
pub struct Renumbered {
    pub home: TreePath,
    pub uid: (u32, u32),
    pub gid: (u32, u32),
}

/// What a capture has changed in `/etc/passwd`. A user with a new name is known by the home.
pub fn renumbered(store: &Store, capture: &Tree) -> Result<Vec<Renumbered>, StoreError> {
    let path = TreePath::parse("etc/passwd").unwrap_or_default();
    let (Some(Entry::File(old)), Some(Entry::File(new))) =
        (capture.replaced_at(&path), capture.get(&path))
    else {
        return Ok(Vec::new());
    };
    let (old, new) = (users(store, old)?, users(store, new)?);
    let change = |(name, (uid, gid, home)): (&String, &(u32, u32, TreePath))| {
        let mut gone = old.iter().filter(|(name, _)| !new.contains_key(*name)).map(|(_, it)| it);
        let &(old_uid, old_gid, _) = old.get(name).or(gone.find(|(.., it)| it == home))?;
        let (uid, gid, home) = (*uid, *gid, home.clone());
        let has_changed = (old_uid, old_gid) != (uid, gid) && !home.is_root();
        has_changed.then_some(Renumbered { home, uid: (old_uid, uid), gid: (old_gid, gid) })
    };
    Ok(new.iter().filter_map(change).collect())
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
