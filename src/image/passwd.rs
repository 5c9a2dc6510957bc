//! Reading a tree's `/etc/passwd` and `/etc/group`.

use crate::model::Entry;
use crate::store::{Store, StoreError};

/// A line of either file. A group has no `gid` and no `home`.
pub struct Account {
    pub name: String,
    pub id: u32,
    pub gid: Option<u32>,
    pub home: Option<String>,
}

/// The lines that have a name and a number. Empty if `file` is none.
pub fn read(store: &Store, file: Option<&Entry>) -> Result<Vec<Account>, StoreError> {
    let Some(Entry::File(blob)) = file else { return Ok(Vec::new()) };
    let account = |line: &str| {
        let field = |number| line.trim().split(':').nth(number).filter(|it| !it.is_empty());
        Some(Account {
            name: field(0)?.to_owned(),
            id: field(2)?.parse().ok()?,
            gid: field(3).and_then(|it| it.parse().ok()),
            home: field(5).map(str::to_owned),
        })
    };
    Ok(String::from_utf8_lossy(&store.blobs.read(blob)?).lines().filter_map(account).collect())
}
