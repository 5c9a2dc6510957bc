//! What a step's record says about attributes.
//!
//! A build's key does not cover the attributes of what it mounts. So the record says only which of
//! those files the build has copied, searched or taken an owner from, and an image looks their attributes up later.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use crate::model::{
    Attributes, BlobHash, ExactPath, FileAttributes, Missed, ModeEdit, Ownership, SET_ID_BITS,
    Search, Sought, Tree, TreePath,
};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct BuildAttributes {
    /// What the step itself has set or removed.
    pub files: Attributes,
    /// The original of each copy, or `None` for what is no copy. An entry also holds for everything
    /// inside it that has no entry of its own.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    copies: BTreeMap<ExactPath, Option<Place>>,
    /// The owners that come from a mounted entry other than the original or the folder.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    owners: BTreeMap<ExactPath, Ownership<Place>>,
    /// Entries of `files` that would name a private base's files, and can only undo what those have.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    resets: Vec<(Place, FileAttributes)>,
    /// Where `find` has looked in the mounted trees.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    searches: BTreeSet<(Sought, Place)>,
    /// What `find` has missed of the attributes that the step itself had set.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    missed: Option<Sought>,
}

/// A path of the sandbox. It is hashed, since a public step's record must not name private files.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
struct Place {
    mount_point: ExactPath,
    path: BlobHash,
}

impl Place {
    fn of(path: &TreePath) -> Self {
        Self { mount_point: ExactPath(mount_point_of(path)), path: BlobHash::of(path.as_bytes()) }
    }
}

/// Where a sandbox has the tree that holds `path`: `src`, `in/NAME`, or the root for the base.
pub fn mount_point_of(path: &TreePath) -> TreePath {
    let depth = match path.names().next() {
        Some(b"src") => 1,
        Some(b"in") => 2,
        _ => 0,
    };
    path.and_ancestors().find(|it| it.names().count() == depth).unwrap_or_default()
}

impl From<Attributes> for BuildAttributes {
    fn from(files: Attributes) -> Self {
        Self { files, ..Self::default() }
    }
}

impl BuildAttributes {
    /// `originals` has an entry for every copy in `output`, with its original's path in the sandbox.
    pub fn new(files: Attributes, originals: &BTreeMap<TreePath, TreePath>, output: &Tree) -> Self {
        let (all, mut copies) = (Self::from(files), BTreeMap::<_, Option<&TreePath>>::new());
        if originals.is_empty() {
            return all;
        }
        for path in all.paths(output) {
            let implied =
                nearest(&copies, &path).and_then(|(top, rest)| top.join(rest.as_bytes()).ok());
            if implied.as_ref() != originals.get(&path) {
                copies.insert(ExactPath(path.clone()), originals.get(&path));
            }
        }
        Self {
            copies: copies.into_iter().map(|(path, it)| (path, it.map(Place::of))).collect(),
            ..all
        }
    }

    pub fn with_owners(self, owners: BTreeMap<TreePath, Ownership<TreePath>>) -> Self {
        let owners = owners.into_iter().map(|(path, it)| (ExactPath(path), it.map(Place::of)));
        Self { owners: owners.collect(), ..self }
    }

    /// For a capture: hashes the paths of the base's files that it names and does not put in its layer.
    pub fn hiding_base(mut self, output: &Tree) -> Self {
        let Self { files, copies, owners, resets, .. } = &mut self;
        files.retain(|path, it| {
            let is_own = it.is_remade
                || output.get(path).is_some()
                || nearest(copies, path).is_some()
                || owners.contains_key(&ExactPath(path.clone()));
            let is_named =
                is_own || !FileAttributes { chmod: ModeEdit::default(), ..it.clone() }.is_plain();
            if !is_named {
                resets.push((Place::of(path), FileAttributes { size: None, ..it.clone() }));
            }
            is_named
        });
        resets.sort_by(|one, other| one.0.cmp(&other.0));
        self
    }

    pub fn with_searches(self, searches: &BTreeSet<Search>, missed: Option<Sought>) -> Self {
        let searches = searches.iter().map(|it| (it.sought, Place::of(&it.path))).collect();
        Self { searches, missed, ..self }
    }

    pub fn hash(&self) -> BlobHash {
        BlobHash::of(&serde_json::to_vec(self).expect("paths are written as text"))
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
            && !self.reads_output()
            && self.resets.is_empty()
            && self.searches.is_empty()
            && self.missed.is_none()
    }

    /// Whether `resolve` needs the step's tree.
    pub fn reads_output(&self) -> bool {
        !self.copies.is_empty() || !self.owners.is_empty()
    }

    /// The mount points of the trees whose attributes `resolve` needs.
    pub fn mount_points(&self) -> BTreeSet<TreePath> {
        let searched = self.searches.iter().map(|(_, place)| place);
        let owners = self.owners.values().flat_map(Ownership::sources);
        let reset = self.resets.iter().map(|(place, _)| place);
        let places = self.copies.values().flatten().chain(owners).chain(reset).chain(searched);
        places.map(|it| it.mount_point.0.clone()).collect()
    }

