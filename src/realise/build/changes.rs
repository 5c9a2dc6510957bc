//! Replaying what the sandbox has recorded of a build's files, on a model of its file system.
//!
//! As in Linux, attributes belong to files, and a file can have several names.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{
    Attributes, BlobHash, BuildAttributes, Entry, ExactPath, FileAttributes, Ownership,
    SET_ID_BITS, SETGID, Search, Sought, Tree, TreePath, mount_point_of,
};
use crate::sandbox::{Change, ChangedFile};

pub struct History<'a> {
    /// The sandbox's files before the build, as far as the changes name them.
    start: &'a Tree,
    is_capture: bool,
    /// The paths that the changes have named. Any other is as the nearest of these around it implies.
    names: BTreeMap<TreePath, Name>,
    files: Vec<File>,
    /// See [`BuildAttributes`] for these two.
    searches: BTreeSet<Search>,
    missed: Option<Sought>,
}

#[derive(Clone, Default)]
struct Name {
    /// An index into `files`. `None` if the entry has been removed. A new one may be there by now.
    file: Option<usize>,
    /// The folder of `start` whose entries this one holds. A copy takes a folder's attributes but not these.
    contents: Option<TreePath>,
    /// Whether it has been moved, alone or with a folder.
    is_moved: bool,
}

/// A file, a folder or a symlink.
#[derive(Clone, Default)]
pub struct File {
    /// The entry of `start` whose attributes it began with. A new one has none.
    origin: Option<TreePath>,
    /// What the build has done to those.
    changed: FileAttributes,
    /// Its owner by now. A new one begins with what its folder handed down at the time.
    pub ownership: Ownership<TreePath>,
    /// Whether that is from `chown --reference`, which `changed` cannot express.
    pub has_others_owner: bool,
    /// Whether it is new, and was made in a tree that is no part of the output.
    pub is_made_outside: bool,
    /// See [`Change::Permissions`].
    permissions: u32,
    /// The content that got the capabilities in `changed`.
    capable_content: Option<BlobHash>,
}

impl<'a> History<'a> {
    pub fn replay(recorded: &[ChangedFile], start: &'a Tree, is_capture: bool) -> Self {
        let (names, files, searches, missed) = Default::default();
        let mut history = Self { start, is_capture, names, files, searches, missed };
        for ChangedFile { path: ExactPath(path), change } in recorded {
            history.add(path, change);
        }
        history
    }

    /// Where the entry at `path` has its attributes from, and what was there before the build.
    pub fn original_of(&self, path: &TreePath) -> Option<(TreePath, &'a Entry)> {
        let origin = self.origin_of(path)?;
        self.start.get(&origin).map(|old| (origin, old))
    }

    pub fn origin_of(&self, path: &TreePath) -> Option<TreePath> {
        match self.names.get(path) {
            Some(name) => self.files[name.file?].origin.clone(),
            None => self.implied(path),
        }
    }

    pub fn ownership(&self, path: &TreePath) -> Ownership<TreePath> {
        let unnamed = || self.first_ownership(path, self.origin_of(path).as_ref());
        self.named_file(path).map_or_else(unnamed, |it| it.ownership.clone())
    }

    /// `None` if no change has named the entry.
    pub fn named_file(&self, path: &TreePath) -> Option<&File> {
        Some(&self.files[self.names.get(path)?.file?])
    }

    /// The permission bits of a folder that a `chmod` has set or cleared.
    pub fn permissions_given_to(&self, path: &TreePath) -> u32 {
        self.named_file(path).map_or(0, |it| it.permissions)
    }

