//! Recipes read the disk only through [`Disk`], which records each access. A later run replays
//! the accesses to tell whether the recipes would give the same graph.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};

use super::gitignore::Ignored;
use super::layout::Layout;
use crate::model::{BlobHash, Patterns, Source};
use crate::runtime::Locked;
use crate::source::SourceError;
use crate::source::local::{self, Reading};
use crate::store::{Store, StoreError, fs};

/// Ordered by cost, so that a replay tries the cheapest first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Access {
    Content(PathBuf),
    Kind(PathBuf),
    Names(PathBuf),
    RealPath(PathBuf),
    Tree { layout: Layout, place: PathBuf, exclude: Vec<String>, gitignore: bool },
}

/// Each access, with the hash of its result or of its error. A file that changed between two
/// accesses is here twice, and so never counts as unchanged.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ReadSet(BTreeSet<(Access, BlobHash)>);

/// Clones share one read set.
#[derive(Clone, Debug, Default)]
pub struct Disk(Arc<Mutex<ReadSet>>);

#[derive(Clone, Copy, PartialEq)]
pub enum FileKind {
    Absent,
    Folder,
    /// A file, or a dangling link.
    Other,
}

impl Disk {
    pub fn read_set(&self) -> ReadSet {
        self.0.locked().clone()
    }

    /// Whether each access in `earlier` would give the same result now.
    pub fn replays(earlier: &ReadSet, store: &Store) -> bool {
        earlier.0.iter().all(|recorded| {
            let again = Self::default();
            match &recorded.0 {
                Access::Content(path) => _ = again.content(path),
                Access::Kind(path) => _ = again.kind(path),
                Access::Names(path) => _ = again.names(path),
                Access::RealPath(path) => _ = again.real_path(path),
                Access::Tree { layout, place, exclude, gitignore } => {
                    let scan =
                        |it| again.scan(layout, store, place, &it, *gitignore, Reading::HashOnly);
                    _ = Patterns::new(exclude.clone()).map(scan)
                }
            }
            again.0.locked().0.contains(recorded)
        })
    }

    pub fn content(&self, path: &Path) -> io::Result<Vec<u8>> {
        let found = std::fs::read(path);
        self.record(Access::Content(path.into()), found.as_ref());
        found
    }

    pub fn kind(&self, path: &Path) -> FileKind {
        let kind = match path.symlink_metadata() {
            Err(_) => FileKind::Absent,
            Ok(_) if path.is_dir() => FileKind::Folder,
            Ok(_) => FileKind::Other,
        };
        self.record(Access::Kind(path.into()), Ok::<_, Infallible>([kind as u8]));
        kind
    }

    pub fn names(&self, folder: &Path) -> Result<Vec<String>, StoreError> {
        let found = fs::list(folder);
        self.record(Access::Names(folder.into()), found.as_ref().map(|names| names.join("/")));
        found
    }

    pub fn real_path(&self, path: &Path) -> io::Result<PathBuf> {
        let found = path.canonicalize();
        let bytes = found.as_ref().map(|it| it.as_os_str().as_encoded_bytes());
        self.record(Access::RealPath(path.into()), bytes);
        found
    }

    /// A folder or file as a `local` source.
    pub fn scan(
        &self,
        layout: &Layout,
        store: &Store,
        place: &Path,
        exclude: &Patterns,
        gitignore: bool,
        reading: Reading,
    ) -> Result<Source, SourceError> {
        let is_filtered = gitignore && place.is_dir();
        let mut ignored = is_filtered.then(|| Ignored::below(&layout.root, place)).transpose()?;
        let snapshot = Arc::new(local::resolve(store, place, reading, |path, place, metadata| {
            if exclude.matches(path) || layout.is_output(place) {
                return Ok(true);
            }
            ignored.as_mut().map_or(Ok(false), |it| it.excludes(place, metadata.is_dir()))
        })?);
        let (tree, exclude) = (snapshot.tree.hash(), exclude.texts().to_vec());
        self.record(
            Access::Tree { layout: layout.clone(), place: place.into(), exclude, gitignore },
            Ok::<_, Infallible>(tree.to_string()),
        );
        Ok(Source::Local { tree, snapshot })
    }

    fn record(&self, access: Access, found: Result<impl AsRef<[u8]>, impl Display>) {
        let mut hasher = blake3::Hasher::new();
        match found {
            Ok(bytes) => hasher.update(b"+").update(bytes.as_ref()),
            Err(error) => hasher.update(b"-").update(error.to_string().as_bytes()),
        };
        self.0.locked().0.insert((access, hasher.finalize().into()));
    }
}
