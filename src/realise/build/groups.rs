//! Which setgid folder, if any, gives its group to each new entry of a build's output.
//!
//! A build knows the setgid folders that it has set up itself. It cannot see those of the trees that it
//! mounts, so for them it notes where each entry was made, and the layer decides.

use std::collections::BTreeSet;
use std::iter::successors;

use crate::model::{Attributes, ExactPath, FileAttributes, Tree, TreePath};

pub struct Groups<'a> {
    /// Whether an entry comes from a mounted tree, and so has attributes that the build cannot see.
    pub is_old: &'a dyn Fn(&TreePath) -> bool,
    /// See [`Change::MadeIn`](crate::sandbox::Change::MadeIn).
    pub made_in: &'a dyn Fn(&TreePath) -> Option<TreePath>,
}

impl Groups<'_> {
    /// Sets `gid` or `group_from` for the new entries of `tree`. Returns those that may be in a setgid
    /// folder, where even a `chgrp root` matters.
    pub fn assign(&self, table: &mut Attributes, tree: &Tree) -> BTreeSet<TreePath> {
        // The heirs may still inherit from an old folder.
        let (mut exposed, mut heirs) = (BTreeSet::new(), BTreeSet::new());
        for (path, _) in tree.iter().filter(|(path, _)| !(self.is_old)(path)) {
            let (parent, birthplace) = (path.parent(), (self.made_in)(path));
            let is_own_setgid =
                |it: &TreePath| table.get(it).is_some_and(FileAttributes::is_setgid);
            let may_be_setgid = |it: &TreePath| (self.is_old)(it) || heirs.contains(it);
            // An entry that is noted with its own folder was there before that folder was changed.
            let folder =
                birthplace.as_ref().map_or(Some(&parent), |it| (*it != parent).then_some(it));
            let gid = folder.filter(|it| is_own_setgid(it)).and_then(|it| table.get(it)?.gid);
            let group_from = birthplace.map(|it| self.old_folder_around(it));
            let is_heir = group_from.as_ref().map_or(may_be_setgid(&parent), |it| !it.is_root());
            let is_exposed = is_heir || may_be_setgid(&parent) || is_own_setgid(&parent);
            let group_from = group_from.filter(|_| is_exposed).map(ExactPath);
            if gid.is_some() || group_from.is_some() {
                let file = table.entry(path.clone());
                (file.gid, file.group_from) = (file.gid.or(gid), group_from);
            }
            heirs.extend(is_heir.then(|| path.clone()));
            exposed.extend(is_exposed.then(|| path.clone()));
        }
        exposed
    }

    /// The first old folder on the way out from where `folder` was made. The root is never setgid.
    fn old_folder_around(&self, folder: TreePath) -> TreePath {
        let outward =
            successors(Some(folder), |it| Some((self.made_in)(it).unwrap_or(it.parent())));
        // Moves may lead in a circle.
        let mut seen = BTreeSet::new();
        outward.take_while(|it| seen.insert(it.clone())).find(self.is_old).unwrap_or_default()
    }
}
