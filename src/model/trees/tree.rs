//! A tree: a sorted list of folders, files and links, without times or owners.

use super::entry::{Blob, Entries, Entry, Mode};
use super::manifest::{self, DamagedManifest};
use crate::model::{Diagnostic, InvalidPath, TreeHash, TreePath};

/// Every entry's parent is a folder of the same tree; the root has no entry.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tree {
    pub(super) entries: Entries,
    /// Present in a capture: what was there before at the paths of `entries`, and at those that the
    /// step deleted. So a path that is here and not in `entries` is a deletion.
    pub(super) replaced: Option<Entries>,
}

#[derive(Debug, thiserror::Error)]
pub enum TreeError {
    #[error("`{path}` lies below `{parent}`, which is not a folder")]
    BelowNonFolder { path: TreePath, parent: TreePath },
    #[error("the root of a tree must be a folder")]
    RootNotFolder,
    #[error("the link `{0}` has an empty or impossible target")]
    BadLink(TreePath),
    #[error(transparent)]
    Path(#[from] InvalidPath),
}

impl Diagnostic for TreeError {}

impl Tree {
    pub fn hash(&self) -> TreeHash {
        TreeHash::of(&self.encode())
    }

    /// The tree's manifest.
    pub fn encode(&self) -> Vec<u8> {
        manifest::encode(&self.entries, self.replaced.as_ref())
    }

    /// Accepts only a tree that is safe to check out: sorted, and with a folder above each entry.
    pub fn decode(bytes: &[u8]) -> Result<Self, DamagedManifest> {
        let (entries, replaced) = manifest::decode(bytes).ok_or(DamagedManifest)?;
        Ok(Self { entries, replaced })
    }

    pub fn get(&self, path: &TreePath) -> Option<&Entry> {
        self.entries.get(path)
    }

    /// The file at `path`, where there is one.
    pub fn file(&self, path: &str) -> Option<Blob> {
        match self.get(&TreePath::parse(path).ok()?) {
            Some(Entry::File(blob)) => Some(*blob),
            _ => None,
        }
    }

    /// `None` unless a file is at `path`.
    pub fn file_size(&self, path: &TreePath) -> Option<u64> {
        match self.get(path)? {
            Entry::File(blob) => Some(blob.size),
            _ => None,
        }
    }

    /// `None` unless a folder is at `path`.
    pub fn folder_mode(&self, path: &TreePath) -> Option<Mode> {
        match self.get(path)? {
            Entry::Folder(mode) => Some(*mode),
            _ => None,
        }
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&TreePath, &Entry)> {
        self.entries.iter()
    }

    pub fn files(&self) -> impl Iterator<Item = (&TreePath, &Blob)> {
        self.iter().filter_map(|(path, entry)| match entry {
            Entry::File(blob) => Some((path, blob)),
            _ => None,
        })
    }

    /// The sum of its files' sizes.
    pub fn size(&self) -> u64 {
        self.files().map(|(_, blob)| blob.size).fold(0, u64::saturating_add)
    }

    /// Everything inside `folder`, at any depth.
    pub fn below(&self, folder: &TreePath) -> impl Iterator<Item = (&TreePath, &Entry)> {
        self.entries
            .range(folder..)
            .skip_while(move |(path, _)| *path == folder)
            .take_while(move |(path, _)| path.starts_with(folder))
    }

    /// Adds an entry and the folders above it. A file or link replaces a whole folder.
    pub fn insert(&mut self, path: TreePath, entry: Entry) -> Result<(), TreeError> {
        if path.is_root() {
            return if entry.is_folder() { Ok(()) } else { Err(TreeError::RootNotFolder) };
        }
        if matches!(&entry, Entry::Symlink(target) if target.is_empty() || target.contains(&0)) {
            return Err(TreeError::BadLink(path));
        }
        let mut missing = Vec::new();
        for parent in path.ancestors() {
            match self.entries.get(&parent) {
                None => missing.push((parent, Entry::Folder(Mode::FOLDER))),
                Some(Entry::Folder(_)) => break,
                Some(_) => return Err(TreeError::BelowNonFolder { path, parent }),
            }
        }
        self.entries.extend(missing);
        self.put(path, entry);
        Ok(())
    }

