//! Laying trees on top of each other with their attributes, as a container would see them.

use std::collections::BTreeSet;

use super::ImageError;
use super::accounts::{Renumbered, renumbered};
use crate::model::{
    Attributes, Entry, FileAttributes, LayerPart, Mode, ModeEdit, Tree, TreeHash, TreePath,
};
use crate::store::Store;

#[derive(Default)]
pub(super) struct Root {
    pub tree: Tree,
    /// Without hard links, which cannot span layers.
    attributes: Attributes,
    /// Those of files that were left out, as in a slim image. A later capture may bring such a file.
    left_out: Attributes,
    /// The folders whose mode comes from a table. A build sees the mode in the tree instead.
    unseen_modes: BTreeSet<TreePath>,
    /// If this is `Some`, `add` records its changes here.
    pub changes: Option<Changes>,
}

/// What some parts have done to the root.
#[derive(Default)]
pub(super) struct Changes {
    pub written: BTreeSet<TreePath>,
    pub deleted: BTreeSet<TreePath>,
    pub links: Attributes,
}

/// An entry that a capture has moved or copied, with what it had at its old path.
struct Moved {
    to: TreePath,
    entry: Entry,
    attributes: FileAttributes,
    /// Whether the capture's tree may have another mode for it.
    has_unseen_mode: bool,
}

/// One table for all of `parts`, with each capture's changes worked in.
pub fn attributes_of_stack(
    store: &Store,
    parts: &[LayerPart<TreeHash>],
) -> Result<Attributes, ImageError> {
    let mut root = Root { changes: Some(Changes::default()), ..Root::default() };
    let (mut stated, mut has_unknown_base) = (Attributes::default(), None);
    for part in parts {
        has_unknown_base.get_or_insert(root.add(store, part)?.is_capture());
        stated.overlay(&table_of(store, part)?, |path| Some(path.clone()));
    }
    let links = root.changes.take().unwrap_or_default().links;
    let mut table = root.attributes_of(&root.tree, &links);
    for (path, stated) in stated.iter() {
        let known = table.get(path).cloned().unwrap_or_default();
        let is_present = root.tree.get(path).is_some();
        let last_mode = root.tree.folder_mode(path).map(Mode::bits);
        let mode = stated.mode.and(last_mode);
        // A stack of captures is a capture itself, and has to say what it does to its base.
        let merged = match (has_unknown_base == Some(true), is_present) {
            (true, true) => FileAttributes {
                uid: known.uid.or(stated.uid.filter(|&it| it == 0)),
                gid: known.gid.or(stated.gid.filter(|&it| it == 0)),
                set_id: known.set_id,
                capability: known.capability,
                link: known.link,
                size: root.tree.file_size(path),
                mode,
                chmod: last_mode.map(|it| stated.chmod.with_bits_of(it)).unwrap_or_default(),
                ..stated.clone()
            },
            (true, false) => FileAttributes { link: None, mode, ..stated.clone() },
            (false, _) => FileAttributes { mode, ..known },
        };
        table.set(path.clone(), merged);
    }
    for path in &root.unseen_modes {
        if let Some(mode) = root.unseen_mode(path) {
            table.entry(path.clone()).chmod = ModeEdit::whole(mode.bits());
        }
    }
    Ok(table)
}

fn table_of(store: &Store, part: &LayerPart<TreeHash>) -> Result<Attributes, ImageError> {
    Ok(part.attributes.map(|it| store.attributes(it)).transpose()?.unwrap_or_default())
}

/// Whether a file keeps its setuid bit and its capabilities when `new` takes the place of `old`.
fn has_same_content(old: &Entry, new: &Entry) -> bool {
    match (old, new) {
        (Entry::File(old), Entry::File(new)) => old.hash == new.hash,
        (old, new) => old.is_folder() == new.is_folder(),
    }
}

