//! Looking up an image's user in its `/etc/passwd` and `/etc/group`, as container engines do.

use super::{ImageError, passwd};
use crate::model::{Tree, TreePath};
use crate::store::Store;

pub struct User {
    pub uid: u32,
    pub gid: u32,
    pub home: String,
}

impl User {
    /// `text` is `USER` or `USER:GROUP`, each a name or a number. A number needs no entry.
    pub fn look_up(store: &Store, root: &Tree, text: &str) -> Result<Self, ImageError> {
        let (user, group) = text.split_once(':').map_or((text, None), |(a, b)| (a, Some(b)));
        let find = |file: &'static str, name: &str| {
            let path = TreePath::parse(file).ok().and_then(|it| root.resolve(&it));
            let accounts = passwd::read(store, path.and_then(|it| root.get(&it)))?;
            let number = name.parse().ok();
            let account =
                accounts.into_iter().find(|it| number.map_or(it.name == name, |id| it.id == id));
            let id = number.or(account.as_ref().map(|it| it.id));
            let unknown = || ImageError::UnknownUser { name: name.to_owned(), file };
            Ok::<_, ImageError>((id.ok_or_else(unknown)?, account))
        };
        let (uid, account) = find("/etc/passwd", user)?;
        let (own_gid, home) = account.map_or((None, None), |it| (it.gid, it.home));
        let gid = match group {
            Some(group) => find("/etc/group", group)?.0,
            None => own_gid.unwrap_or(0),
        };
        let usual_home = if uid == 0 { "/root" } else { "/" };
        Ok(Self { uid, gid, home: home.unwrap_or(usual_home.to_owned()) })
    }
}