    /// The attributes of `output`, given those of the `mounted` trees by their paths in the sandbox.
    pub fn resolve(&self, output: &Tree, mounted: &Attributes) -> Result<Attributes, Missed> {
        if let Some(sought) = self.missed {
            return Err(Missed::Own(sought));
        }
        let places = places_with_attributes(mounted);
        for (sought, place) in &self.searches {
            let search = places.get(place).map(|it| Search { sought: *sought, path: it.clone() });
            if let Some(missed) = search.and_then(|it| it.first_missed(mounted)) {
                return Err(missed);
            }
        }
        let mut table = self.files.clone();
        for (place, reset) in &self.resets {
            if let Some((path, old)) = places.get(place).and_then(|it| Some((it, mounted.get(it)?)))
            {
                table.set(path.clone(), FileAttributes { size: old.size, ..reset.clone() });
            }
        }
        if !self.reads_output() {
            return Ok(table);
        }
        let look_up = |place: &Place| {
            places.get(place).and_then(|it| mounted.get(it)).cloned().unwrap_or_default()
        };
        for (ExactPath(path), ownership) in &self.owners {
            ownership.resolve(table.entry(path.clone()), look_up);
        }
        let original_of = |path: &TreePath| {
            let (top, rest) = nearest(&self.copies, path)?;
            Some(places.get(top).and_then(|it| mounted.get(&it.join(rest.as_bytes()).ok()?)))
        };
        for path in self.paths(output) {
            let own = table.get(&path).cloned().unwrap_or_default();
            let own = FileAttributes { size: output.file_size(&path).or(own.size), ..own };
            let resolved = match original_of(&path) {
                Some(original) => of_copy(&own, original, output, &path),
                // For a capture, the layer does this.
                None if output.is_capture() => continue,
                None => {
                    let is_folder = output.get(&path).is_some_and(|it| it.is_folder());
                    own.made_in(table.get(&path.parent()), is_folder)
                }
            };
            let is_needed = output.is_capture() || !resolved.is_plain();
            table.set(path, if is_needed { resolved } else { FileAttributes::default() });
        }
        Ok(table)
    }

    /// A capture's table also names the files of its base that it has only given other attributes.
    fn paths(&self, output: &Tree) -> BTreeSet<TreePath> {
        let named = self.files.iter().map(|(path, _)| path);
        output.iter().map(|(path, _)| path).chain(named).cloned().collect()
    }
}

/// The paths of `table` and the folders around them. No other place has any attributes in it.
fn places_with_attributes(table: &Attributes) -> HashMap<Place, TreePath> {
    let around = table.iter().flat_map(|(path, _)| path.and_ancestors().chain([TreePath::root()]));
    BTreeSet::from_iter(around).into_iter().map(|it| (Place::of(&it), it)).collect()
}

/// The entry of `copies` that holds for `path`, and the rest of the path below that entry.
fn nearest<'a, T>(
    copies: &'a BTreeMap<ExactPath, Option<T>>,
    path: &TreePath,
) -> Option<(&'a T, TreePath)> {
    let mut outward = path.and_ancestors().chain([TreePath::root()]);
    let (top, original) = outward.find_map(|it| copies.get_key_value(&ExactPath(it)))?;
    original.as_ref().zip(path.strip_prefix(&top.0))
}

/// `own` is what the step has done to the copy.
fn of_copy(
    own: &FileAttributes,
    original: Option<&FileAttributes>,
    output: &Tree,
    path: &TreePath,
) -> FileAttributes {
    let original = original.cloned().unwrap_or_default();
    let chmod = original.mode_edit().then(own.chmod);
    let is_in_tree = match output.folder_mode(path) {
        Some(mode) => chmod.applied_to(mode.bits()) == mode.bits(),
        None => original.mode_edit().is_empty(),
    };
    let chmod = if is_in_tree { ModeEdit::default() } else { chmod };
    let copy = own.applied_to(original, own.size.is_none());
    let copy = FileAttributes { link: own.link, size: own.size, mode: own.mode, chmod, ..copy };
    if !output.is_capture() {
        return copy;
    }
    // It keeps nothing of a file that it replaces.
    let (uid, gid) = (copy.uid.or(Some(0)), copy.gid.or(Some(0)));
    FileAttributes { uid, gid, cleared: SET_ID_BITS, drops_capability: true, ..copy }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn path(text: &str) -> TreePath {
        TreePath::parse(text).unwrap()
    }

    #[test]
    fn a_copied_folder_takes_one_entry_and_one_for_each_exception() {
        let output = Tree::sketch(&["app/a", "app/deep/b", "app/new/c", "other"]);
        let copied = ["app", "app/a", "app/deep", "app/deep/b"];
        let originals = copied.map(|it| (path(it), path(&format!("in/x/{it}")))).into();
        let recorded = BuildAttributes::new(Attributes::default(), &originals, &output);
        let app = Some(Place::of(&path("in/x/app")));
        let expected = [(ExactPath(path("app")), app), (ExactPath(path("app/new")), None)];
        assert_eq!(recorded.copies, expected.into());
        assert_eq!(recorded.mount_points(), [path("in/x")].into());
    }
}
