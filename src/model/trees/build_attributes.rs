//! What a step's record says about attributes.
//!
//! A build's key does not cover the attributes of what it mounts. So the record says only which of
//! those files the build has copied or searched, and an image looks their attributes up later.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::model::{Attributes, ExactPath, FileAttributes, SET_ID_BITS, Search, Tree, TreePath};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct BuildAttributes {
    /// What the step itself has set or removed.
    pub files: Attributes,
    /// The sandbox's path of the original of each copy, or `None` for what is no copy. An entry also
    /// holds for everything inside it that has no entry of its own.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    copies: BTreeMap<ExactPath, Option<ExactPath>>,
    /// Where `find` has looked in the mounted trees.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub searches: BTreeSet<Search>,
    /// A file on which `find` has missed an owner that the step itself had set.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub missed: Option<Search>,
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
    /// `originals` has an entry for every copy in `output`.
    pub fn new(files: Attributes, originals: &BTreeMap<TreePath, TreePath>, output: &Tree) -> Self {
        let mut all = Self::from(files);
        if !originals.is_empty() {
            for path in all.paths(output) {
                let original = originals.get(&path).cloned();
                if all.original_of(&path) != original {
                    all.copies.insert(ExactPath(path), original.map(ExactPath));
                }
            }
        }
        all
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
            && !self.has_copies()
            && self.searches.is_empty()
            && self.missed.is_none()
    }

    pub fn has_copies(&self) -> bool {
        !self.copies.is_empty()
    }

    /// The mount points of the trees whose attributes `resolve` needs.
    pub fn mount_points(&self) -> BTreeSet<TreePath> {
        let searched = self.searches.iter().map(|it| &it.path);
        self.copies.values().flatten().chain(searched).map(|it| mount_point_of(&it.0)).collect()
    }

    /// The attributes of `output`, given those of the `mounted` trees by their paths in the sandbox.
    /// `output` is only read if there are copies. Fails with a file that a search has missed.
    pub fn resolve(&self, output: &Tree, mounted: &Attributes) -> Result<Attributes, Search> {
        let missed = || self.searches.iter().find_map(|it| it.first_missed(mounted));
        if let Some(missed) = self.missed.clone().or_else(missed) {
            return Err(missed);
        }
        let mut table = self.files.clone();
        if !self.has_copies() {
            return Ok(table);
        }
        for path in self.paths(output) {
            let own = table.get(&path).cloned().unwrap_or_default();
            let own = FileAttributes { size: output.file_size(&path).or(own.size), ..own };
            let resolved = match self.original_of(&path) {
                Some(original) => of_copy(&own, mounted.get(&original), output.is_capture()),
                // For a capture, the layer does this.
                None if !output.is_capture() && own.group_from.is_none() => {
                    let is_folder = output.get(&path).is_some_and(|it| it.is_folder());
                    own.made_in(table.get(&path.parent()), is_folder)
                }
                None => continue,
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

    fn original_of(&self, path: &TreePath) -> Option<TreePath> {
        let mut outward = path.and_ancestors().chain([TreePath::root()]);
        let (top, original) = outward.find_map(|it| self.copies.get_key_value(&ExactPath(it)))?;
        original.as_ref()?.0.join(path.strip_prefix(&top.0)?.as_bytes()).ok()
    }
}

/// `own` is what the step has done to the copy.
fn of_copy(
    own: &FileAttributes,
    original: Option<&FileAttributes>,
    is_in_capture: bool,
) -> FileAttributes {
    let copy = own.applied_to(original.cloned().unwrap_or_default(), own.size.is_none());
    let copy = FileAttributes { link: own.link, size: own.size, mode: own.mode, ..copy };
    if !is_in_capture {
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
        assert_eq!(
            serde_json::to_value(&recorded.copies).unwrap(),
            serde_json::json!({"app": "in/x/app", "app/new": null})
        );
        assert_eq!(recorded.mount_points(), [path("in/x")].into());
    }
}