    /// Adds what the build has done to `table`, which describes `tree`. `place` gives a path of the
    /// sandbox its path there.
    pub fn apply(
        &self,
        table: &mut Attributes,
        tree: &Tree,
        place: impl Fn(&TreePath) -> Option<TreePath>,
    ) {
        for (path, file) in self.names.iter().filter_map(|(path, it)| Some((path, it.file?))) {
            let File { changed, capable_content, .. } = &self.files[file];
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
                let File { changed, ownership, .. } = self.file(path);
                (changed.uid, changed.gid) = (uid.or(changed.uid), gid.or(changed.gid));
                changed.capability.clear();
                ownership.chown(*uid, *gid);
            }
            Change::OwnerFrom(ExactPath(other)) => {
                let other = self.file(other).clone();
                let File { changed, ownership, has_others_owner, .. } = self.file(path);
                *has_others_owner = true;
                (changed.uid, changed.gid) = (other.changed.uid, other.changed.gid);
                changed.capability.clear();
                ownership.take_ids_of(&other.ownership);
            }
            Change::Granted { capability, content } => {
                let file = self.file(path);
                (file.changed.capability, file.capable_content) = (capability.clone(), *content);
            }
            Change::Revoked => {
                let file = &mut self.file(path).changed;
                (file.capability, file.drops_capability) = (Vec::new(), true);
            }
            Change::Cleared(bits) => {
                let file = self.file(path);
                file.changed.cleared |= bits;
                if bits & SETGID != 0 {
                    file.ownership.set_setgid(false);
                }
            }
            Change::Permissions(bits) => self.file(path).permissions |= bits,
            Change::Setgid => self.file(path).ownership.set_setgid(true),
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
            Change::Exists => _ = self.file(path),
            Change::Searched(sought) => self.search(path, *sought),
            Change::Removed => self.remove(path),
        }
    }

    /// `sed -i` and `useradd` give the new file the old one's owner, but in a sandbox they see root's.
    fn succeed(&mut self, new: &TreePath, old: &TreePath) {
        let (old, new) = (self.file(old).clone(), self.file(new));
        if new.origin.is_none() && !new.has_others_owner {
            let FileAttributes { uid, gid, capability, .. } = std::mem::take(&mut new.changed);
            (new.origin, new.ownership) = (old.origin, old.ownership);
            new.is_made_outside = old.is_made_outside;
            new.ownership.chown(uid, gid);
            new.changed = FileAttributes {
                uid: uid.or(old.changed.uid),
                gid: gid.or(old.changed.gid),
                capability,
                cleared: SET_ID_BITS,
                drops_capability: true,
                ..FileAttributes::default()
            };
        }
    }

    fn copy(&mut self, from: &TreePath, to: &TreePath) {
        let copy = self.file(from).clone();
        self.name(to).file = Some(self.add_file(copy));
    }

    /// Only an image knows the attributes of the mounted trees, and so whether a search has missed any.
    fn search(&mut self, folder: &TreePath, sought: Sought) {
        self.name(folder);
        let search = |path: &TreePath| Search { path: path.clone(), sought };
        self.searches.extend(folder.is_root().then(|| search(folder)));
        for (_, name) in below(&self.names, folder) {
            let Some(file) = name.file.map(|it| &self.files[it]) else { continue };
            self.missed = self.missed.or(file.changed.hides(sought).then_some(sought));
            for origin in
                name.contents.iter().chain(&file.origin).chain(file.ownership.user_source())
            {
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
            self.names.insert(path.clone(), Name::default());
        }
    }

    /// The names of `from` and of all inside it, as they would be at `to`.
    fn moved(&mut self, from: &TreePath, to: &TreePath) -> Vec<(TreePath, Name)> {
        self.name(from);
        let moved = |(old, name): (&TreePath, &Name)| {
            let new = to.join(old.strip_prefix(from)?.as_bytes()).ok()?;
            Some((new, Name { is_moved: true, ..name.clone() }))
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

    /// That of an entry that no change has named. Its folder cannot have changed since it was made,
    /// or [`Change::Exists`] would have named it.
    fn first_ownership(&self, path: &TreePath, origin: Option<&TreePath>) -> Ownership<TreePath> {
        match origin {
            Some(origin) => Ownership::of(origin),
            None if path.is_root() => Ownership::default(),
            None => self.ownership(&path.parent()).handed_down(),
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

    /// Adds the name and its file, if no change has named the entry yet.
    fn name(&mut self, path: &TreePath) -> &mut Name {
        self.index_of(path);
        self.names.entry(path.clone()).or_default()
    }

    fn file(&mut self, path: &TreePath) -> &mut File {
        let index = self.index_of(path);
        &mut self.files[index]
    }

    fn index_of(&mut self, path: &TreePath) -> usize {
        if let Some(index) = self.names.get(path).and_then(|it| it.file) {
            return index;
        }
        let origin = self.origin_of(path);
        let ownership = self.first_ownership(path, origin.as_ref());
        let is_in_output = match self.is_capture {
            true => mount_point_of(path).is_root(),
            false => path.names().next() == Some(b"out"),
        };
        let is_made_outside = origin.is_none() && !is_in_output;
        let file = File { origin: origin.clone(), ownership, is_made_outside, ..File::default() };
        let index = self.add_file(file);
        let is_moved = self.nearest_folder(path).is_some_and(|(_, it)| it.is_moved);
        self.names.insert(path.clone(), Name { file: Some(index), contents: origin, is_moved });
        index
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
