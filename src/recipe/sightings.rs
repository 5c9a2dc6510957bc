//! The one door through which recipes see the disk. It notes what they saw, so that a later run
//! can tell whether they would give the same graph.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};

use super::Project;
use super::gitignore::Ignored;
use crate::model::{BlobHash, Patterns, Source};
use crate::runtime::Locked;
use crate::source::SourceError;
use crate::source::local::{self, Reading};
use crate::store::{Store, StoreError, fs};

/// The cheapest come first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Look {
    Content(PathBuf),
    Kind(PathBuf),
    Names(PathBuf),
    RealPath(PathBuf),
    Tree { place: PathBuf, exclude: Vec<String>, gitignore: bool },
}

/// Each look, with the hash of what it found, or of why it failed. A file that changed between
/// two looks is here twice, and so never counts as unchanged.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sightings(BTreeSet<(Look, BlobHash)>);

/// A project's clones share it.
#[derive(Clone, Debug, Default)]
pub(super) struct Notebook(Arc<Mutex<Sightings>>);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum FileKind {
    Absent,
    Folder,
    /// A dangling link too.
    Other,
}

impl Project {
    pub fn sightings(&self) -> Sightings {
        self.notebook.0.locked().clone()
    }

    pub fn would_see(&self, earlier: &Sightings, store: &Store) -> bool {
        earlier.0.iter().all(|sighting| {
            let again = self.with_new_notebook();
            match &sighting.0 {
                Look::Content(path) => _ = again.content(path),
                Look::Kind(path) => _ = again.kind(path),
                Look::Names(path) => _ = again.names(path),
                Look::RealPath(path) => _ = again.real_path(path),
                Look::Tree { place, exclude, gitignore } => {
                    let scan = |it| again.scan(store, place, &it, *gitignore, Reading::HashOnly);
                    _ = Patterns::new(exclude.clone()).map(scan)
                }
            }
            again.notebook.0.locked().0.contains(sighting)
        })
    }

    pub fn content(&self, path: &Path) -> io::Result<Vec<u8>> {
        let found = std::fs::read(path);
        self.note(Look::Content(path.into()), found.as_ref());
        found
    }

    pub(super) fn kind(&self, path: &Path) -> FileKind {
        let kind = match path.symlink_metadata() {
            Err(_) => FileKind::Absent,
            Ok(_) if path.is_dir() => FileKind::Folder,
            Ok(_) => FileKind::Other,
        };
        self.note(Look::Kind(path.into()), Ok::<_, Infallible>([kind as u8]));
        kind
    }

    pub(super) fn names(&self, folder: &Path) -> Result<Vec<String>, StoreError> {
        let found = fs::list(folder);
        self.note(Look::Names(folder.into()), found.as_ref().map(|names| names.join("/")));
        found
    }

    pub(super) fn real_path(&self, path: &Path) -> io::Result<PathBuf> {
        let found = path.canonicalize();
        let bytes = found.as_ref().map(|it| it.as_os_str().as_encoded_bytes());
        self.note(Look::RealPath(path.into()), bytes);
        found
    }

    /// A folder or file as a `local` source.
    pub(super) fn scan(
        &self,
        store: &Store,
        place: &Path,
        exclude: &Patterns,
        gitignore: bool,
        reading: Reading,
    ) -> Result<Source, SourceError> {
        let is_ours = |place: &Path| {
            [&self.default_store, &self.results].iter().any(|ours| *ours == place)
                || place.parent() == Some(&self.locks)
                    && place.extension().is_some_and(|it| it == "lock")
        };
        let is_filtered = gitignore && place.is_dir();
        let mut ignored = is_filtered.then(|| Ignored::below(self.root(), place)).transpose()?;
        let snapshot = Arc::new(local::resolve(store, place, reading, |path, place, metadata| {
            if exclude.matches(path) || is_ours(place) {
                return Ok(true);
            }
            ignored.as_mut().map_or(Ok(false), |it| it.leaves_out(place, metadata.is_dir()))
        })?);
        let (tree, exclude) = (snapshot.tree.hash(), exclude.texts().to_vec());
        self.note(
            Look::Tree { place: place.into(), exclude, gitignore },
            Ok::<_, Infallible>(tree.to_string()),
        );
        Ok(Source::Local { tree, snapshot })
    }

    fn note(&self, look: Look, found: Result<impl AsRef<[u8]>, impl Display>) {
        let mut hasher = blake3::Hasher::new();
        match found {
            Ok(bytes) => hasher.update(b"+").update(bytes.as_ref()),
            Err(error) => hasher.update(b"-").update(error.to_string().as_bytes()),
        };
        self.notebook.0.locked().0.insert((look, hasher.finalize().into()));
    }
}