impl Root {
    /// Lays a part on top, and returns the part's tree.
    pub fn add(&mut self, store: &Store, part: &LayerPart<TreeHash>) -> Result<Tree, ImageError> {
        let (tree, mut table) = (store.trees.get(part.tree)?, table_of(store, part)?);
        table.retain(|path, stated| stated.mode.is_none() || self.tree.get(path).is_none());
        table.retain(|path, _| !part.is_repeat || tree.get(path).is_some());
        let moved = self.moved_by(&table);
        let heirs = self.heirs_in(&tree, &table, moved.iter().map(|it| &it.to).collect());
        let modes = self.unseen_modes_of_originals(&table, &moved);
        let users = renumbered(store, &tree)?;

        self.add_entries(&tree)?;
        if let Some(changes) = &mut self.changes {
            changes.deleted.extend(tree.deletions().cloned());
            changes.written.extend(tree.iter().map(|(path, _)| path.clone()));
            changes.links.retain(|path, _| tree.get(path).is_none());
        }
        for Moved { to, entry, attributes, .. } in moved {
            if let Some(is_same) = self.tree.get(&to).map(|new| has_same_content(&entry, new)) {
                self.replace(&to, if is_same { attributes } else { attributes.only_owner() });
            }
        }
        for (path, mode) in modes {
            self.chmod(&path, ModeEdit::whole(mode.bits()))?;
        }
        users.iter().for_each(|user| self.renumber(user));
        self.add_table(table)?;
        heirs.into_iter().for_each(|(path, stated)| self.inherit(&path, stated));
        if tree.is_capture() {
            self.give_backups_their_owners(&tree);
        }
        Ok(tree)
    }

    /// The table of `files`, which are a part of this root.
    pub fn attributes_of(&self, files: &Tree, links: &Attributes) -> Attributes {
        let mut table = Attributes::default();
        for (path, _) in files.iter() {
            let link = links.get(path).and_then(|it| it.link);
            table.set(path.clone(), FileAttributes { link, ..self.get(path) });
        }
        table.fitted_to(files)
    }

    fn moved_by(&self, table: &Attributes) -> Vec<Moved> {
        let mut moved = Vec::new();
        for (to, from) in table.iter().filter_map(|(to, it)| Some((to, &it.moved_from.as_ref()?.0)))
        {
            let top = self.tree.get(from).map(|entry| (from, entry));
            moved.extend(top.into_iter().chain(self.tree.below(from)).filter_map(
                |(old, entry)| {
                    let to = to.join(old.strip_prefix(from)?.as_bytes()).ok()?;
                    let has_unseen_mode =
                        [old, &to].iter().any(|it| self.unseen_modes.contains(it));
                    Some(Moved {
                        to,
                        entry: entry.clone(),
                        attributes: self.get(old),
                        has_unseen_mode,
                    })
                },
            ));
        }
        moved
    }

    fn unseen_mode(&self, path: &TreePath) -> Option<Mode> {
        self.tree.folder_mode(path).filter(|_| self.unseen_modes.contains(path))
    }

    /// For each folder that a capture has moved or changed without seeing its real mode, that mode.
    fn unseen_modes_of_originals(
        &self,
        table: &Attributes,
        moved: &[Moved],
    ) -> Vec<(TreePath, Mode)> {
        let edited = table.iter().filter(|(_, it)| !it.chmod.is_empty());
        let edited = edited.filter_map(|(path, _)| Some((path.clone(), self.unseen_mode(path)?)));
        let moved = moved.iter().filter_map(|it| match it.entry {
            Entry::Folder(mode) if it.has_unseen_mode => Some((it.to.clone(), mode)),
            _ => None,
        });
        edited.chain(moved).collect()
    }

    /// A capture's new entries, which may inherit a setgid folder's group, and what it has done to each.
    fn heirs_in(
        &self,
        tree: &Tree,
        table: &Attributes,
        moved: BTreeSet<&TreePath>,
    ) -> Vec<(TreePath, FileAttributes)> {
        let is_new = |path: &TreePath| {
            let is_added = tree.get(path).is_some()
                && self.tree.get(path).or(tree.replaced_at(path)).is_none();
            is_added && !moved.contains(path) || table.get(path).is_some_and(|it| it.is_remade)
        };
        // What was made again as it was is only in the table.
        let paths = tree.iter().map(|(path, _)| path).chain(table.iter().map(|(path, _)| path));
        let new = BTreeSet::from_iter(paths.filter(|path| tree.is_capture() && is_new(path)));
        new.into_iter().map(|it| (it.clone(), table.get(it).cloned().unwrap_or_default())).collect()
    }

    fn inherit(&mut self, path: &TreePath, stated: FileAttributes) {
        let folder = self.get(&path.parent());
        if let Some(is_folder) = self.tree.get(path).map(Entry::is_folder)
            && folder.is_setgid()
        {
            let inherited = stated.made_in(Some(&folder), is_folder);
            self.replace(path, inherited.on_top_of(&self.get(path)));
        }
    }

