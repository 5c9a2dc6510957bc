//! The folders that a step leaves for later: where it failed, where `--until` stopped it, or
//! where it last built an edited source. No output of a clean build ever comes from them.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::Realiser;
use super::build::Attempt;
use super::workshop::MIRROR;
use crate::model::{Action, Derivation, Key, StepId, Tree, TreeHash};
use crate::store::fs::{self, At};
use crate::store::{Scratch, StoreError};

const STATE: &str = "state.json";
/// Of what is in [`MIRROR`].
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

/// One step's place for them.
pub struct Shelf<'a> {
    realiser: &'a Realiser<'a>,
    derivation: &'a Derivation<TreeHash>,
    name: String,
}

impl<'a> Realiser<'a> {
    pub(super) fn shelf(&'a self, id: StepId, derivation: &'a Derivation<TreeHash>) -> Shelf<'a> {
        let name = format!("{} {} {}", self.track, self.graph[id].name, derivation.is_incremental);
        Shelf { realiser: self, derivation, name }
    }
}

impl Shelf<'_> {
    /// What was made from other inputs is removed: all inputs have one date, so Make could not tell.
    pub fn take(&self) -> Result<Option<Kept>, StoreError> {
        let Some(folder) = self.realiser.sources.store.take_workshop(&self.name)? else {
            return Ok(None);
        };
        let state = fs::read_if_present(&folder.join(STATE))?;
        let state = state.and_then(|json| serde_json::from_slice::<State>(&json).ok());
        let state = state.filter(|state| state.identity == self.identity());
        Ok(state.map(|State { phases_done, .. }| Kept { folder, phases_done }))
    }

    /// Moves these of the kept folders into a sandbox that has not started, and brings an edited
    /// source up to date.
    pub fn furnish(
        &self,
        Attempt { workshop, sandbox, .. }: &Attempt,
        kept: Option<Kept>,
        names: &[&str],
    ) -> Result<(), StoreError> {
        let mut mirrored = Tree::default();
        if let Some(Kept { folder, .. }) = kept {
            for (name, place) in workshop.writable(sandbox) {
                if names.contains(&name) {
                    move_folder(&folder.join(name), &place)?;
                }
            }
            if let Some(manifest) = fs::read_if_present(&folder.join(MANIFEST))? {
                mirrored = Tree::decode(&manifest).map_err(|_| StoreError::MalformedWork)?;
                move_folder(&folder.join(MIRROR), &workshop.folders.join(MIRROR))?;
            }
        }
        let Some(source) = self.derivation.src.filter(|_| self.derivation.is_incremental) else {
            return Ok(());
        };
        let (store, manifest) = (self.realiser.sources.store, workshop.folders.join(MANIFEST));
        let source = store.tree(source)?;
        store.mirror((&mirrored, &source), &workshop.folders.join(MIRROR), &sandbox.changes(1))?;
        std::fs::write(&manifest, source.encode()).at("write", &manifest)
    }

    /// For a sandbox whose programs have all ended.
    pub fn keep(
        &self,
        Attempt { workshop, sandbox, .. }: &Attempt,
        phases_done: usize,
        names: &[&str],
    ) -> Result<(), StoreError> {
        let store = self.realiser.sources.store;
        let folder = store.scratch()?;
        let mirror = [MIRROR, MANIFEST].map(|name| (name, workshop.folders.join(name)));
        let folders = workshop.writable(sandbox).into_iter().filter(|(it, _)| names.contains(it));
        for (name, place) in folders.chain(mirror) {
            move_folder(&place, &folder.join(name))?;
        }
        let (state, path) = (State { identity: self.identity(), phases_done }, folder.join(STATE));
        std::fs::write(&path, serde_json::to_vec(&state).at("write", &path)?).at("write", &path)?;
        store.keep_workshop(&self.name, &folder)
    }

    /// Its key, but for an edited source.
    fn identity(&self) -> Key {
        let src = self.derivation.src.filter(|_| !self.derivation.is_incremental);
        Action::Derivation(Derivation { src, ..self.derivation.clone() }).document().key()
    }
}

/// If it is there. A build may have taken away the permission that moving it needs.
fn move_folder(from: &Path, to: &Path) -> Result<(), StoreError> {
    let Some(found) = fs::if_present(from.symlink_metadata()).at("read", from)? else {
        return Ok(());
    };
    fs::open_up(from, &found)?;
    std::fs::rename(from, to).at("move", from)
}
