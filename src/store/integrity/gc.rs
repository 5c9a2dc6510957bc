//! Garbage collection: removing what no `result/` link and no running process needs.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use super::removal::remove_all;
use crate::model::{Key, Record, TreeHash};
use crate::store::dir::StoreDir;
use crate::store::error::StoreError;
use crate::store::folders::audit::tree_of_audit_file;
use crate::store::fs::{self, At};
use crate::store::layout::Area;
use crate::store::locks::GcLock;
use crate::store::objects::trees::Trees;
use crate::store::session::{self, Lease};
use crate::store::state::clones::Clones;
use crate::store::state::history::History;
use crate::store::state::results::Results;
use crate::store::state::saved_work::SavedRecords;
use crate::store::state::usage::Usage;

#[derive(Debug, serde::Serialize)]
pub struct Collected {
    pub steps: usize,
    pub bytes: u64,
}

const BLOCK_SIZE: u64 = 4096;

/// What a `result/` link keeps.
#[derive(Clone, Copy, PartialEq)]
enum Links {
    /// Also the steps that its result was made from, and the results of other tracks.
    KeepAll,
    KeepTrees,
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

pub struct Collector<'s> {
    pub(in crate::store) dir: &'s StoreDir,
    pub(in crate::store) trees: &'s Trees,
    pub(in crate::store) results: &'s Results,
    pub(in crate::store) saved_work: &'s SavedRecords,
    pub(in crate::store) clones: &'s Clones,
    pub(in crate::store) usage: &'s Usage,
}

