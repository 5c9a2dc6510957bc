//! Putting the files of several packages into one tree, by dpkg's rules on who may own a path.

use std::collections::HashMap;

use super::AptError;
use super::control::Control;
use crate::model::{Entry, Tree, TreePath};
use crate::source::SourceError;

pub struct Package {
    pub control: Control,
    pub files: Tree,
}

/// One entry of one package.
#[derive(Clone, Copy)]
struct Claim<'a> {
    package: &'a Control,
    path: &'a TreePath,
    entry: &'a Entry,
}

#[derive(Default)]
struct Merger<'a> {
    tree: Tree,
    /// The owners of each path in `tree`. Only a folder has several.
    owners: HashMap<TreePath, Vec<Claim<'a>>>,
    /// Links of two packages in one place, which is allowed if both lead to the same folder.
    shared_links: Vec<(TreePath, Claim<'a>, Claim<'a>)>,
}

pub fn merge(packages: &[Package]) -> Result<Tree, SourceError> {
    let mut claims = Vec::from_iter(packages.iter().flat_map(|Package { control, files }| {
        files.iter().map(move |(path, entry)| Claim { package: control, path, entry })
    }));
    // Links go first, so that `lib -> usr/lib` is followed whichever package has it.
    claims.sort_by_cached_key(|claim| match claim.entry {
        Entry::Symlink(_) => (0, claim.path.names().count()),
        Entry::Folder(_) => (1, 0),
        Entry::File(_) => (2, 0),
    });
    let mut merger = Merger::default();
    claims.into_iter().try_for_each(|claim| merger.add(claim))?;
    merger.finish()
}

impl<'a> Merger<'a> {
    fn add(&mut self, claim: Claim<'a>) -> Result<(), SourceError> {
        let place = match claim.entry {
            Entry::Folder(_) => self.tree.resolve(claim.path).unwrap_or_else(|| claim.path.clone()),
            _ => self.place_of(claim.path),
        };
        self.put(place, claim)
    }

    /// Follows the links above `path`, and not one at `path`.
    fn place_of(&self, path: &TreePath) -> TreePath {
        let folder = self.tree.resolve(&path.parent());
        folder.and_then(|it| it.join(path.name()).ok()).unwrap_or_else(|| path.clone())
    }

    fn put(&mut self, place: TreePath, new: Claim<'a>) -> Result<(), SourceError> {
        // If a file has replaced a parent folder, the folder's content is dropped too.
        if place.ancestors().any(|it| matches!(self.tree.get(&it), Some(Entry::File(_)))) {
            return Ok(());
        }
        let mut owners = self.owners.remove(&place).unwrap_or_default();
        let is_shared = |old: &Claim<'_>| old.entry.is_folder() && new.entry.is_folder();
        let (mut new_loses, mut diverted) = (false, None);
        for &old in owners.iter().filter(|old| !is_shared(old)) {
            let diversion = |claim: Claim<'_>| {
                claim.package.diversion_of(claim.path).filter(|_| !old.entry.is_folder())
            };
            if old.package.name == new.package.name {
                // The later of two versions of a package wins, as in an upgrade.
            } else if let Some(aside) = diversion(new) {
                diverted = Some((aside, old));
            } else if let Some(aside) = diversion(old) {
                (new_loses, diverted) = (true, Some((aside, new)));
            } else if new.package.replaces(old.package) {
            } else if old.package.replaces(new.package) {
                new_loses = true;
            } else if let (Entry::Symlink(_), Entry::Symlink(_)) = (old.entry, new.entry) {
                self.shared_links.push((place.clone(), old, new));
                new_loses = true;
            } else {
                return Err(conflict(&place, old, new));
            }
        }
        if !new_loses {
            owners.retain(is_shared);
            owners.push(new);
            self.tree.insert(place.clone(), new.entry.clone())?;
        }
        self.owners.insert(place, owners);
        let Some((aside, claim)) = diverted else { return Ok(()) };
        let aside = self.place_of(&aside);
        match self.owners.get(&aside).and_then(|owners| owners.first()) {
            Some(&owner) => Err(conflict(&aside, owner, claim)),
            None => self.put(aside, claim),
        }
    }

    fn finish(self) -> Result<Tree, SourceError> {
        for (place, first, second) in &self.shared_links {
            let folder_of = |claim: &Claim<'_>| {
                let Entry::Symlink(target) = claim.entry else { return None };
                let link = |path: &TreePath| match self.tree.get(path)? {
                    _ if path == place => Some(target.clone()),
                    Entry::Symlink(target) => Some(target.clone()),
                    _ => None,
                };
                let (end, _) = TreePath::follow(place.as_bytes(), link)?;
                (end.is_root() || self.tree.get(&end)?.is_folder()).then_some(end)
            };
            if folder_of(first).is_none() || folder_of(first) != folder_of(second) {
                return Err(conflict(place, *first, *second));
            }
        }
        Ok(self.tree)
    }
}

fn conflict(path: &TreePath, first: Claim<'_>, second: Claim<'_>) -> SourceError {
    let [first, second] = [first, second].map(|claim| claim.package.name.clone());
    AptError::FileConflict { path: path.clone(), first, second }.into()
}
