//! A tree: a sorted list of folders, files and links, without times or owners.

use std::collections::BTreeMap;
use std::fmt;

use super::{BlobHash, Diagnostic, InvalidPath, TreePath};

/// Permission bits and the sticky bit. Setuid and setgid are dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Mode(u16);

impl Mode {
    pub const FOLDER: Self = Self(0o755);
    pub const FILE: Self = Self(0o644);
    pub const PROGRAM: Self = Self(0o755);
    pub const READ_ONLY: Self = Self(0o444);

    pub fn new(bits: u32) -> Self {
        Self((bits & 0o1777) as u16)
    }

    /// Keeps only whether the owner may execute, so that a checkout's umask changes nothing.
    pub fn portable(bits: u32) -> Self {
        if bits & 0o100 == 0 { Self::FILE } else { Self::PROGRAM }
    }

    pub fn bits(self) -> u32 {
        self.0.into()
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:o}", self.0)
    }
}

/// A file's content and mode: the unit that the store keeps once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Blob {
    pub hash: BlobHash,
    pub size: u64,
    pub mode: Mode,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Entry {
    Folder(Mode),
    File(Blob),
    Symlink(Box<[u8]>),
}

impl Entry {
    pub fn is_folder(&self) -> bool {
        matches!(self, Self::Folder(_))
    }
}

pub(super) type Entries = BTreeMap<TreePath, Entry>;

/// Every entry's parent is a folder of the same tree; the root has no entry.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tree {
    pub(super) entries: Entries,
    /// Present in a capture: what stood before at the paths of `entries`, and at those that the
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

    /// Adds an entry and the folders above it. A file or link takes a folder's place whole.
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
                let (hash, size) = (BlobHash::of(content.as_bytes()), content.len() as u64);
                (path, Entry::File(Blob { hash, size, mode: Mode::FILE }))
            };
            tree.insert(TreePath::parse(path).unwrap(), entry).unwrap();
        }
        tree
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_can_be_put_below_a_link() {
        let mut tree = Tree::sketch(&["etc -> /etc"]);
        let error = tree.insert(TreePath::parse("etc/a/b").unwrap(), Entry::Folder(Mode::FOLDER));
        assert!(matches!(error, Err(TreeError::BelowNonFolder { .. })));
        assert_eq!(tree, Tree::sketch(&["etc -> /etc"]));
    }

    #[test]
    fn a_file_takes_a_folders_place_whole() {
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
    fn setuid_goes_and_sticky_stays() {
        assert_eq!(Mode::new(0o104755).bits(), 0o755);
        assert_eq!(Mode::new(0o43777).bits(), 0o1777);
    }
}