    pub fn add_file(&mut self, path: &str, blob: Blob) -> Result<(), TreeError> {
        self.insert(TreePath::parse(path)?, Entry::File(blob))
    }

    /// Adds all that `other` holds, in `folder`.
    pub fn graft(&mut self, folder: &TreePath, other: &Tree) -> Result<(), TreeError> {
        self.insert(folder.clone(), Entry::Folder(Mode::FOLDER))?;
        other
            .iter()
            .try_for_each(|(path, entry)| self.insert(folder.join(path.as_bytes())?, entry.clone()))
    }

    /// Like `insert`, for a path whose parent is known to be a folder.
    pub(super) fn put(&mut self, path: TreePath, entry: Entry) {
        if !entry.is_folder() && self.get(&path).is_some_and(Entry::is_folder) {
            self.clear(&path);
        }
        self.entries.insert(path, entry);
    }

    /// Removes an entry with all that is in it.
    pub fn remove(&mut self, path: &TreePath) {
        if self.entries.remove(path).is_some_and(|entry| entry.is_folder()) {
            self.clear(path);
        }
    }

    /// Removes what is in a folder.
    pub fn clear(&mut self, folder: &TreePath) {
        let inside: Vec<_> = self.below(folder).map(|(path, _)| path.clone()).collect();
        for path in &inside {
            self.entries.remove(path);
        }
    }

    /// Follows the links along `path` as a process whose root is this tree would. The result need
    /// not exist. `None` for a loop of links.
    pub fn resolve(&self, path: &TreePath) -> Option<TreePath> {
        self.resolve_with_links(path).map(|(resolved, _)| resolved)
    }

    /// Also gives the links that were followed.
    pub fn resolve_with_links(&self, path: &TreePath) -> Option<(TreePath, Vec<TreePath>)> {
        TreePath::follow(path.as_bytes(), |path| match self.get(path)? {
            Entry::Symlink(target) => Some(target.clone()),
            _ => None,
        })
    }

    /// The entries and deletions that `keep` accepts, with the folders that hold them.
    pub fn filter(&self, keep: impl Fn(&TreePath, &Entry) -> bool) -> Tree {
        let kept = |entries: &Entries| -> Entries {
            entries
                .iter()
                .filter(|(path, entry)| keep(path, self.get(path).unwrap_or(entry)))
                .map(|(path, entry)| (path.clone(), entry.clone()))
                .collect()
        };
        let before = self.replaced.as_ref();
        self.with_parents(kept(&self.entries), before.map(kept), before.unwrap_or(&Entries::new()))
    }

    /// The capture of what changed from `before` to `self`, at the paths that `is_captured` picks.
    pub fn changes_since(&self, before: &Tree, is_captured: impl Fn(&TreePath) -> bool) -> Tree {
        let differing = |of: &Tree, from: &Tree| -> Entries {
            of.iter()
                .filter(|(path, entry)| is_captured(path) && from.get(path) != Some(entry))
                .map(|(path, entry)| (path.clone(), entry.clone()))
                .collect()
        };
        self.with_parents(differing(self, before), Some(differing(before, self)), &before.entries)
    }

    /// Completes a part of this tree with the folders that hold it. `before` has their old state.
    fn with_parents(
        &self,
        mut entries: Entries,
        mut replaced: Option<Entries>,
        before: &Entries,
    ) -> Tree {
        let mut parents = Entries::new();
        for path in entries.keys().chain(replaced.iter().flat_map(Entries::keys)) {
            for parent in path.ancestors() {
                match self.get(&parent) {
                    Some(_) if parents.contains_key(&parent) => break,
                    Some(folder @ Entry::Folder(_)) => parents.insert(parent, folder.clone()),
                    _ => None,
                };
            }
        }
        if let Some(replaced) = &mut replaced {
            replaced.extend(
                parents.keys().filter_map(|path| Some((path.clone(), before.get(path)?.clone()))),
            );
        }
        entries.append(&mut parents);
        Tree { entries, replaced }
    }

    pub fn is_capture(&self) -> bool {
        self.replaced.is_some()
    }

    /// What a capture found at `path` before it ran.
    pub fn replaced_at(&self, path: &TreePath) -> Option<&Entry> {
        self.replaced.as_ref()?.get(path)
    }

