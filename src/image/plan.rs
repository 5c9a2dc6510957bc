//! What a layer holds beside its own tree: its files' attributes, and what it takes from below.
//!
//! The plan is a step of its own. It reads all the layers below, and usually comes out the same
//! whatever they hold, so images with different lower layers still pack a shared layer once.

use std::collections::{BTreeSet, HashSet};

use serde::{Deserialize, Serialize};

use super::ImageError;
use super::json::{canonical_json, read_json};
use crate::model::{
    Attributes, Entry, ExactPath, FileAttributes, LayerPart, Mode, Tree, TreeHash, TreePath,
};
use crate::store::Store;

const PLAN: &str = "plan.json";
/// The folder of a plan's tree with the entries that are laid over the layer's own.
const ADDED: &str = "added";

#[derive(Serialize, Deserialize)]
struct Plan {
    attributes: Attributes,
    /// A stack forgets its captures' deletions, unless it starts with a capture.
    deleted: Vec<ExactPath>,
}

/// The image's files as a container would see them, up to some part of some layer.
#[derive(Default)]
struct Root {
    tree: Tree,
    /// Without hard links, which cannot span layers.
    attributes: Attributes,
    /// The tables that have been applied. Two parts of one capture have the same table.
    applied: HashSet<TreeHash>,
}

/// What the parts of one layer have done to the root.
#[derive(Default)]
struct Changes {
    written: BTreeSet<TreePath>,
    deleted: BTreeSet<TreePath>,
    links: Attributes,
}

pub fn plan_layer(
    store: &Store,
    below: &[LayerPart<TreeHash>],
    own: &[LayerPart<TreeHash>],
) -> Result<TreeHash, ImageError> {
    let mut root = Root::default();
    for part in below {
        root.add(store, part, &mut None)?;
    }
    let (before, mut changes, mut layer) =
        (root.tree.clone(), Some(Changes::default()), Tree::default());
    for part in own {
        let tree = root.add(store, part, &mut changes)?;
        tree.iter().try_for_each(|(path, entry)| layer.insert(path.clone(), entry.clone()))?;
    }
    let Changes { written, deleted, links } = changes.unwrap_or_default();

    let whole = root.tree.filter(|path, _| written.contains(path));
    let mut attributes = Attributes::default();
    for (path, _) in whole.iter() {
        let link = links.get(path).and_then(|it| it.link);
        let stated = root.attributes.get(path).cloned().unwrap_or_default();
        attributes.set(path.clone(), FileAttributes { link, ..stated });
    }
    let is_gone = |path: &TreePath| before.get(path).is_some() && root.tree.get(path).is_none();
    let plan = Plan {
        attributes: attributes.fitted_to(&whole),
        deleted: deleted.into_iter().filter(is_gone).map(ExactPath).collect(),
    };

    let (staging, mut output) = (store.stage()?, Tree::default());
    output.graft(&added_folder(), &whole.filter(|path, entry| layer.get(path) != Some(entry)))?;
    output.add_file(PLAN, staging.add_bytes(&canonical_json(&plan), Mode::READ_ONLY)?)?;
    Ok(staging.commit(&output)?)
}

/// Completes a layer's `tree` as planned, and returns the attributes of its entries.
pub(super) fn apply_plan(
    store: &Store,
    plan: TreeHash,
    tree: &mut Tree,
) -> Result<Attributes, ImageError> {
    let output = store.trees.get(plan)?;
    let Plan { attributes, deleted } = read_json(store, &output, PLAN)?;
    for (path, entry) in output.below(&added_folder()) {
        tree.insert(path.skip(1), entry.clone())?;
    }
    deleted.into_iter().for_each(|path| tree.add_deletion(path.0));
    Ok(attributes)
}

fn added_folder() -> TreePath {
    TreePath::parse(ADDED).unwrap_or_default()
}

impl Root {
    /// Lays a part on top, and returns the part's tree.
    fn add(
        &mut self,
        store: &Store,
        part: &LayerPart<TreeHash>,
        changes: &mut Option<Changes>,
    ) -> Result<Tree, ImageError> {
        let tree = store.trees.get(part.tree)?;
        self.add_entries(&tree)?;
        if let Some(changes) = changes {
            changes.deleted.extend(tree.deletions().cloned());
            changes.written.extend(tree.iter().map(|(path, _)| path.clone()));
            changes.links.retain(|path, _| tree.get(path).is_none());
        }
        for &hash in &part.attributes {
            let (mut table, is_new) = (store.attributes(hash)?, self.applied.insert(hash));
            table.retain(|path, stated| match self.tree.get(path) {
                None => false,
                Some(_) if !is_new && tree.get(path).is_none() => false,
                Some(Entry::File(blob)) => stated.size == Some(blob.size),
                Some(_) => stated.size.is_none(),
            });
            for (path, stated) in table.iter() {
                // A layer can only change a file's attributes by holding the file again.
                if (self.set(path, stated) || stated.link.is_some())
                    && let Some(changes) = changes
                {
                    changes.written.insert(path.clone());
                }
            }
            changes.iter_mut().for_each(|it| it.links.overlay(&table, |path| Some(path.clone())));
        }
        if tree.is_capture() {
            self.give_backups_their_owners(&tree);
        }
        Ok(tree)
    }

    fn add_entries(&mut self, tree: &Tree) -> Result<(), ImageError> {
        for path in tree.deletions() {
            self.tree.remove(path);
            self.forget(path);
        }
        for (path, entry) in tree.iter() {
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
                (Some(Entry::File(_)), Entry::File(_)) if tree.is_capture() => {
                    self.set(path, &FileAttributes::default());
                }
                (Some(_), _) => self.forget(path),
                (None, _) => {}
            }
            self.tree.insert(path.clone(), entry.clone())?;
        }
        Ok(())
    }

    fn forget(&mut self, path: &TreePath) {
        self.attributes.clear(path);
        self.attributes.set(path.clone(), FileAttributes::default());
    }

    /// Returns whether that has changed anything.
    fn set(&mut self, path: &TreePath, stated: &FileAttributes) -> bool {
        let old = self.attributes.get(path).cloned().unwrap_or_default();
        // As with `chmod`, a folder keeps its setgid bit.
        let kept = if self.tree.get(path).is_some_and(Entry::is_folder) { old.set_id } else { 0 };
        let new = FileAttributes::stated(
            stated.uid.or(old.uid).unwrap_or(0),
            stated.gid.or(old.gid).unwrap_or(0),
            stated.set_id | kept,
            &stated.capability,
        );
        let has_changed = new != old;
        self.attributes.set(path.clone(), new);
        has_changed
    }

    /// `useradd` gives `/etc/shadow-` the owner that it sees on `/etc/shadow`.
    fn give_backups_their_owners(&mut self, capture: &Tree) {
        for original in ["etc/shadow", "etc/gshadow"] {
            let paths =
                TreePath::parse(original).ok().zip(TreePath::parse(format!("{original}-")).ok());
            if let Some((original, backup)) = paths.filter(|(_, it)| capture.get(it).is_some()) {
                let owner = self.attributes.get(&original).cloned().unwrap_or_default();
                self.set(&backup, &owner);
            }
        }
    }
}