impl Collector<'_> {
    pub fn collect(&self, dry_run: bool) -> Result<Collected, StoreError> {
        let gc_lock = GcLock::exclusive(&self.dir.root)?;
        self.remove(&self.needed([], Links::KeepAll)?, dry_run, gc_lock)
    }

    /// Removes the steps that were used longest ago, until the store takes at most `max_size`. The
    /// files that a link leads to stay in any case. Also returns the size that is left.
    pub fn shrink(&self, max_size: u64, dry_run: bool) -> Result<(Collected, u64), StoreError> {
        let gc_lock = GcLock::exclusive(&self.dir.root)?;
        let (least, before) = (
            self.needed([], Links::KeepTrees)?,
            space_freed_by(std::slice::from_ref(&self.dir.root))?,
        );
        let mut size = before.saturating_sub(space_freed_by(&self.garbage(&least)?)?);
        let (mut blobs, mut kept) = (self.blobs_of(&least.trees)?, Vec::new());
        let keys = self.dir.list(Area::Records)?.into_iter().filter_map(|it| it.parse().ok());
        let mut keys = Vec::from_iter(keys.filter(|it| !least.keys.contains(it)));
        keys.sort_by_cached_key(|&key| Reverse(self.usage.last(key)));
        for key in keys {
            let Some(Record { tree, .. }) = self.dir.read_record(Area::Records, key)? else {
                continue;
            };
            let own = [
                (Area::Records, key.to_string()),
                (Area::Logs, key.to_string()),
                (Area::Trees, tree.to_string()),
            ];
            let files = self.blobs_of([&tree])?.into_iter().filter(|it| blobs.insert(it.clone()));
            let files = files.chain(own.map(|(area, name)| self.dir.path(area, name)));
            // The block is for its history.
            size += BLOCK_SIZE
                + files
                    .filter_map(|it| it.metadata().ok())
                    .map(|it| it.blocks() * 512)
                    .sum::<u64>();
            if size > max_size {
                break;
            }
            kept.push(key);
        }
        let collected = self.remove(&self.needed(kept, Links::KeepTrees)?, dry_run, gc_lock)?;
        let left = before.saturating_sub(collected.bytes);
        Ok((collected, left))
    }

    fn remove(
        &self,
        needed: &Needed,
        dry_run: bool,
        gc_lock: GcLock,
    ) -> Result<Collected, StoreError> {
        let garbage = self.garbage(needed)?;
        let steps =
            garbage.iter().filter(|path| path.starts_with(self.dir.area(Area::Records))).count();
        let collected = Collected { steps, bytes: space_freed_by(&garbage)? };
        if !dry_run {
            remove_all(self.dir, &garbage, gc_lock)?;
        }
        Ok(collected)
    }

    /// After a crash of the machine, only what a record names is known to have reached the disk.
    pub(super) fn remove_unrecorded(&self) -> Result<(), StoreError> {
        let gc_lock = GcLock::exclusive(&self.dir.root)?;
        let recorded =
            [self.dir.list(Area::Records)?, self.dir.list(Area::RemoteRecords)?].concat();
        let needed =
            self.needed(recorded.iter().filter_map(|name| name.parse().ok()), Links::KeepAll)?;
        remove_all(self.dir, &self.garbage(&needed)?, gc_lock)
    }

    fn needed(
        &self,
        also: impl IntoIterator<Item = Key>,
        links: Links,
    ) -> Result<Needed, StoreError> {
        let mut needed = Needed { keys: also.into_iter().collect(), ..Needed::default() };
        for lease in session::all_leases(&self.dir.area(Area::Sessions))? {
            match lease {
                Lease::Key(key) => {
                    needed.keys.insert(key);
                    needed.in_use.extend(
                        self.dir.read_record(Area::Records, key)?.map(|record| record.tree),
                    );
                }
                Lease::Tree(tree) => drop(needed.in_use.insert(tree)),
            }
        }
        for name in self.dir.list(Area::Roots)? {
            if let Some(root) = self.results.live_root(&name)? {
                needed.linked.insert(root.latest.tree);
                // Without its inputs a project cannot even be loaded.
                for &key in &root.latest.keys {
                    let record = self.dir.read_record(Area::Records, key)?;
                    needed.keys.extend(record.filter(Record::is_of_input).map(|_| key));
                }
                let all = root.other_tracks.into_values().chain([root.latest]);
                for kept in all.filter(|_| links == Links::KeepAll) {
                    needed.keys.extend(kept.keys);
                    needed.trees.insert(kept.tree);
                }
                needed.roots.insert(name);
            }
        }
        for key in self.dir.list(Area::Records)?.iter().filter_map(|name| name.parse().ok()) {
            let record = self.dir.read_record(Area::Records, key)?;
            needed.keys.extend(record.filter(Record::is_irreplaceable).map(|_| key));
        }
        let saved = self.saved_work.live()?;
        needed.keys.extend(self.saved_work.dependencies_of(&saved)?);
        needed.saved.extend(saved.iter().map(|saved| saved.key));
        needed.trees.extend(saved.iter().map(|saved| saved.tree));
        for &key in &needed.keys {
            needed
                .trees
                .extend(self.dir.read_record(Area::Records, key)?.map(|record| record.tree));
        }
        needed.trees.extend(needed.in_use.iter().chain(&needed.linked));
        Ok(needed)
    }

    /// Each file is listed before the files that it refers to, so that a `gc` that is killed
    /// half-way leaves no dangling reference.
    fn garbage(&self, needed: &Needed) -> Result<Vec<PathBuf>, StoreError> {
        let Needed { keys, trees, in_use, linked, roots, saved } = needed;
        let mut garbage = self.unneeded(Area::Roots, |name: &String| roots.contains(name))?;
        garbage.extend(self.unneeded(Area::Records, |key| keys.contains(key))?);
        garbage.extend(self.unneeded(Area::RemoteRecords, |key| keys.contains(key))?);
        garbage.extend(self.unneeded(Area::Saved, |key| saved.contains(key))?);
        garbage.extend(self.unneeded(Area::Logs, |key| keys.contains(key))?);
        garbage.extend(self.unneeded(Area::Used, |key| keys.contains(key))?);
        garbage.extend(self.unneeded(Area::History, |name: &String| {
            let history = self.dir.read_json::<History>(Area::History, name).ok().flatten();
            history
                .is_some_and(|it| it.keys().any(|key| keys.contains(&key) || saved.contains(&key)))
        })?);
        garbage.extend(self.unneeded(Area::Checkouts, |tree| in_use.contains(tree))?);
        let keeps_folder = |tree: &TreeHash| linked.contains(tree) || in_use.contains(tree);
        garbage.extend(self.unneeded(Area::Results, keeps_folder)?);
        garbage.extend(self.unneeded(Area::Audits, |name: &String| {
            tree_of_audit_file(name).as_ref().is_some_and(keeps_folder)
        })?);
        garbage.extend(self.unneeded(Area::Trees, |tree| trees.contains(tree))?);

        let (blobs, mut kept_inodes) = (self.blobs_of(trees)?, HashSet::new());
        fs::walk(&self.dir.area(Area::Blobs), |_, place, metadata| {
            if blobs.contains(place) {
                kept_inodes.insert(metadata.ino());
            } else if !metadata.is_dir() {
                garbage.push(place.to_owned());
            }
            Ok(true)
        })?;
        garbage.extend(self.unneeded(Area::Downloads, |name: &String| {
            let metadata = self.dir.path(Area::Downloads, name).metadata();
            metadata.is_ok_and(|metadata| kept_inodes.contains(&metadata.ino()))
        })?);
        garbage.extend(self.clones.idle()?);
        garbage.extend(self.unneeded(Area::BuildDirs, |_: &String| false)?);
        garbage.extend(self.unneeded(Area::Receipts, |_: &String| false)?);
        Ok(garbage)
    }

    fn blobs_of<'a>(
        &self,
        trees: impl IntoIterator<Item = &'a TreeHash>,
    ) -> Result<HashSet<PathBuf>, StoreError> {
        let mut blobs = HashSet::new();
        for &tree in trees.into_iter().filter(|&&tree| self.trees.contains(tree)) {
            blobs.extend(self.trees.get(tree)?.files().map(|(_, blob)| self.dir.blob_path(blob)));
        }
        Ok(blobs)
    }

    fn unneeded<T: FromStr>(
        &self,
        area: Area,
        is_needed: impl Fn(&T) -> bool,
    ) -> Result<Vec<PathBuf>, StoreError> {
        // On a full disk, an older store may not have got its new folders.
        let folder = self.dir.area(area);
        let mut names = if folder.exists() { fs::list(&folder)? } else { Vec::new() };
        names.retain(|name| !name.parse().is_ok_and(|parsed| is_needed(&parsed)));
        Ok(names.iter().map(|name| self.dir.path(area, name)).collect())
    }
}

/// The disk space of the files whose every hard link is among `paths` or inside them.
fn space_freed_by(paths: &[PathBuf]) -> Result<u64, StoreError> {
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
