//! The folders that a step leaves for later: where it failed, where `--until` stopped it, or
//! where it last built an edited source. A clean build never uses them.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::model::{Action, Derivation, Key, StepId, Tree, TreeHash};
use crate::realise::build::{Attempt, MIRROR};
use crate::realise::context::Context;
use crate::store::fs::{self, At};
use crate::store::{Scratch, Store, StoreError};

const STATE: &str = "state.json";
/// The manifest of the files in [`MIRROR`].
const MANIFEST: &str = "manifest";

/// The phases of an incremental build all run again, so the root and `/out` start clean.
pub const BUILD_FOLDERS: &[&str] = &["src", "tmp"];
pub const ALL_FOLDERS: &[&str] = &["out", "root", "src", "tmp"];

#[derive(Serialize, Deserialize)]
struct State {
    identity: Key,
    phases_done: usize,
}

pub struct Kept {
    folder: Scratch,
    pub phases_done: usize,
}

/// The kept folders of one step.
pub struct KeptDirs<'a> {
    store: &'a Store,
    derivation: &'a Derivation<TreeHash>,
    name: String,
}

impl<'a> KeptDirs<'a> {
    pub fn of(context: &Context<'a>, id: StepId, derivation: &'a Derivation<TreeHash>) -> Self {
        let step = &context.graph[id].name;
        let name = format!("{} {step} {}", context.track, derivation.is_incremental);
        Self::named(context.sources.store, name, derivation)
    }

    pub fn named(store: &'a Store, name: String, derivation: &'a Derivation<TreeHash>) -> Self {
        Self { store, derivation, name }
    }

    /// Folders that were built from other inputs are removed. All input files have the same date, so
    /// Make would not notice the change.
    pub fn take(&self) -> Result<Option<Kept>, StoreError> {
        let Some(folder) = self.store.build_dirs.take(&self.name)? else {
            return Ok(None);
        };
        let state = fs::read_if_present(&folder.join(STATE))?;
        let state = state.and_then(|json| serde_json::from_slice::<State>(&json).ok());
        let state = state.filter(|state| state.identity == self.identity());
        Ok(state.map(|State { phases_done, .. }| Kept { folder, phases_done }))
    }

    /// Moves the kept folders called `names` into a sandbox that has not started, and brings an edited
    /// source up to date.
    pub fn restore(
        &self,
        Attempt { build_dir, sandbox, .. }: &Attempt,
        kept: Option<Kept>,
        names: &[&str],
    ) -> Result<(), StoreError> {
        let mut mirrored = Tree::default();
        if let Some(Kept { folder, .. }) = kept {
            for (name, place) in build_dir.writable(sandbox) {
                if names.contains(&name) {
                    move_folder(&folder.join(name), &place)?;
                }
            }
            if let Some(manifest) = fs::read_if_present(&folder.join(MANIFEST))? {
                mirrored = Tree::decode(&manifest).map_err(|_| StoreError::MalformedWork)?;
                move_folder(&folder.join(MIRROR), &build_dir.folders.join(MIRROR))?;
            }
        }
        let Some(source) = self.derivation.src.filter(|_| self.derivation.is_incremental) else {
            return Ok(());
        };
        let (store, manifest) = (self.store, build_dir.folders.join(MANIFEST));
        let source = store.trees.get(source)?;
        crate::store::mirror(
            &store.blobs,
            (&mirrored, &source),
            &build_dir.folders.join(MIRROR),
            &sandbox.changes(1),
        )?;
        std::fs::write(&manifest, source.encode()).at("write", &manifest)
    }

    /// For a sandbox whose programs have all ended.
    pub fn keep(
        &self,
        Attempt { build_dir, sandbox, .. }: &Attempt,
        phases_done: usize,
        names: &[&str],
    ) -> Result<(), StoreError> {
        let store = self.store;
        let folder = store.scratch()?;
        let mirror = [MIRROR, MANIFEST].map(|name| (name, build_dir.folders.join(name)));
        let folders = build_dir.writable(sandbox).into_iter().filter(|(it, _)| names.contains(it));
        for (name, place) in folders.chain(mirror) {
            move_folder(&place, &folder.join(name))?;
        }
        let (state, path) = (State { identity: self.identity(), phases_done }, folder.join(STATE));
        std::fs::write(&path, serde_json::to_vec(&state).at("write", &path)?).at("write", &path)?;
        store.build_dirs.keep(&self.name, &folder)
    }

    /// The step's key, with an edited source left out.
    fn identity(&self) -> Key {
        let src = self.derivation.src.filter(|_| !self.derivation.is_incremental);
        Action::Derivation(Derivation { src, ..self.derivation.clone() }).document().key()
    }
}

/// Does nothing if `from` is absent. A build may have removed the permission to move it.
fn move_folder(from: &Path, to: &Path) -> Result<(), StoreError> {
    let Some(found) = fs::if_present(from.symlink_metadata()).at("read", from)? else {
        return Ok(());
    };
    fs::make_accessible(from, &found)?;
    std::fs::rename(from, to).at("move", from)
}
