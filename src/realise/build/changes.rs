//! Replaying what the sandbox has recorded of a build's files.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{
    Attributes, BuildAttributes, Entry, ExactPath, FileAttributes, SET_ID_BITS, Search, Sought,
    Tree, TreePath,
};
use crate::sandbox::{Change, ChangedFile};

/// A build's changes, by the paths that their files have in the end.
pub struct History<'a> {
    /// The sandbox's files before the build, as far as the changes name them.
    start: &'a Tree,
    changes: BTreeMap<TreePath, Vec<&'a Change>>,
    /// The first path of each file or folder that was renamed, or copied with its owner.
    pub origins: BTreeMap<TreePath, TreePath>,
    /// See [`Change::MadeIn`].
    pub made_in: BTreeMap<TreePath, TreePath>,
    /// The names that the build has linked, each with its file's index in `linked_changes`.
    links: BTreeMap<TreePath, usize>,
    /// A change through one name holds for the others, even once that name is gone.
    linked_changes: Vec<Vec<&'a Change>>,
    /// See [`BuildAttributes`] for these two.
    searches: BTreeSet<Search>,
    missed: Option<Sought>,
}

impl<'a> History<'a> {
    pub fn replay(recorded: &'a [ChangedFile], start: &'a Tree) -> Self {
        let (changes, origins, made_in, links, linked_changes, searches, missed) =
            Default::default();
        let mut history =
            Self { start, changes, origins, made_in, links, linked_changes, searches, missed };
        for ChangedFile { path: ExactPath(path), change } in recorded {
            match change {
                Change::MovedFrom(ExactPath(from)) => history.rename(from, path),
                Change::CopiedFrom(ExactPath(from)) => history.copy(from, path),
                Change::LinkedFrom(ExactPath(from)) => history.link(from, path),
                Change::MadeIn(ExactPath(folder)) => {
                    history.made_in.entry(path.clone()).or_insert(folder.clone());
                }
                Change::Removed => history.remove(path),
                Change::Searched(sought) => history.search(path, *sought),
                change => history.change(path, change),
            }
        }
        for (path, &file) in &history.links {
            history.changes.entry(path.clone()).or_default().extend(&history.linked_changes[file]);
        }
        history
    }

    fn change(&mut self, path: &TreePath, change: &'a Change) {
        self.changes.entry(path.clone()).or_default().push(change);
        if let Some(&file) = self.links.get(path) {
            self.linked_changes[file].push(change);
        }
    }

    fn link(&mut self, from: &TreePath, to: &TreePath) {
        self.copy(from, to);
        let file = *self.links.entry(from.clone()).or_insert_with(|| {
            self.linked_changes.push(Vec::new());
            self.linked_changes.len() - 1
        });
        self.links.insert(to.clone(), file);
    }

    /// Only an image knows the attributes of the mounted trees, and so whether a search has missed any.
    fn search(&mut self, folder: &TreePath, sought: Sought) {
        let search = |path: &TreePath| Search { path: path.clone(), sought };
        let inside = below(&self.origins, folder).map(|(_, origin)| origin.clone());
        for origin in Vec::from_iter([self.origin_of(folder)].into_iter().chain(inside)) {
            let is_known = origin.ancestors().any(|it| self.searches.contains(&search(&it)));
            if !is_known && (origin.is_root() || self.start.get(&origin).is_some()) {
                self.searches.insert(search(&origin));
            }
        }
        for (_, changes) in below(&self.changes, folder) {
            let mut file = FileAttributes::default();
            changes.iter().for_each(|change| apply_change(&mut file, change));
            self.missed = self.missed.or(file.hides(sought).then_some(sought));
        }
    }

    pub fn with_searches(&self, attributes: BuildAttributes) -> BuildAttributes {
        attributes.with_searches(&self.searches, self.missed)
    }

