//! Opening a store, and putting its parts together.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::dir::StoreDir;
use super::error::StoreError;
use super::folders::audit::Auditor;
use super::folders::checkouts::Checkouts;
use super::folders::sharing::Sharing;
use super::folders::writer::TreeWriter;
use super::format;
use super::fs::{At, Scratch};
use super::integrity::gc::Collector;
use super::integrity::recovery::clear_dead_sessions;
use super::integrity::verify::Verifier;
use super::layout::{self, Area};
use super::locks::StepLocks;
use super::objects::blobs::Blobs;
use super::objects::downloads::Downloads;
use super::objects::staging::Staging;
use super::objects::trees::Trees;
use super::session::Session;
use super::state::build_dirs::BuildDirs;
use super::state::clones::Clones;
use super::state::history::Histories;
use super::state::receipts::Receipts;
use super::state::records::Records;
use super::state::remote_records::RemoteRecords;
use super::state::results::Results;
use super::state::saved_work::SavedRecords;
use super::state::scans::Scans;
use super::state::usage::Usage;
use crate::model::{Attributes, Key, Mode, Tree, TreeHash};

const ATTRIBUTES: &str = "attributes.json";

/// An open store. Whatever its parts return is safe from `gc` until the store is dropped.
pub struct Store {
    pub blobs: Blobs,
    pub trees: Trees,
    pub downloads: Downloads,
    pub checkouts: Checkouts,
    pub records: Records,
    pub remote_records: RemoteRecords,
    pub saved_work: SavedRecords,
    pub history: Histories,
    pub results: Results,
    pub receipts: Receipts,
    pub usage: Usage,
    pub build_dirs: BuildDirs,
    pub clones: Clones,
    pub scans: Scans,
    pub step_locks: StepLocks,
    auditor: Auditor,
    dir: Arc<StoreDir>,
}

impl Store {
    /// Opens the store in `folder`, creating it if need be, and cleans up after dead processes.
    pub fn open(folder: &Path) -> Result<Self, StoreError> {
        let root = format::create_or_check(folder)?;
        format::create_areas(&root)?;
        let session = Session::begin(&root.join(Area::Sessions.name()))?;
        Self::with_session(root, session)
    }

    /// Opens the store only to remove things, which must work even if no file can be created.
    pub fn open_for_gc(folder: &Path) -> Result<Self, StoreError> {
        match Self::open(folder) {
            Err(error) if error.is_full_disk() => {
                let root = format::create_or_check(folder)?;
                let session = Session::without_folder(&root.join(Area::Sessions.name()))?;
                Self::with_session(root, session)
            }
            opened => opened,
        }
    }

    /// Makes checkouts hold copies, as they do on a kernel without overlay redirects.
    pub fn with_copied_checkouts(self) -> Self {
        Self::from_parts(self.dir, self.step_locks, Sharing::Copy)
    }

    fn with_session(root: PathBuf, session: Session) -> Result<Self, StoreError> {
        let step_locks = StepLocks::open(&root)?;
        let dir = Arc::new(StoreDir { root, session });
        let store = Self::from_parts(dir, step_locks, Sharing::for_sandboxes());
        clear_dead_sessions(&store.gc())?;
        Ok(store)
    }

    fn from_parts(dir: Arc<StoreDir>, step_locks: StepLocks, sharing: Sharing) -> Self {
        let blobs = Blobs::new(dir.clone());
        let trees = Trees::new(dir.clone(), blobs.clone());
        let auditor = Auditor::new(dir.clone(), blobs.clone(), sharing);
        let writer = TreeWriter::new(dir.clone(), blobs.clone(), auditor.clone());
        let saved_work = SavedRecords::new(dir.clone());
        let results = Results::new(dir.clone(), trees.clone(), writer.clone(), auditor.clone());
        Self {
            downloads: Downloads::new(dir.clone()),
            checkouts: Checkouts::new(
                dir.clone(),
                trees.clone(),
                writer.cancellable(),
                auditor.clone(),
                sharing,
            ),
            records: Records::new(dir.clone(), trees.clone(), saved_work.clone()),
            remote_records: RemoteRecords::new(dir.clone()),
            history: Histories::new(dir.clone()),
            receipts: Receipts::new(dir.clone(), results.clone()),
            usage: Usage::new(dir.clone()),
            build_dirs: BuildDirs::new(dir.clone()),
            clones: Clones::new(dir.clone()),
            scans: Scans::new(dir.clone()),
            blobs,
            trees,
            saved_work,
            results,
            step_locks,
            auditor,
            dir,
        }
    }

    pub fn is_at(folder: &Path) -> bool {
        layout::is_store(folder)
    }

    pub fn root(&self) -> &Path {
        &self.dir.root
    }

    pub fn log_path(&self, key: Key) -> PathBuf {
        self.dir.path(Area::Logs, key)
    }

    pub fn session(&self) -> &Session {
        &self.dir.session
    }

    /// A temporary folder on the store's file system.
    pub fn scratch(&self) -> Result<Scratch, StoreError> {
        self.dir.session.scratch()
    }

    /// Starts adding a tree that has new files.
    pub fn stage(&self) -> Result<Staging<'_>, StoreError> {
        let scratch = self.scratch()?;
        Ok(Staging::new(&self.blobs, &self.trees, &self.downloads, scratch.path()).owning(scratch))
    }

    /// Like `stage`, in a folder that exists. No name in that folder may be a number.
    pub fn stage_in<'s>(&'s self, scratch: &'s Scratch) -> Staging<'s> {
        Staging::new(&self.blobs, &self.trees, &self.downloads, scratch.path())
    }

    /// Stores a table of attributes as a tree, which is how a step gives one.
    pub fn add_attributes(&self, attributes: &Attributes) -> Result<TreeHash, StoreError> {
        let mut tree = Tree::default();
        if attributes.is_empty() {
            return self.trees.add(&tree);
        }
        let staging = self.stage()?;
        tree.add_file(ATTRIBUTES, staging.add_bytes(&attributes.to_json(), Mode::READ_ONLY)?)?;
        staging.commit(&tree)
    }

    pub fn attributes(&self, tree: TreeHash) -> Result<Attributes, StoreError> {
        let Some(blob) = self.trees.get(tree)?.file(ATTRIBUTES) else {
            return Ok(Attributes::default());
        };
        serde_json::from_slice(&self.blobs.read(&blob)?).at("read attributes in", self.root())
    }

    pub fn gc(&self) -> Collector<'_> {
        let Self { dir, trees, results, saved_work, clones, usage, .. } = self;
        Collector { dir, trees, results, saved_work, clones, usage }
    }

    pub fn verifier(&self) -> Verifier<'_> {
        Verifier { dir: &self.dir, trees: &self.trees, auditor: &self.auditor }
    }
}