    /// Makes this a capture that deletes `path`, which it must not hold.
    pub fn add_deletion(&mut self, path: TreePath) {
        self.replaced.get_or_insert_default().entry(path).or_insert(Entry::Folder(Mode::FOLDER));
    }

    pub fn deletions(&self) -> impl Iterator<Item = &TreePath> {
        self.replaced.iter().flat_map(Entries::keys).filter(|path| self.get(path).is_none())
    }
}

#[cfg(test)]
impl Tree {
    /// Builds a tree from `folder/`, `link -> target` and `file` or `file=content`.
    pub fn sketch(lines: &[&str]) -> Self {
        let mut tree = Self::default();
        for line in lines {
            let (path, entry) = if let Some((path, target)) = line.split_once(" -> ") {
                (path, Entry::Symlink(target.as_bytes().into()))
            } else if line.ends_with('/') {
                (*line, Entry::Folder(Mode::FOLDER))
            } else {
                let (path, content) = line.split_once('=').unwrap_or((line, ""));
                let (hash, size) =
                    (crate::model::BlobHash::of(content.as_bytes()), content.len() as u64);
                (path, Entry::File(Blob { hash, size, mode: Mode::FILE }))
            };
            tree.insert(TreePath::parse(path).unwrap(), entry).unwrap();
        }
        tree
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::manifest::HEADER;
    use super::*;

    #[test]
    fn nothing_can_be_put_below_a_link() {
        let mut tree = Tree::sketch(&["etc -> /etc"]);
        let error = tree.insert(TreePath::parse("etc/a/b").unwrap(), Entry::Folder(Mode::FOLDER));
        assert!(matches!(error, Err(TreeError::BelowNonFolder { .. })));
        assert_eq!(tree, Tree::sketch(&["etc -> /etc"]));
    }

    #[test]
    fn a_file_replaces_a_whole_folder() {
        assert_eq!(Tree::sketch(&["a/b/c", "a.x", "a"]), Tree::sketch(&["a", "a.x"]));
    }

    #[test]
    fn links_resolve_inside_the_tree() {
        let tree = Tree::sketch(&["opt/rocm -> /opt/v7", "opt/v7/lib -> ../../../usr", "o -> o"]);
        let resolve = |text| tree.resolve(&TreePath::parse(text).unwrap()).map(|p| p.to_string());
        assert_eq!(resolve("opt/rocm/lib/x").as_deref(), Some("usr/x"));
        assert_eq!(resolve("o/x"), None);
    }

    #[test]
    fn setuid_is_dropped_and_sticky_is_kept() {
        assert_eq!(Mode::new(0o104755).bits(), 0o755);
        assert_eq!(Mode::new(0o43777).bits(), 0o1777);
    }

    #[test]
    fn the_manifest_format_is_as_documented() {
        let before = Tree::sketch(&["gone -> x"]);
        let tree = Tree::sketch(&["bin/a="]).changes_since(&before, |_| true);
        // The hash is BLAKE3's published vector for empty input.
        let expected = "rdrv tree 1\0bin\0d 755\0bin/a\0\
            f 644 0 af1349b9f5f9a1a6a0404dea36dcc9499bcb25c9adc112b7cc9a93cae41f3262\0\
            /replaced\0gone\0l x\0";
        assert_eq!(String::from_utf8(tree.encode()).unwrap(), expected);
        assert_eq!(Tree::decode(expected.as_bytes()).unwrap(), tree);
    }

    #[test]
    fn manifests_that_could_write_outside_their_tree_are_refused() {
        for body in [
            "../x\0d 755\0",
            "/etc\0d 755\0",
            "a\0l /etc\0a/b\0d 755\0",
            "a\0l /etc\0a\0d 755\0",
            "a/b\0d 755\0",
            "\0l /etc\0",
        ] {
            assert!(Tree::decode(&[HEADER, body.as_bytes()].concat()).is_err(), "{body:?}");
        }
    }

    proptest! {
        #![proptest_config(crate::model::seeded())]

        #[test]
        fn what_decodes_survives_a_round_trip(body in "([ab/.]{0,3}\0(d 755|l a|f 644 1|)\0){0,4}") {
            if let Ok(tree) = Tree::decode(&[HEADER, body.as_bytes()].concat()) {
                prop_assert_eq!(tree.encode(), [HEADER, body.as_bytes()].concat());
            }
        }
    }
}
