//! Garbage collection: removing what no `result/` link and no running process needs.

use std::collections::{HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use super::fs::{self, At};
use super::locks::Gate;
use super::{Area, History, Lease, Store, StoreError};
use crate::model::{Key, TreeHash};

#[derive(Debug, serde::Serialize)]
pub struct Collected {
    pub steps: usize,
    pub bytes: u64,
}

#[derive(Default)]
struct Needed {
    keys: HashSet<Key>,
    /// Trees whose files must stay.
    trees: HashSet<TreeHash>,
    /// Trees that a running process may have mounted.
    in_use: HashSet<TreeHash>,
    /// Trees that a link leads to.
    linked: HashSet<TreeHash>,
    roots: HashSet<String>,
    saved: HashSet<Key>,
}

impl Store {
    pub fn collect_garbage(&self, dry_run: bool) -> Result<Collected, StoreError> {
        let gate = Gate::exclusive(&self.root)?;
        let garbage = self.garbage(&self.needed([])?)?;
        let steps =
            garbage.iter().filter(|path| path.starts_with(self.area(Area::Records))).count();
        let collected = Collected { steps, bytes: room_freed_by(&garbage)? };
        if !dry_run {
            self.remove_all(&garbage, gate)?;
        }
        Ok(collected)
    }

    /// After a crash of the machine, only what a record names is known to have reached the disk.
    pub(super) fn drop_unrecorded(&self) -> Result<(), StoreError> {
        let gate = Gate::exclusive(&self.root)?;
        let recorded =
            [fs::list(&self.area(Area::Records))?, fs::list(&self.area(Area::Notes))?].concat();
        let needed = self.needed(recorded.iter().filter_map(|name| name.parse().ok()))?;
        self.remove_all(&self.garbage(&needed)?, gate)
    }

    fn needed(&self, also: impl IntoIterator<Item = Key>) -> Result<Needed, StoreError> {
        let mut needed = Needed { keys: also.into_iter().collect(), ..Needed::default() };
        for lease in self.leases()? {
            match lease {
                Lease::Key(key) => {
                    needed.keys.insert(key);
                    needed.in_use.extend(self.read_record(key)?.map(|record| record.tree));
                }
                Lease::Tree(tree) => drop(needed.in_use.insert(tree)),
            }
        }
        for name in fs::list(&self.area(Area::Roots))? {
            if let Some(root) = self.living_root(&name)? {
                needed.linked.insert(root.latest.tree);
                for kept in root.other_tracks.into_values().chain([root.latest]) {
                    needed.keys.extend(kept.keys);
                    needed.trees.insert(kept.tree);
                }
                needed.roots.insert(name);
            }
        }
        let saved = self.living_saved_work()?;
        needed.keys.extend(self.steps_behind(&saved)?);
        needed.saved.extend(saved.iter().map(|saved| saved.key));
        needed.trees.extend(saved.iter().map(|saved| saved.tree));
        for &key in &needed.keys {
            needed.trees.extend(self.read_record(key)?.map(|record| record.tree));
        }
        needed.trees.extend(needed.in_use.iter().chain(&needed.linked));
        Ok(needed)
    }

    /// What names something comes before what it names, so that a `gc` that is killed half-way
    /// leaves nothing dangling.
    fn garbage(&self, needed: &Needed) -> Result<Vec<PathBuf>, StoreError> {
        let Needed { keys, trees, in_use, linked, roots, saved } = needed;
        let mut garbage = self.unneeded(Area::Roots, |name: &String| roots.contains(name))?;
        garbage.extend(self.unneeded(Area::Records, |key| keys.contains(key))?);
        garbage.extend(self.unneeded(Area::Notes, |key| keys.contains(key))?);
        garbage.extend(self.unneeded(Area::Saved, |key| saved.contains(key))?);
        garbage.extend(self.unneeded(Area::Logs, |key| keys.contains(key))?);
        garbage.extend(self.unneeded(Area::History, |name: &String| {
            let history = self.read_json::<History>(Area::History, name).ok().flatten();
            history
                .is_some_and(|it| it.keys().any(|key| keys.contains(&key) || saved.contains(&key)))
        })?);
        garbage.extend(self.unneeded(Area::Checkouts, |tree| in_use.contains(tree))?);
        let keeps_folder = |tree: &TreeHash| linked.contains(tree) || in_use.contains(tree);
        garbage.extend(self.unneeded(Area::Results, keeps_folder)?);
        garbage.extend(self.unneeded(Area::Audits, |mark: &String| {
            Self::tree_of_mark(mark).as_ref().is_some_and(keeps_folder)
        })?);
        garbage.extend(self.unneeded(Area::Trees, |tree| trees.contains(tree))?);

        let mut blobs = HashSet::new();
        for &tree in trees.iter().filter(|&&tree| self.has_tree(tree)) {
            blobs.extend(self.tree(tree)?.files().map(|(_, blob)| self.blob_path(blob)));
        }
        let mut kept_inodes = HashSet::new();
        fs::walk(&self.area(Area::Blobs), |_, place, metadata| {
            if blobs.contains(place) {
                kept_inodes.insert(metadata.ino());
            } else if !metadata.is_dir() {
                garbage.push(place.to_owned());
            }
            Ok(true)
        })?;
        garbage.extend(self.unneeded(Area::Downloads, |name: &String| {
            let metadata = self.path(Area::Downloads, name).metadata();
            metadata.is_ok_and(|metadata| kept_inodes.contains(&metadata.ino()))
        })?);
        garbage.extend(self.idle_clones()?);
        garbage.extend(self.unneeded(Area::Workshops, |_: &String| false)?);
        garbage.extend(self.unneeded(Area::Receipts, |_: &String| false)?);
        Ok(garbage)
    }

    fn unneeded<T: FromStr>(
        &self,
        area: Area,
        is_needed: impl Fn(&T) -> bool,
    ) -> Result<Vec<PathBuf>, StoreError> {
        // On a full disk, an older store may not have got its new folders.
        let folder = self.area(area);
        let mut names = if folder.exists() { fs::list(&folder)? } else { Vec::new() };
        names.retain(|name| !name.parse().is_ok_and(|parsed| is_needed(&parsed)));
        Ok(names.iter().map(|name| self.path(area, name)).collect())
    }

    /// Moves everything aside first, so that others wait for renames and not for deletion.
    pub(super) fn remove_all(&self, paths: &[PathBuf], gate: Gate) -> Result<(), StoreError> {
        // On a full disk there may be no room for the folder or its entries.
        let bin = self.scratch().ok();
        let mut has_synced = false;
        for (number, path) in paths.iter().enumerate() {
            if !has_synced && path.starts_with(self.area(Area::Trees)) {
                // A crash must not bring back a record whose tree is gone.
                self.session.sync()?;
                has_synced = true;
            }
            let aside = bin.as_ref().map(|bin| bin.join(number.to_string()));
            if aside.is_none_or(|aside| std::fs::rename(path, aside).is_err()) {
                fs::remove(path)?;
            }
        }
        drop(gate);
        Ok(())
    }
}

/// The disk space of the files whose every hard link is among `paths` or inside them.
fn room_freed_by(paths: &[PathBuf]) -> Result<u64, StoreError> {
    let mut links_left: HashMap<u64, u64> = HashMap::new();
    let mut bytes = 0;
    let mut count = |metadata: &std::fs::Metadata| {
        let links = if metadata.is_dir() { 1 } else { metadata.nlink() };
        let left = links_left.entry(metadata.ino()).or_insert(links);
        *left = left.saturating_sub(1);
        if *left == 0 {
            bytes += metadata.blocks() * 512;
        }
    };
    for path in paths.iter().map(Path::new) {
        let metadata = path.symlink_metadata().at("read", path)?;
        count(&metadata);
        if metadata.is_dir() {
            fs::walk(path, |_, _, metadata| {
                count(metadata);
                Ok(metadata.mode() & 0o500 == 0o500)
            })?;
        }
    }
    Ok(bytes)
}