    fn add_entries(&mut self, tree: &Tree) -> Result<(), ImageError> {
        for path in tree.deletions() {
            self.tree.remove(path);
            self.forget(path);
        }
        for (path, entry) in tree.iter() {
            if let Some((old, stated)) = tree.replaced_at(path).zip(self.left_out.get(path))
                && self.tree.get(path).is_none()
            {
                self.attributes.set(path.clone(), stated.on_top_of(&FileAttributes::default()));
                self.tree.insert(path.clone(), old.clone())?;
            }
            match (self.tree.get(path), entry) {
                (Some(Entry::Folder(_)), Entry::Folder(mode)) => {
                    // A tree has all the folders above its files, whether it cares for them or not.
                    let only_passes_through = match tree.replaced_at(path) {
                        Some(found) => found == entry,
                        None => *mode == Mode::FOLDER,
                    };
                    if only_passes_through {
                        continue;
                    }
                }
                // A build cannot see a file's owner, and so cannot keep it when it edits the file.
                (Some(old @ Entry::File(_)), Entry::File(_)) if tree.is_capture() => {
                    if !has_same_content(old, entry) {
                        self.attributes.set(path.clone(), self.get(path).only_owner());
                    }
                }
                (Some(_), _) => self.forget(path),
                (None, _) => {}
            }
            self.tree.insert(path.clone(), entry.clone())?;
        }
        Ok(())
    }

    fn add_table(&mut self, mut table: Attributes) -> Result<(), ImageError> {
        for (path, stated) in table.iter().filter(|(path, _)| self.tree.get(path).is_none()) {
            self.left_out.set(path.clone(), stated.clone());
        }
        table.retain(|path, it| {
            self.tree.get(path).is_some() && it.size == self.tree.file_size(path)
        });
        for (path, stated) in table.iter() {
            self.change(path, self.get(path), stated);
            self.chmod(path, stated.mode_edit())?;
        }
        if let Some(changes) = &mut self.changes {
            let links = table.iter().filter(|(_, it)| it.link.is_some());
            changes.written.extend(links.map(|(path, _)| path.clone()));
            changes.links.overlay(&table, |path| Some(path.clone()));
        }
        Ok(())
    }

    fn get(&self, path: &TreePath) -> FileAttributes {
        self.attributes.get(path).cloned().unwrap_or_default()
    }

    fn forget(&mut self, path: &TreePath) {
        self.attributes.clear(path);
        self.attributes.set(path.clone(), FileAttributes::default());
    }

    fn change(&mut self, path: &TreePath, old: FileAttributes, stated: &FileAttributes) {
        let is_folder = self.tree.get(path).is_some_and(Entry::is_folder);
        self.replace(path, stated.applied_to(old, is_folder));
    }

    /// A layer can only change an entry's attributes or mode by holding the entry again.
    fn mark_written(&mut self, path: &TreePath) {
        if let Some(changes) = &mut self.changes {
            changes.written.insert(path.clone());
        }
    }

    fn replace(&mut self, path: &TreePath, new: FileAttributes) {
        if new != self.get(path) {
            self.mark_written(path);
            self.attributes.set(path.clone(), new);
        }
    }

    /// Leaves files and links alone.
    fn chmod(&mut self, path: &TreePath, edit: ModeEdit) -> Result<(), ImageError> {
        let Some(old) = self.tree.folder_mode(path) else { return Ok(()) };
        let new = Mode::new(edit.applied_to(old.bits()));
        if new != old {
            self.tree.insert(path.clone(), Entry::Folder(new))?;
            self.unseen_modes.insert(path.clone());
            self.mark_written(path);
        }
        Ok(())
    }

    /// `usermod` gives the new ids to those files in the home that have the old ones.
    fn renumber(&mut self, Renumbered { home, uid, gid }: &Renumbered) {
        let new_id = |id: Option<u32>, (old, new): (u32, u32)| {
            (id.unwrap_or(0) == old && old != new).then_some(new)
        };
        // A system account's home may be a folder such as `/bin`.
        if ![uid.0, uid.1].contains(&self.get(home).uid.unwrap_or(0)) {
            return;
        }
        let inside = self.tree.below(home).map(|(path, _)| path.clone());
        for path in Vec::from_iter(inside.chain(self.tree.get(home).map(|_| home.clone()))) {
            let old = self.get(&path);
            let (uid, gid) = (new_id(old.uid, *uid), new_id(old.gid, *gid));
            self.change(&path, old, &FileAttributes { uid, gid, ..FileAttributes::default() });
        }
    }

    /// `useradd` gives `/etc/shadow-` the owner that it sees on `/etc/shadow`.
    fn give_backups_their_owners(&mut self, capture: &Tree) {
        for original in ["etc/shadow", "etc/gshadow"] {
            let paths =
                TreePath::parse(original).ok().zip(TreePath::parse(format!("{original}-")).ok());
            if let Some((original, backup)) = paths.filter(|(_, it)| capture.get(it).is_some()) {
                self.change(&backup, self.get(&backup), &self.get(&original));
            }
        }
    }
}
