//! Owners, setuid and setgid bits, capabilities and hard links: what a tree leaves out.
//!
//! They are kept beside a tree. Only an image's layers use them, so they are in no build's key and
//! never reach the host's disk.

use std::collections::BTreeMap;

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode};
use serde::{Deserialize, Serialize};

use crate::model::{ModeEdit, SET_ID_BITS, SETGID, Sought, Tree, TreePath};

/// The extended attribute that holds a program's capabilities.
pub const CAPABILITY_XATTR: &str = "security.capability";

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct FileAttributes {
    /// `None` leaves the owner as it is below, which for a new path is root.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uid: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gid: Option<u32>,
    /// Those of [`SET_ID_BITS`] that are set.
    #[serde(skip_serializing_if = "is_zero")]
    pub set_id: u32,
    /// The value of [`CAPABILITY_XATTR`].
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub capability: Vec<u8>,
    /// Those of [`SET_ID_BITS`] that a capture has removed from the file below. The others stay.
    #[serde(skip_serializing_if = "is_zero")]
    pub cleared: u32,
    /// Whether a capture has removed the capabilities of the file below.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub drops_capability: bool,
    /// Whether a capture has removed the entry below, and made this one in its place.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_remade: bool,
    /// Where a capture's base had this file or folder, or its original. It keeps the attributes that it had there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub moved_from: Option<ExactPath>,
    /// The mode of a tree's top folder, which the tree itself does not hold. Such an entry counts only
    /// where it makes a new folder, as with Docker's `COPY`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<u32>,
    /// The bits of a folder's mode that hold whatever the tree or a lower layer has.
    #[serde(skip_serializing_if = "ModeEdit::is_empty")]
    pub chmod: ModeEdit,
    /// The paths of one table that have the same number are hard links to one file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub link: Option<u32>,
    /// The size of the file that this describes. It tells that file from one that has replaced it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<u64>,
}

/// The attributes of those paths of one tree that have any. A capture's table may also name paths
/// of its base, whose content it has left as it was.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attributes(BTreeMap<ExactPath, FileAttributes>);

/// A path that survives JSON even if it is not UTF-8.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ExactPath(pub TreePath);

fn is_zero(bits: &u32) -> bool {
    *bits == 0
}

impl FileAttributes {
    /// What an archive's member states. Root is left out, since it is the default.
    pub fn stated(uid: u32, gid: u32, mode: u32, capability: &[u8]) -> Self {
        Self {
            uid: (uid != 0).then_some(uid),
            gid: (gid != 0).then_some(gid),
            set_id: mode & SET_ID_BITS,
            capability: capability.to_vec(),
            ..Self::default()
        }
    }

    /// What a file has once these are applied to the attributes `below`.
    pub fn on_top_of(&self, below: &Self) -> Self {
        let below = if self.is_remade { &Self::default() } else { below };
        let keeps_capability = self.capability.is_empty() && !self.drops_capability;
        Self::stated(
            self.uid.or(below.uid).unwrap_or(0),
            self.gid.or(below.gid).unwrap_or(0),
            self.set_id | below.set_id & !self.cleared,
            if keeps_capability { &below.capability } else { &self.capability },
        )
    }

    /// The same, where a change of owner removes a file's privileges as in Linux. A folder keeps its
    /// setgid bit.
    pub fn applied_to(&self, old: Self, is_folder: bool) -> Self {
        let keeps_privileges = is_folder || self.uid.or(self.gid).is_none();
        self.on_top_of(&if keeps_privileges { old } else { old.only_owner() })
    }

    /// As in Linux, a setgid folder gives its group to a new entry, and its bit to a new folder.
    /// What the step has done to the entry since then still holds.
    pub fn made_in(self, folder: Option<&Self>, is_folder: bool) -> Self {
        let Some(folder) = folder.filter(|it| it.is_setgid()) else { return self };
        let inherited_bit = if is_folder { SETGID & !self.cleared } else { 0 };
        Self { gid: self.gid.or(folder.gid), set_id: self.set_id | inherited_bit, ..self }
    }

    /// `mode` and `chmod` together.
    pub fn mode_edit(&self) -> ModeEdit {
        self.mode.map(ModeEdit::whole).unwrap_or_default().then(self.chmod)
    }

    pub fn only_owner(self) -> Self {
        Self { uid: self.uid, gid: self.gid, ..Self::default() }
    }

    /// Whether this file differs from what a build sees of it, in what is `sought`.
    pub fn hides(&self, sought: Sought) -> bool {
        match sought {
            Sought::SetId => self.set_id != 0,
            Sought::User => self.uid.is_some_and(|it| it != 0),
            Sought::Group => self.gid.is_some_and(|it| it != 0),
        }
    }

    pub fn is_setgid(&self) -> bool {
        self.set_id & SETGID != 0
    }

