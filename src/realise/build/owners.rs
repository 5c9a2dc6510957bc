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
    /// The entries for which even root's ownership has to be stated.
    pub contested: BTreeSet<TreePath>,
}

impl<'a> Owners<'a> {
    pub fn new(history: &'a History<'a>) -> Self {
        let (handed_down, derived, contested) = Default::default();
        Self { history, handed_down, derived, contested }
    }

    /// Takes an entry's path in the output and its path in the sandbox.
    pub fn add(&mut self, table: &mut Attributes, [path, place]: [&TreePath; 2], entry: &Entry) {
        let origin = self.history.origin_of(place);
        let mut assumed = match &origin {
            Some(origin) => Ownership::of(origin),
            None => self.handed_down_by(place.parent()),
        };
        let mut real = self.history.named_ownership(place).unwrap_or(&assumed).clone();
        let may_inherit = origin.is_none() && assumed != Ownership::default();
        // An output that depends on no mounted tree is never searched for new entries.
        let is_inherited_here = may_inherit && assumed.sources().next().is_none();

        let stated = table.get(path).cloned().unwrap_or_default();
        assumed.chown(stated.uid, stated.gid);
        if stated.cleared & SETGID != 0 {
            assumed.set_setgid(false);
        }
        // The table has a bit that is on the disk, and a file's bit comes only from its original.
        if stated.is_setgid() || !entry.is_folder() {
            assumed.set_setgid(false);
            real.set_setgid(false);
        }
        let is_stated = real != assumed || is_inherited_here;
        if is_stated || may_inherit {
            self.contested.insert(path.clone());
        }
        if is_stated {
            let file = table.entry(path.clone());
            if may_inherit && entry.is_folder() {
                file.cleared |= SETGID;
            }
            if real.sources().next().is_none() {
                real.resolve(file, |_| FileAttributes::default());
            } else {
                self.derived.insert(path.clone(), real);
            }
        }
    }

    fn handed_down_by(&mut self, folder: TreePath) -> Ownership<TreePath> {
        let compute = |folder: &TreePath| self.history.ownership(folder).handed_down();
        self.handed_down.entry(folder).or_insert_with_key(compute).clone()
    }
}
