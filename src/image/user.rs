//! Looking up an image's user in its `/etc/passwd` and `/etc/group`, as container engines do.

use super::ImageError;
use crate::model::{Entry, Tree, TreePath};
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
            let entry = find_entry(store, root, file, name)?;
            let id = name.parse().ok().or_else(|| entry.get(2)?.parse().ok());
            let unknown = || ImageError::UnknownUser { name: name.to_owned(), file };
            Ok::<(u32, _), ImageError>((id.ok_or_else(unknown)?, entry))
        };
        let (uid, entry) = find("/etc/passwd", user)?;
        let gid = match group {
            Some(group) => find("/etc/group", group)?.0,
            None => entry.get(3).and_then(|it| it.parse().ok()).unwrap_or(0),
        };
        let usual_home = if uid == 0 { "/root" } else { "/" };
        let home = entry.get(5).filter(|it| !it.is_empty()).map_or(usual_home, String::as_str);
        Ok(Self { uid, gid, home: home.to_owned() })
    }
}

/// The fields of the first line with this name or number. Empty if there is none.
fn find_entry(
    store: &Store,
    root: &Tree,
    file: &str,
    name: &str,
) -> Result<Vec<String>, ImageError> {
    let path = TreePath::parse(file).ok().and_then(|it| root.resolve(&it));
    let Some(Entry::File(blob)) = path.and_then(|it| root.get(&it)) else { return Ok(Vec::new()) };
    let column = if name.parse::<u32>().is_ok() { 2 } else { 0 };
    let bytes = store.blobs.read(blob)?;
    let text = String::from_utf8_lossy(&bytes);
    let line = text.lines().map(str::trim).find(|it| it.split(':').nth(column) == Some(name));
    Ok(line.into_iter().flat_map(|it| it.split(':')).map(str::to_owned).collect())
}
