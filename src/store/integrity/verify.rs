//! Checking every byte of the store against its hash.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use rayon::prelude::*;
use serde::Serialize;

use super::removal::remove_all;
use crate::model::{Blob, Mode, Task, Tree, TreeHash};
use crate::store::dir::StoreDir;
use crate::store::error::StoreError;
use crate::store::folders::audit::Auditor;
use crate::store::fs;
use crate::store::layout::Area;
use crate::store::locks::GcLock;
use crate::store::objects::trees::Trees;

#[derive(Debug, Default, Serialize)]
pub struct Verified {
    pub files: usize,
    pub trees: usize,
    pub records: usize,
    pub faults: Vec<Fault>,
}

#[derive(Debug, Serialize)]
pub struct Fault {
    /// Relative to the store.
    pub path: String,
    pub problem: String,
    #[serde(skip)]
    place: PathBuf,
}

pub struct Verifier<'s> {
    pub(in crate::store) dir: &'s StoreDir,
    pub(in crate::store) trees: &'s Trees,
    pub(in crate::store) auditor: &'s Auditor,
}

impl Verifier<'_> {
    /// With `repair`, removes what is damaged and everything that refers to it, so that the next
    /// run builds it again.
    pub fn verify(&self, repair: bool, task: &dyn Task) -> Result<Verified, StoreError> {
        let gc_lock = if repair {
            GcLock::exclusive(&self.dir.root)
        } else {
            GcLock::shared(&self.dir.root)
        }?;
        let mut report = Verified::default();
        let bad_blobs = self.verify_blobs(&mut report, task)?;
        // Listed before the trees, so that each tree that they name is in the list of trees.
        let records = self.dir.list(Area::Records)?;
        let saved = self.dir.list(Area::Saved)?;
        let checkouts = self.dir.list(Area::Checkouts)?;
        let results = self.dir.list(Area::Results)?;
        let good_trees = self.verify_trees(&bad_blobs, &mut report)?;
        self.verify_records(Area::Records, &records, &good_trees, &mut report)?;
        self.verify_records(Area::Saved, &saved, &good_trees, &mut report)?;
        for name in checkouts {
            task.check_cancelled()?;
            let place = self.dir.path(Area::Checkouts, &name);
            let tree = name.parse().ok().filter(|tree| good_trees.contains(tree));
            if !tree.is_some_and(|tree| {
                self.trees.get(tree).is_ok_and(|it| self.is_checkout_of(&place, &it))
            }) {
                report.faults.push(self.fault(place, "differs from its tree"));
            }
        }
        // The user may edit a result, so a result is a fault only if its tree is damaged.
        for name in results {
            if !name.parse().is_ok_and(|tree| good_trees.contains(&tree)) {
                report.faults.push(
                    self.fault(self.dir.path(Area::Results, name), "is a copy of a damaged tree"),
                );
            }
        }
        if repair {
            let places: Vec<_> = report.faults.iter().rev().map(|it| it.place.clone()).collect();
            remove_all(self.dir, &places, gc_lock)?;
        }
        Ok(report)
    }

    fn verify_blobs(
        &self,
        report: &mut Verified,
        task: &dyn Task,
    ) -> Result<HashSet<PathBuf>, StoreError> {
        let mut files = Vec::new();
        fs::walk(&self.dir.area(Area::Blobs), |_, place, metadata| {
            if !metadata.is_dir() {
                files.push((place.to_owned(), metadata.clone()));
            }
            Ok(true)
        })?;
        report.files = files.len();
        let total = files.iter().map(|(_, metadata)| metadata.len()).sum();
        let done = AtomicU64::new(0);
        let is_intact = |place: &Path, metadata: &std::fs::Metadata| {
            metadata.is_file()
                && fs::hash_file(place).is_ok_and(|(hash, size)| {
                    task.bytes(done.fetch_add(size, Ordering::Relaxed) + size, Some(total));
                    let blob = Blob { hash, size, mode: Mode::new(metadata.mode()) };
                    self.dir.blob_path(&blob) == place && fs::looks_intact(metadata, &blob)
                })
        };
        let bad: Vec<_> = files
            .into_par_iter()
            .filter(|(place, metadata)| {
                task.check_cancelled().is_ok() && !is_intact(place, metadata)
            })
            .map(|(place, _)| place)
            .collect();
        task.check_cancelled()?;
        let problem = "has been changed";
        report.faults.extend(bad.iter().map(|place| self.fault(place.clone(), problem)));
        Ok(bad.into_iter().collect())
    }

    fn verify_trees(
        &self,
        bad_blobs: &HashSet<PathBuf>,
        report: &mut Verified,
    ) -> Result<HashSet<TreeHash>, StoreError> {
        let mut good = HashSet::new();
        for name in self.dir.list(Area::Trees)? {
            report.trees += 1;
            let place = self.dir.path(Area::Trees, &name);
            let loaded =
                name.parse().ok().and_then(|hash| Some((hash, self.trees.get(hash).ok()?)));
            let Some((hash, tree)) = loaded else {
                report.faults.push(self.fault(place, "does not match its hash"));
                continue;
            };
            let lost = tree.files().find(|(_, blob)| {
                let place = self.dir.blob_path(blob);
                bad_blobs.contains(&place) || !place.exists()
            });
            match lost {
                Some((path, _)) => {
                    report.faults.push(self.fault(place, format!("has lost `{path}`")))
                }
                None => drop(good.insert(hash)),
            }
        }
        Ok(good)
    }

    fn verify_records(
        &self,
        area: Area,
        names: &[String],
        good_trees: &HashSet<TreeHash>,
        report: &mut Verified,
    ) -> Result<(), StoreError> {
        report.records += names.len();
        let what = if matches!(area, Area::Saved) { "saved work" } else { "output" };
        for name in names {
            let record = name.parse().map_or(Ok(None), |key| self.dir.read_record(area, key))?;
            let problem = match record.filter(|record| record.document.key() == record.key) {
                Some(record) if good_trees.contains(&record.tree) => continue,
                Some(record) => format!("the {what} of `{}` is damaged", record.name),
                None if !self.dir.path(area, name).exists() => continue,
                None => "does not match its key".to_owned(),
            };
            report.faults.push(self.fault(self.dir.path(area, name), problem));
        }
        Ok(())
    }

    fn is_checkout_of(&self, folder: &Path, tree: &Tree) -> bool {
        // A checkout with no audit is checked, and rewritten if need be, before its next use.
        !self.auditor.has_been_audited(folder)
            || self.auditor.has_shape(folder, tree)
                && tree
                    .files()
                    .all(|(path, blob)| self.auditor.has_file(&folder.join(path.as_path()), blob))
    }

    fn fault(&self, place: PathBuf, problem: impl Into<String>) -> Fault {
        let path = place.strip_prefix(&self.dir.root).unwrap_or(&place).display().to_string();
        Fault { path, problem: problem.into(), place }
    }
}
