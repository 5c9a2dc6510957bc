//! Whether a change affects the group that a folder hands down.
//!
//! Each one that does costs a listing of the folder, and scripts repeat `install -d` for every file.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use crate::model::SETGID;
use crate::sandbox::spec::Change;

/// What the build has last given to each folder.
#[derive(Default)]
pub struct FolderGroups(HashMap<PathBuf, Given>);

#[derive(Clone, Copy, Default, PartialEq)]
struct Given {
    gid: Option<u32>,
    is_setgid: Option<bool>,
}

impl FolderGroups {
    /// Notes a change to `folder`. Returns whether new entries may get another group from now on.
    pub fn add(&mut self, folder: &Path, change: &Change) -> bool {
        let old = self.0.remove(folder).unwrap_or_default();
        let new = match change {
            Change::Owner { gid, .. } => Given { gid: gid.or(old.gid), ..old },
            Change::Cleared(bits) if bits & SETGID != 0 => Given { is_setgid: Some(false), ..old },
            Change::Setgid => Given { is_setgid: Some(true), ..old },
            Change::OwnerFrom(_) => return true,
            Change::Removed => return false,
            _ => old,
        };
        self.0.insert(folder.to_owned(), new);
        new != old && [old, new].iter().any(|it| it.is_setgid != Some(false))
    }

    /// For when a path may lead to another folder than before.
    pub fn forget(&mut self) {
        self.0 = HashMap::new();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_change_to_what_is_handed_down_counts() {
        let chgrp = |gid| Change::Owner { uid: None, gid: Some(gid) };
        let mut groups = FolderGroups::default();
        for (change, counts) in [
            (chgrp(8), true),
            (chgrp(8), false),
            (Change::Cleared(SETGID), true),
            (Change::Cleared(SETGID), false),
            (chgrp(9), false),
            (Change::Setgid, true),
            (Change::Removed, false),
            (Change::Setgid, true),
        ] {
            assert_eq!(groups.add("/a".as_ref(), &change), counts, "{change:?}");
        }
    }
}
