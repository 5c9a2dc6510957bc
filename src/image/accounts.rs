//! What `usermod` would do to the owners of files, if a build could see them.

use super::passwd::{self, Account};
use crate::model::{Tree, TreePath};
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
    let old = passwd::read(store, capture.replaced_at(&path))?;
    let new = passwd::read(store, capture.get(&path))?;
    let gone = Vec::from_iter(old.iter().filter(|old| new.iter().all(|it| it.name != old.name)));
    let change = |user: &Account| {
        let renamed = gone.iter().copied().find(|it| it.home == user.home);
        let before = old.iter().find(|it| it.name == user.name).or(renamed)?;
        let home = TreePath::parse(user.home.as_ref()?).ok().filter(|it| !it.is_root())?;
        let (uid, gid) = ((before.id, user.id), (before.gid?, user.gid?));
        (uid.0 != uid.1 || gid.0 != gid.1).then_some(Renumbered { home, uid, gid })
    };
    Ok(new.iter().filter_map(change).collect())
}
