//! Replaying what the sandbox has recorded of a build's files, on a model of its file system.
//!
//! As in Linux, attributes belong to files, and a file can have several names.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::model::{
    Attributes, BlobHash, BuildAttributes, Entry, ExactPath, FileAttributes, SET_ID_BITS, Search,
    Sought, Tree, TreePath,
};
use crate::sandbox::{Change, ChangedFile};

pub struct History<'a> {
    /// The sandbox's files before the build, as far as the changes name them.
    start: &'a Tree,
    /// The paths that the changes have named. Any other is as the nearest of these around it implies.
    names: BTreeMap<TreePath, Name>,
    files: Vec<File>,
    /// A path that each of `files` has in the end, if any.
    last_paths: HashMap<usize, TreePath>,
    /// See [`BuildAttributes`] for these two.
    searches: BTreeSet<Search>,
    missed: Option<Sought>,
}

#[derive(Clone)]
struct Name {
    /// An index into `files`.
    file: usize,
    /// The folder of `start` whose entries this one holds. A copy takes a folder's attributes but not these.
    contents: Option<TreePath>,
    /// Whether it has been moved, alone or with a folder.
    is_moved: bool,
    /// The folder of [`Change::MadeIn`], as an index into `files`.
    made_in: Option<usize>,
}

/// A file, a folder or a symlink.
#[derive(Clone, Default)]
struct File {
    /// The entry of `start` whose attributes it began with. A new one has none.
    origin: Option<TreePath>,
    /// What the build has done to those.
    changed: FileAttributes,
    /// The content that got the capabilities in `changed`.
    capable_content: Option<BlobHash>,
}

impl File {
    /// Another file with this one's owner, and without its privileges.
    fn only_owner(&self) -> Self {
        let owner = self.changed.clone().only_owner();
        let changed = FileAttributes { cleared: SET_ID_BITS, drops_capability: true, ..owner };
        Self { origin: self.origin.clone(), changed, capable_content: None }
    }
}

impl<'a> History<'a> {
    pub fn replay(recorded: &[ChangedFile], start: &'a Tree) -> Self {
        let (names, files, last_paths, searches, missed) = Default::default();
        let mut history = Self { start, names, files, last_paths, searches, missed };
        for ChangedFile { path: ExactPath(path), change } in recorded {
            history.add(path, change);
        }
        history.last_paths.extend(history.names.iter().map(|(path, it)| (it.file, path.clone())));
        history
    }

    /// Where the entry at `path` has its attributes from, and what was there before the build.
    pub fn original_of(&self, path: &TreePath) -> Option<(TreePath, &'a Entry)> {
        let origin = self.origin_of(path)?;
        self.start.get(&origin).map(|old| (origin, old))
    }

    /// Where the folder of [`Change::MadeIn`] is now. One that is gone is named by its origin, or else by the root.
    pub fn made_in(&self, path: &TreePath) -> Option<TreePath> {
        let folder = self.names.get(path)?.made_in?;
        let now = self.last_paths.get(&folder).or(self.files[folder].origin.as_ref());
        Some(now.cloned().unwrap_or_default())
    }

    /// Adds what the build has done to `table`, which describes `tree`. `place` gives a path of the
    /// sandbox its path there.
    pub fn apply(
        &self,
        table: &mut Attributes,
        tree: &Tree,
        place: impl Fn(&TreePath) -> Option<TreePath>,
    ) {
        for (path, name) in &self.names {
            let File { changed, capable_content, .. } = &self.files[name.file];
            let Some(path) = place(path).filter(|_| !changed.is_default()) else { continue };
            // As in Linux, a write removes capabilities.
            let is_written = matches!((tree.get(&path), capable_content),
                (Some(Entry::File(now)), Some(then)) if now.hash != *then);
            let file = table.entry(path);
            *file = FileAttributes { set_id: file.set_id, link: file.link, ..changed.clone() };
            if is_written {
                (file.capability, file.drops_capability) = (Vec::new(), true);
            }
        }
    }

    pub fn with_searches(&self, attributes: BuildAttributes) -> BuildAttributes {
        attributes.with_searches(&self.searches, self.missed)
    }

    fn add(&mut self, path: &TreePath, change: &Change) {
        match change {
            // As in Linux, a change of owner drops the capabilities.
            Change::Owner { uid, gid } => {
                let file = &mut self.file(path).changed;
                (file.uid, file.gid) = (uid.or(file.uid), gid.or(file.gid));
                file.capability.clear();
            }
            Change::OwnerFrom(ExactPath(other)) => *self.file(path) = self.file(other).only_owner(),
            Change::Granted { capability, content } => {
                let file = self.file(path);
                (file.changed.capability, file.capable_content) = (capability.clone(), *content);
            }
            Change::Revoked => {
                let file = &mut self.file(path).changed;
                (file.capability, file.drops_capability) = (Vec::new(), true);
            }
            Change::Cleared(bits) => self.file(path).changed.cleared |= bits,
            Change::Succeeds(ExactPath(old)) => self.succeed(path, old),
            Change::MovedFrom(ExactPath(from)) => {
                // An overlay refuses to rename a folder of its lower layer.
                let is_folder = self.start.get(from).is_some_and(Entry::is_folder);
                let name = self.name(from);
                let is_refused = is_folder && name.contents.is_some() && !name.is_moved;
                let names = self.moved(from, path);
                if !is_refused {
                    self.remove(from);
                }
                self.replace(path, names);
            }
            Change::MovedAcross(ExactPath(from)) | Change::LinkedFrom(ExactPath(from)) => {
                let names = self.moved(from, path);
                self.replace(path, names);
            }
            Change::ExchangedWith(ExactPath(other)) => {
                let (here, there) = (self.moved(other, path), self.moved(path, other));
                self.replace(path, here);
                self.replace(other, there);
            }
            Change::CopiedFrom(ExactPath(from)) => self.copy(from, path),
            Change::MadeIn(ExactPath(folder)) => {
                let folder = self.name(folder).file;
                self.name(path).made_in.get_or_insert(folder);
            }
            Change::Searched(sought) => self.search(path, *sought),
            Change::Removed => self.remove(path),
        }
    }

