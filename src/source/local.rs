//! Files and folders of the project.

use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rayon::prelude::*;

use super::{SourceError, own_outputs};
use crate::model::{Blob, BlobHash, Entry, Mode, Snapshot, Task, Tree, TreeHash, TreePath};
use crate::runtime::{CancelToken, Cancellable, check_cancelled};
use crate::store::fs::{self, At};
use crate::store::{Staging, Store, StoreError};

/// The hash of a younger file is not cached: it could change again within one tick of the file
/// system's clock, and keep its fingerprint.
const MIN_AGE_TO_CACHE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq)]
pub enum Reading {
    /// Files are only hashed. This suits a command that builds nothing, or may get only cache hits.
    HashOnly,
    /// Each file goes into the store as it is hashed, so a later edit cannot reach this run.
    Copy,
}

struct ListedFile {
    path: TreePath,
    place: PathBuf,
    metadata: Metadata,
    /// From the last scan, if the file has not changed since.
    hash: Option<BlobHash>,
}

/// Reads a folder as a tree, or a file as a tree with one entry. Skips `.git`, rdrv's own files,
/// and whatever `is_excluded` picks. Only files that changed since the last scan are read.
pub fn resolve(
    store: &Store,
    place: &Path,
    reading: Reading,
    is_excluded: impl FnMut(&TreePath, &Path, &Metadata) -> Result<bool, StoreError>,
) -> Result<Snapshot, SourceError> {
    let cacheable_before = SystemTime::now() - MIN_AGE_TO_CACHE;
    let (folder, mut tree, mut files) = list(place, is_excluded)?;
    let last_fingerprints = store.scans.get(place)?;
    let last_fingerprints = String::from_utf8_lossy(&last_fingerprints);
    let known: HashMap<&str, &str> =
        last_fingerprints.lines().filter_map(|line| line.split_once('=')).collect();
    for file in &mut files {
        file.hash =
            known.get(fingerprint(&file.metadata).as_str()).and_then(|hash| hash.parse().ok());
    }

    let may_copy = reading == Reading::Copy && !is_in_store(store, &tree, &files)?;
    let staging = may_copy.then(|| store.stage()).transpose()?;
    let read_all = || files.par_iter().map(|file| file.read(staging.as_ref())).collect();
    let blobs: Result<Vec<_>, _> =
        if may_copy { store.session().with_writeback(read_all) } else { read_all() };
    let mut fingerprints = String::new();
    for (ListedFile { path, metadata, .. }, blob) in files.into_iter().zip(blobs?) {
        let Some(blob) = blob else { continue };
        let changed =
            SystemTime::UNIX_EPOCH + Duration::from_secs(metadata.ctime().unsigned_abs() + 1);
        if changed < cacheable_before {
            fingerprints += &format!("{}={}\n", fingerprint(&metadata), blob.hash);
        }
        tree.insert(path, Entry::File(blob))?;
    }
    staging.map(|it| it.commit(&tree)).transpose()?;
    if fingerprints != last_fingerprints {
        store.scans.set(place, fingerprints.as_bytes())?;
    }
    Ok(Snapshot { folder, tree })
}

/// The folder that paths start from, a tree of the folders and links, and the files.
fn list(
    place: &Path,
    mut is_excluded: impl FnMut(&TreePath, &Path, &Metadata) -> Result<bool, StoreError>,
) -> Result<(PathBuf, Tree, Vec<ListedFile>), SourceError> {
    let (mut tree, mut files) = (Tree::default(), Vec::new());
    let mut add = |path: &TreePath, place: &Path, metadata: &Metadata| {
        let (path, place) = (path.clone(), place.to_owned());
        match metadata.file_type() {
            kind if kind.is_file() => {
                files.push(ListedFile { path, place, metadata: metadata.clone(), hash: None });
            }
            kind if kind.is_dir() => tree.insert(path, Entry::Folder(Mode::FOLDER))?,
            kind if kind.is_symlink() => {
                tree.insert(path, Entry::Symlink(fs::read_link(&place)?))?
            }
            _ => return Err(StoreError::SpecialFile(path)),
        }
        Ok(())
    };
    let metadata = place.metadata().at("read", place)?;
    if !metadata.is_dir() {
        let name = place.file_name().unwrap_or_default().as_encoded_bytes();
        add(&TreePath::parse(name).map_err(crate::model::TreeError::from)?, place, &metadata)?;
        return Ok((place.parent().unwrap_or(place).to_owned(), tree, files));
    }
    fs::walk(place, |path, place, metadata| {
        check_cancelled()?;
        let is_left_out = path.name() == b".git"
            || own_outputs::is_own(place, metadata)
            || is_excluded(path, place, metadata)?;
        if is_left_out { Ok(false) } else { add(path, place, metadata).map(|()| true) }
    })?;
    Ok((place.to_owned(), tree, files))
}