    fn remove(&mut self, path: &TreePath) {
        take_below(&mut self.origins, path);
        take_below(&mut self.made_in, path);
        take_below(&mut self.changes, path);
        take_below(&mut self.links, path);
        if self.start.get(&self.origin_of(path)).is_some() {
            self.changes.insert(path.clone(), vec![&Change::Removed]);
        }
    }

    /// Whether the entry that `path` had at the start is gone.
    fn is_removed(&self, path: &TreePath) -> bool {
        self.changes.get(path).is_some_and(|it| matches!(it[..], [Change::Removed, ..]))
    }

    /// Whether `path` was made where an entry was removed, or inside a folder that was.
    fn is_remade(&self, path: &TreePath) -> bool {
        let decides = |it: &TreePath| self.is_removed(it) || self.origins.contains_key(it);
        path.and_ancestors().find(decides).is_some_and(|it| self.is_removed(&it))
    }

    fn rename(&mut self, from: &TreePath, to: &TreePath) {
        static UNPRIVILEGED: [Change; 2] =
            [Change::Cleared(SET_ID_BITS), Change::Capability(Vec::new())];
        let (mut origin, replaced) = (self.origin_of(from), self.origin_of(to));
        let (is_new, is_removed) = (self.start.get(&origin).is_none(), self.is_removed(to));
        // As with `sed -i`: the new file takes the old one's owner, and not its privileges.
        if is_new && matches!(self.start.get(&replaced), Some(Entry::File(_))) {
            self.changes.entry(to.clone()).or_default().extend(&UNPRIVILEGED);
            origin = replaced;
        }
        // What arrives from a mounted tree brings its own attributes.
        for (path, mut changes) in take_below(&mut self.changes, to) {
            let stays_roots = is_new && is_removed && path == *to;
            changes.retain(|it| stays_roots || !matches!(it, Change::Removed));
            self.changes.extend((!changes.is_empty()).then_some((path, changes)));
        }
        for (path, changes) in take_moved(&mut self.changes, from, to) {
            self.changes.entry(path).or_default().extend(changes);
        }
        take_below(&mut self.links, to);
        let links = take_moved(&mut self.links, from, to);
        self.links.extend(links);
        let made_in = take_moved(&mut self.made_in, from, to);
        if from.parent() != to.parent() {
            self.made_in.insert(to.clone(), from.parent());
        }
        self.made_in.extend(made_in);
        let inner = take_moved(&mut self.origins, from, to);
        self.origins.extend(inner.into_iter().chain([(to.clone(), origin)]));
    }

    fn copy(&mut self, from: &TreePath, to: &TreePath) {
        let (origin, replaced) = (self.origin_of(from), self.origin_of(to));
        let changes = self.changes.get(from).cloned().unwrap_or_default();
        let is_from_mounted_tree = self.start.get(&origin).is_some();
        if is_from_mounted_tree && origin != replaced && !to.is_root() {
            // A folder's origin holds for all inside it, so what was there before needs its own.
            for (old, _) in self.start.below(&replaced).filter(|(it, _)| it.parent() == replaced) {
                if let Ok(path) = to.join(old.name()) {
                    self.origins.entry(path).or_insert(old.clone());
                }
            }
            self.origins.insert(to.clone(), origin);
        }
        if is_from_mounted_tree {
            self.changes.remove(to);
        }
        let is_in_same_folder = self.origin_of(&from.parent()) == self.origin_of(&to.parent());
        let moved = (!is_in_same_folder).then(|| from.parent());
        if let Some(folder) = self.made_in.get(from).cloned().or(moved) {
            self.made_in.insert(to.clone(), folder);
        }
        if !changes.is_empty() {
            self.changes.entry(to.clone()).or_default().extend(changes);
        }
    }

    pub fn origin_of(&self, path: &TreePath) -> TreePath {
        self.moved_from(path).unwrap_or(path.clone())
    }

