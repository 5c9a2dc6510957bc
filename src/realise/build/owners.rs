//! Stating the owners that an image could not work out by itself.
//!
//! An image assumes that an entry has its original's owner, or if it is new, what its folder hands down
//! at the end of the build. That is wrong if the entry was made elsewhere, or before the folder changed.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::changes::History;
use crate::model::{Attributes, Entry, FileAttributes, Ownership, SETGID, TreePath};

pub struct Owners<'a> {
    history: &'a History<'a>,
    /// What each folder of the sandbox hands down.
    handed_down: HashMap<TreePath, Ownership<TreePath>>,
    /// The owners that depend on the mounted trees.
    pub derived: BTreeMap<TreePath, Ownership<TreePath>>,
    /// The entries whose row is needed even if it says root, since an image may assume otherwise.
    pub overriding: BTreeSet<TreePath>,
}

impl<'a> Owners<'a> {
    pub fn new(history: &'a History<'a>) -> Self {
        let (handed_down, derived, overriding) = Default::default();
        Self { history, handed_down, derived, overriding }
    }

    /// `path` is the entry's path in the output. `origin` is `None` for a new entry.
    pub fn add(
        &mut self,
        table: &mut Attributes,
        [path, in_sandbox]: [&TreePath; 2],
        entry: &Entry,
        origin: Option<&TreePath>,
    ) {
        let first = match origin {
            Some(origin) => Ownership::of(origin),
            None => self.handed_down_by(in_sandbox.parent()),
        };
        let may_inherit = origin.is_none() && first != Ownership::default();
        if may_inherit {
            self.overriding.insert(path.clone());
        }
        // For `/out`, an image works out inherited groups only if the record names a mounted tree.
        // So the group of a folder that the step itself has made setgid is always stated.
        let must_be_stated = may_inherit && first.is_known();
        let row = table.get(path).cloned().unwrap_or_default();
        let Some(real) = self.owner_to_state(in_sandbox, entry, first, &row, must_be_stated) else {
            return;
        };

        self.overriding.insert(path.clone());
        let row = table.entry(path.clone());
        if may_inherit && entry.is_folder() {
            row.cleared |= SETGID;
        }
        if real.is_known() {
            real.resolve(row, |_| FileAttributes::default());
        } else {
            self.derived.insert(path.clone(), real);
        }
    }

    /// The entry's real owner, or `None` if an image gets it by applying `row` to `assumed`.
    fn owner_to_state(
        &self,
        in_sandbox: &TreePath,
        entry: &Entry,
        mut assumed: Ownership<TreePath>,
        row: &FileAttributes,
        must_be_stated: bool,
    ) -> Option<Ownership<TreePath>> {
        let file = self.history.named_file(in_sandbox);
        let mut real = file.map_or(&assumed, |it| &it.ownership).clone();
        assumed.chown(row.uid, row.gid);
        if row.cleared & SETGID != 0 {
            assumed.set_setgid(false);
        }
        // The row has a bit that is on the disk, and a file's bit comes only from its original.
        if row.is_setgid() || !entry.is_folder() {
            assumed.set_setgid(false);
            real.set_setgid(false);
        }
        // What is taken out of scratch space does not keep a mounted folder's group. If it did, the image
        // of `cp -a /opt/x /out` would need the whole toolchain, only to learn that `/opt` is not setgid.
        if real != assumed && file.is_some_and(|it| it.is_made_outside) {
            real.forget_mounted_folders();
        }
        // A stated owner takes away a file's privileges, as any `chown` does.
        (real != assumed || must_be_stated || file.is_some_and(|it| it.has_others_owner))
            .then_some(real)
    }

    fn handed_down_by(&mut self, folder: TreePath) -> Ownership<TreePath> {
        let compute = |folder: &TreePath| self.history.ownership(folder).handed_down();
        self.handed_down.entry(folder).or_insert_with_key(compute).clone()
    }
}