/// Whether no file has changed since a scan that the store still holds.
fn is_in_store(store: &Store, others: &Tree, files: &[ListedFile]) -> Result<bool, StoreError> {
    let mut tree = others.clone();
    for file in files {
        let Some(blob) = file.known_blob() else { return Ok(false) };
        tree.insert(file.path.clone(), Entry::File(blob))?;
    }
    store.trees.lease_if_complete(&tree)
}

impl ListedFile {
    fn mode(&self) -> Mode {
        Mode::portable(self.metadata.mode())
    }

    fn known_blob(&self) -> Option<Blob> {
        Some(Blob { hash: self.hash?, size: self.metadata.len(), mode: self.mode() })
    }

    /// `None` if it has been deleted since it was listed, as an editor's temporary file soon is.
    fn read(&self, staging: Option<&Staging<'_>>) -> Result<Option<Blob>, StoreError> {
        let read = match (self.known_blob(), staging) {
            (Some(blob), _) if staging.is_none_or(|it| it.reuse(&blob)) => Ok(blob),
            (_, Some(staging)) => copy_in(staging, &self.place, self.mode(), u64::MAX),
            (_, None) => hash(&self.place, self.mode()),
        };
        match read {
            Err(_) if self.place.try_exists().is_ok_and(|exists| !exists) => Ok(None),
            read => read.map(Some),
        }
    }
}

fn hash(place: &Path, mode: Mode) -> Result<Blob, StoreError> {
    let (file, mut hasher) = (File::open(place).at("open", place)?, blake3::Hasher::new());
    hasher.update_reader(Cancellable(file, CancelToken::Work)).at("read", place)?;
    Ok(Blob { hash: hasher.finalize().into(), size: hasher.count(), mode })
}

fn copy_in(
    staging: &Staging<'_>,
    place: &Path,
    mode: Mode,
    max_size: u64,
) -> Result<Blob, StoreError> {
    let file = File::open(place).at("open", place)?;
    let size = file.metadata().at("read", place)?.len();
    let file = io::Read::take(Cancellable(file, CancelToken::Work), max_size);
    let mut copy = staging.writer(mode)?;
    io::copy(&mut io::BufReader::with_capacity(fs::buffer_size(size), file), &mut copy)
        .at("read", place)?;
    copy.finish()
}

/// Changes with every write: a program can set a file's mtime back, but not its ctime.
fn fingerprint(file: &Metadata) -> String {
    let (ctime, mtime) = ((file.ctime(), file.ctime_nsec()), (file.mtime(), file.mtime_nsec()));
    format!(
        "{} {} {} {}.{} {}.{}",
        file.dev(),
        file.ino(),
        file.len(),
        ctime.0,
        ctime.1,
        mtime.0,
        mtime.1
    )
}

/// Copies the files that the store lacks into the store. After [`Reading::Copy`] there are none.
pub fn fetch(store: &Store, snapshot: &Snapshot, task: &dyn Task) -> Result<TreeHash, SourceError> {
    if store.trees.lease_if_complete(&snapshot.tree)? {
        return Ok(snapshot.tree.hash());
    }
    let staging = store.stage()?;
    let distinct: HashMap<&Blob, &TreePath> =
        snapshot.tree.files().map(|(path, blob)| (blob, path)).collect();
    distinct.into_par_iter().try_for_each(|(blob, path)| {
        task.check_cancelled()?;
        let place = snapshot.folder.join(path.as_path());
        // A file that has only grown, as this run's log has, still starts with what was hashed.
        match staging.reuse(blob) || copy_in(&staging, &place, blob.mode, blob.size)? == *blob {
            true => Ok(()),
            false => Err(SourceError::Changed(place)),
        }
    })?;
    Ok(staging.commit(&snapshot.tree)?)
}