    /// Where a moved or copied entry was before the build, and what it was then.
    pub fn original_of(&self, path: &TreePath) -> Option<(TreePath, &'a Entry)> {
        let origin = self.moved_from(path).filter(|_| !self.is_remade(path))?;
        self.start.get(&origin).map(|entry| (origin, entry))
    }

    fn moved_from(&self, path: &TreePath) -> Option<TreePath> {
        let through = |moved: TreePath| {
            self.origins.get(&moved)?.join(path.strip_prefix(&moved)?.as_bytes()).ok()
        };
        path.and_ancestors().find_map(through)
    }

    /// `place` gives a path of the sandbox its path in the output.
    pub fn apply(
        &self,
        mut table: Attributes,
        place: impl Fn(&TreePath) -> Option<TreePath>,
    ) -> Attributes {
        let mut names = BTreeMap::<u32, Vec<TreePath>>::new();
        for (path, link) in table.iter().filter_map(|(path, it)| Some((path, it.link?))) {
            names.entry(link).or_default().push(path.clone());
        }
        for (path, changes) in self.changes.iter().filter_map(|(at, it)| Some((place(at)?, it))) {
            let link = table.get(&path).and_then(|it| it.link);
            for name in link.map_or_else(|| vec![path], |it| names[&it].clone()) {
                let file = table.entry(name);
                changes.iter().for_each(|change| apply_change(file, change));
            }
        }
        for path in self.inside_remade_folders().iter().filter_map(place) {
            table.entry(path).is_remade = true;
        }
        table
    }

    /// The paths that the entries of removed folders had, and that nothing has been moved or copied to.
    fn inside_remade_folders(&self) -> Vec<TreePath> {
        let mut paths = Vec::new();
        for folder in self.changes.keys().filter(|it| self.is_removed(it)) {
            let origin = self.origin_of(folder);
            let inside = self.start.below(&origin).filter_map(|(it, _)| it.strip_prefix(&origin));
            paths.extend(inside.filter_map(|rest| folder.join(rest.as_bytes()).ok()));
        }
        paths.retain(|it| self.is_remade(it));
        paths
    }
}

/// `top` and all below it.
fn below<'a, V>(
    map: &'a BTreeMap<TreePath, V>,
    top: &'a TreePath,
) -> impl Iterator<Item = (&'a TreePath, &'a V)> {
    map.range(top..).take_while(|(path, _)| path.starts_with(top))
}

/// Removes those, and returns them.
fn take_below<V>(map: &mut BTreeMap<TreePath, V>, top: &TreePath) -> Vec<(TreePath, V)> {
    let inside = Vec::from_iter(below(map, top).map(|(path, _)| path.clone()));
    inside.iter().filter_map(|it| map.remove_entry(it)).collect()
}

/// The same, with the paths that they get below `to`.
fn take_moved<V>(
    map: &mut BTreeMap<TreePath, V>,
    from: &TreePath,
    to: &TreePath,
) -> Vec<(TreePath, V)> {
    let moved = |(old, value): (TreePath, V)| {
        Some((to.join(old.strip_prefix(from)?.as_bytes()).ok()?, value))
    };
    take_below(map, from).into_iter().filter_map(moved).collect()
}

fn apply_change(file: &mut FileAttributes, change: &Change) {
    match change {
        // As in Linux, a change of owner drops the capabilities.
        Change::Owner { uid, gid } => {
            (file.uid, file.gid) = (uid.or(file.uid), gid.or(file.gid));
            file.capability.clear();
        }
        Change::Capability(value) => {
            (file.capability, file.drops_capability) = (value.clone(), value.is_empty());
        }
        Change::Cleared(bits) => file.cleared |= bits,
        Change::Removed => file.is_remade = true,
        Change::MovedFrom(_)
        | Change::CopiedFrom(_)
        | Change::LinkedFrom(_)
        | Change::MadeIn(_)
        | Change::Searched(_) => {}
    }
}