    /// `sed -i` and `useradd` give the new file the old one's owner, but in a sandbox they see root's.
    fn succeed(&mut self, new: &TreePath, old: &TreePath) {
        let (old, new) = (self.file(old).only_owner(), self.file(new));
        if new.origin.is_none() {
            let own = std::mem::take(&mut new.changed);
            let (uid, gid) = (own.uid.or(old.changed.uid), own.gid.or(old.changed.gid));
            new.changed = FileAttributes { uid, gid, capability: own.capability, ..old.changed };
            new.origin = old.origin;
        }
    }

    fn copy(&mut self, from: &TreePath, to: &TreePath) {
        let folders = [from, to].map(TreePath::parent);
        let [one, other] = folders.each_ref().map(|it| self.origin_of(it).unwrap_or(it.clone()));
        let left_folder = (one != other).then(|| self.name(&folders[0]).file);
        let made_in = self.name(from).made_in.or(left_folder);
        let copy = self.file(from).clone();
        let file = self.add_file(copy);
        let name = self.name(to);
        (name.file, name.made_in) = (file, made_in);
    }

    /// Only an image knows the attributes of the mounted trees, and so whether a search has missed any.
    fn search(&mut self, folder: &TreePath, sought: Sought) {
        self.name(folder);
        let search = |path: &TreePath| Search { path: path.clone(), sought };
        self.searches.extend(folder.is_root().then(|| search(folder)));
        for (_, name) in below(&self.names, folder) {
            let file = &self.files[name.file];
            self.missed = self.missed.or(file.changed.hides(sought).then_some(sought));
            for origin in name.contents.iter().chain(&file.origin) {
                if !origin.ancestors().any(|it| self.searches.contains(&search(&it))) {
                    self.searches.insert(search(origin));
                }
            }
        }
    }

    fn remove(&mut self, path: &TreePath) {
        self.replace(path, Vec::new());
        // Otherwise what is made there later would pass for the old entry.
        if self.implied(path).is_some() {
            let file = self.add_file(File::default());
            let name = Name { file, contents: None, is_moved: false, made_in: None };
            self.names.insert(path.clone(), name);
        }
    }

    /// The names of `from` and of all inside it, as they would be at `to`.
    fn moved(&mut self, from: &TreePath, to: &TreePath) -> Vec<(TreePath, Name)> {
        let left_folder = (from.parent() != to.parent()).then(|| self.name(&from.parent()).file);
        self.name(from);
        let moved = |(old, name): (&TreePath, &Name)| {
            let made_in = name.made_in.or(left_folder.filter(|_| old == from));
            let new = to.join(old.strip_prefix(from)?.as_bytes()).ok()?;
            Some((new, Name { is_moved: true, made_in, ..name.clone() }))
        };
        below(&self.names, from).filter_map(moved).collect()
    }

    /// Puts `names` in the place of `path` and of all inside it.
    fn replace(&mut self, path: &TreePath, names: Vec<(TreePath, Name)>) {
        for old in Vec::from_iter(below(&self.names, path).map(|(path, _)| path.clone())) {
            self.names.remove(&old);
        }
        self.names.extend(names);
    }

    fn origin_of(&self, path: &TreePath) -> Option<TreePath> {
        match self.names.get(path) {
            Some(name) => self.files[name.file].origin.clone(),
            None => self.implied(path),
        }
    }

    /// The entry of `start` that is at `path`, unless a change has named that path.
    fn implied(&self, path: &TreePath) -> Option<TreePath> {
        let old = match self.nearest_folder(path) {
            Some((folder, Name { contents, .. })) => {
                contents.as_ref()?.join(path.strip_prefix(folder)?.as_bytes()).ok()?
            }
            None => path.clone(),
        };
        self.start.get(&old).map(|_| old)
    }

    fn nearest_folder(&self, path: &TreePath) -> Option<(&TreePath, &Name)> {
        path.ancestors().find_map(|it| self.names.get_key_value(&it))
    }

    /// Adds the name, if no change has named `path` yet.
    fn name(&mut self, path: &TreePath) -> &mut Name {
        let name = self.names.remove(path).unwrap_or_else(|| {
            let contents = self.implied(path);
            let is_moved = self.nearest_folder(path).is_some_and(|(_, it)| it.is_moved);
            let file = self.add_file(File { origin: contents.clone(), ..File::default() });
            Name { file, contents, is_moved, made_in: None }
        });
        self.names.entry(path.clone()).or_insert(name)
    }

    fn file(&mut self, path: &TreePath) -> &mut File {
        let index = self.name(path).file;
        &mut self.files[index]
    }

    fn add_file(&mut self, file: File) -> usize {
        self.files.push(file);
        self.files.len() - 1
    }
}

/// `top` and all below it.
fn below<'a, V>(
    map: &'a BTreeMap<TreePath, V>,
    top: &'a TreePath,
) -> impl Iterator<Item = (&'a TreePath, &'a V)> {
    map.range(top..).take_while(|(path, _)| path.starts_with(top))
}