    /// Whether these are what a new file has anyway.
    pub fn is_plain(&self) -> bool {
        self.on_top_of(&Self::default()).is_default()
            && self.link.is_none()
            && self.moved_from.is_none()
            && self.chmod.is_empty()
    }

    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }
}

impl Attributes {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&TreePath, &FileAttributes)> {
        self.0.iter().map(|(path, attributes)| (&path.0, attributes))
    }

    pub fn get(&self, path: &TreePath) -> Option<&FileAttributes> {
        self.0.get(&ExactPath(path.clone()))
    }

    /// Lists `path`, if it is not listed yet.
    pub fn entry(&mut self, path: TreePath) -> &mut FileAttributes {
        self.0.entry(ExactPath(path)).or_default()
    }

    /// Replaces what is known of `path`. A path with default attributes is not listed.
    pub fn set(&mut self, path: TreePath, attributes: FileAttributes) {
        match attributes.is_default() {
            true => self.0.remove(&ExactPath(path)),
            false => self.0.insert(ExactPath(path), attributes),
        };
    }

    /// Forgets everything inside `folder`.
    pub fn clear(&mut self, folder: &TreePath) {
        let from_folder = self.0.range(ExactPath(folder.clone())..).map(|(path, _)| path);
        let inside = from_folder.take_while(|it| it.0.starts_with(folder));
        for path in Vec::from_iter(inside.filter(|it| it.0 != *folder).cloned()) {
            self.0.remove(&path);
        }
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&TreePath, &FileAttributes) -> bool) {
        self.0.retain(|path, attributes| keep(&path.0, attributes));
    }

    /// Drops what `tree` lacks, notes each file's size, and numbers the hard links in path order.
    /// So equal files give an equal table, however it was put together.
    pub fn fitted_to(mut self, tree: &Tree) -> Self {
        self.retain(|path, _| tree.get(path).is_some());
        let mut names: BTreeMap<u32, usize> = BTreeMap::new();
        self.0.values().filter_map(|it| it.link).for_each(|it| *names.entry(it).or_default() += 1);
        let mut numbers = BTreeMap::new();
        for (path, attributes) in &mut self.0 {
            let size = tree.file_size(&path.0);
            let next = numbers.len() as u32;
            let link = attributes.link.filter(|it| size.is_some() && names[it] > 1);
            attributes.link = link.map(|it| *numbers.entry(it).or_insert(next));
            attributes.size = size;
        }
        self
    }

    /// Adds the table of a tree that lies on top. `new_path` moves each path, or leaves it out.
    pub fn overlay(&mut self, top: &Self, new_path: impl Fn(&TreePath) -> Option<TreePath>) {
        let first_link = self.0.values().filter_map(|it| it.link).max().map_or(0, |it| it + 1);
        for (path, new) in top.iter().filter_map(|(path, it)| Some((new_path(path)?, it))) {
            let old = self.entry(path);
            if new.is_remade {
                *old = FileAttributes::default();
            }
            let FileAttributes { set_id, capability, .. } =
                new.applied_to(old.clone(), new.size.is_none());
            *old = FileAttributes {
                uid: new.uid.or(old.uid),
                gid: new.gid.or(old.gid),
                set_id,
                capability,
                cleared: new.cleared | old.cleared,
                drops_capability: new.drops_capability || old.drops_capability,
                is_remade: new.is_remade || old.is_remade,
                moved_from: new.moved_from.clone().or(old.moved_from.take()),
                mode: new.mode.or(old.mode),
                chmod: old.chmod.then(new.chmod),
                link: new.link.map(|it| it.saturating_add(first_link)),
                size: new.size,
            };
        }
    }

    pub fn to_json(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("paths are written as text")
    }
}

impl Serialize for ExactPath {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');
        serializer.collect_str(&percent_encode(self.0.as_bytes(), ESCAPED))
    }
}

impl<'de> Deserialize<'de> for ExactPath {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = Vec::from_iter(percent_decode_str(&String::deserialize(deserializer)?));
        TreePath::parse(bytes).map(Self).map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_path_survives_json() {
        let mut table = Attributes::default();
        table.entry(TreePath::parse(b"a%41/\xff\n").unwrap()).uid = Some(7);
        assert_eq!(serde_json::from_slice::<Attributes>(&table.to_json()).unwrap(), table);
    }

    #[test]
    fn links_are_numbered_by_path_and_need_two_names() {
        let mut table = Attributes::default();
        for (path, link) in [("a", 9), ("b", 4), ("c", 9), ("gone", 4)] {
            table.entry(TreePath::parse(path).unwrap()).link = Some(link);
        }
        let fitted = table.fitted_to(&Tree::sketch(&["a", "b", "c"]));
        assert_eq!(Vec::from_iter(fitted.iter().map(|(_, it)| it.link)), [Some(0), None, Some(0)]);
    }
}
