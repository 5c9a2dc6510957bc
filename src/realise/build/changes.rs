//! Replaying what the sandbox has recorded of a build's files.

use std::collections::BTreeMap;

use crate::model::{
    Attributes, Entry, ExactPath, FileAttributes, SET_ID_BITS, Sought, Tree, TreePath,
};
use crate::sandbox::{Change, ChangedFile};

/// A build's changes, by the paths that their files have in the end.
#[derive(Default)]
pub struct History<'a> {
    changes: BTreeMap<TreePath, Vec<&'a Change>>,
    /// The first path of each file or folder that was renamed, or copied with its owner.
    pub origins: BTreeMap<TreePath, TreePath>,
    /// See [`Change::MadeIn`].
    pub made_in: BTreeMap<TreePath, TreePath>,
    /// The first path of each folder that was searched for attributes.
    searched: Vec<(TreePath, Sought)>,
    /// Whether a search has missed an owner that the build itself had set.
    has_missed_owner: bool,
}

impl<'a> History<'a> {
    pub fn replay(changes: &'a [ChangedFile], base: &Tree) -> Self {
        let mut history = Self::default();
        for ChangedFile { path: ExactPath(path), change } in changes {
            match change {
                Change::MovedFrom(ExactPath(from)) => history.rename(from, path, base),
                Change::CopiedFrom(ExactPath(from)) => history.copy(from, path, base),
                Change::MadeIn(ExactPath(folder)) => {
                    history.made_in.entry(path.clone()).or_insert(folder.clone());
                }
                Change::Removed => history.remove(path),
                Change::Searched(sought) => history.search(path, *sought),
                change => history.changes.entry(path.clone()).or_default().push(change),
            }
        }
        history
    }

    fn search(&mut self, folder: &TreePath, sought: Sought) {
        self.searched.push((self.origin_of(folder), sought));
        for (_, changes) in self.changes.range(folder..).take_while(|it| it.0.starts_with(folder)) {
            let mut file = FileAttributes::default();
            changes.iter().for_each(|change| apply_change(&mut file, change));
            self.has_missed_owner |= file.hides(sought);
        }
    }

    /// Only an image knows the attributes of the base, and so whether a search has missed any.
    pub fn with_searches(
        &self,
        mut table: Attributes,
        (before, after): (&Tree, &Tree),
    ) -> Attributes {
        for (path, sought) in &self.searched {
            if before.get(path).is_some() || before.below(path).next().is_some() {
                let entry = table.entry(path.clone());
                entry.size = after.file_size(path);
                entry.sought.insert(*sought);
            }
        }
        if self.has_missed_owner {
            table.entry(TreePath::root()).is_searched_blindly = true;
        }
        table
    }

    fn remove(&mut self, folder: &TreePath) {
        take_below(&mut self.origins, folder);
        take_below(&mut self.made_in, folder);
        take_below(&mut self.changes, folder);
        self.changes.insert(folder.clone(), vec![&Change::Removed]);
    }

    fn rename(&mut self, from: &TreePath, to: &TreePath, base: &Tree) {
        static UNPRIVILEGED: [Change; 2] =
            [Change::Cleared(SET_ID_BITS), Change::Capability(Vec::new())];
        let (mut origin, replaced) = (self.origin_of(from), self.origin_of(to));
        // As with `sed -i`: the new file takes the old one's owner, and not its privileges.
        if base.get(&origin).is_none() && matches!(base.get(&replaced), Some(Entry::File(_))) {
            self.changes.entry(to.clone()).or_default().extend(&UNPRIVILEGED);
            origin = replaced;
        }
        // What arrives brings its own attributes.
        for (path, mut changes) in take_below(&mut self.changes, to) {
            changes.retain(|it| !matches!(it, Change::Removed));
            self.changes.extend((!changes.is_empty()).then_some((path, changes)));
        }
        for (path, changes) in take_moved(&mut self.changes, from, to) {
            self.changes.entry(path).or_default().extend(changes);
        }
        let made_in = take_moved(&mut self.made_in, from, to);
        if from.parent() != to.parent() {
            self.made_in.insert(to.clone(), from.parent());
        }
        self.made_in.extend(made_in);
        let inner = take_moved(&mut self.origins, from, to);
        self.origins.extend(inner.into_iter().chain([(to.clone(), origin)]));
    }

    fn copy(&mut self, from: &TreePath, to: &TreePath, base: &Tree) {
        let (origin, replaced) = (self.origin_of(from), self.origin_of(to));
        let changes = self.changes.get(from).cloned().unwrap_or_default();
        if base.get(&origin).is_some() && origin != replaced && !to.is_root() {
            // A folder's origin holds for all inside it, so what was there before needs its own.
            for (old, _) in base.below(&replaced).filter(|(it, _)| it.parent() == replaced) {
                if let Ok(path) = to.join(old.name()) {
                    self.origins.entry(path).or_insert(old.clone());
                }
            }
            self.origins.insert(to.clone(), origin);
            self.changes.remove(to);
        }
        let moved = (from.parent() != to.parent()).then(|| from.parent());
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

    pub fn moved_from(&self, path: &TreePath) -> Option<TreePath> {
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
        table
    }
}

/// Removes `top` and all below it, and returns them.
fn take_below<V>(map: &mut BTreeMap<TreePath, V>, top: &TreePath) -> Vec<(TreePath, V)> {
    let paths = map.range(top..).map(|(path, _)| path.clone());
    let inside = Vec::from_iter(paths.take_while(|it| it.starts_with(top)));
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
        Change::Removed => (file.uid, file.gid, file.cleared) = (Some(0), Some(0), SET_ID_BITS),
        Change::MovedFrom(_) | Change::CopiedFrom(_) | Change::MadeIn(_) | Change::Searched(_) => {}
    }
}
