//! Files and folders of the project.

use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rayon::prelude::*;

use super::SourceError;
use crate::cache::SigningKey;
use crate::model::{
    Blob, BlobHash, Entry, Mode, Patterns, Snapshot, Task, Tree, TreeHash, TreePath,
};
use crate::store::fs::{self, At};
use crate::store::{Store, StoreError};

/// Marks a folder that `rdrv checkout` wrote.
pub const CHECKOUT_LEDGER: &str = ".git/rdrv.json";

/// A file younger than this could change again within its file system's clock tick, unseen.
const SETTLING_TIME: Duration = Duration::from_secs(2);

/// Hashes a folder, or a file as a tree that holds just it. `is_ours` names rdrv's own files,
/// which are left out like `.git`, any store, checkout or signing key, and what `exclude` matches.
pub fn resolve(
    store: &Store,
    place: &Path,
    exclude: &Patterns,
    is_ours: impl Fn(&Path) -> bool,
) -> Result<Snapshot, SourceError> {
    let mut tree = Tree::default();
    let mut files: Vec<(TreePath, PathBuf, Metadata)> = Vec::new();
    let metadata = place.metadata().at("read", place)?;
    let folder = if metadata.is_dir() {
        fs::walk(place, |path, place, metadata| {
            if path.name() == b".git"
                || exclude.matches(path)
                || is_ours(place)
                || is_made_by_rdrv(place, metadata)
            {
                return Ok(false);
            }
            match metadata.file_type() {
                kind if kind.is_file() => {
                    files.push((path.clone(), place.to_owned(), metadata.clone()))
                }
                kind if kind.is_dir() => tree.insert(path.clone(), Entry::Folder(Mode::FOLDER))?,
                kind if kind.is_symlink() => {
                    tree.insert(path.clone(), Entry::Symlink(fs::read_link(place)?))?
                }
                _ => return Err(StoreError::SpecialFile(path.clone())),
            }
            Ok(true)
        })?;
        place
    } else {
        let name = place.file_name().unwrap_or_default().as_encoded_bytes();
        let path = TreePath::parse(name).map_err(crate::model::TreeError::from)?;
        if !metadata.is_file() {
            return Err(StoreError::SpecialFile(path).into());
        }
        files.push((path, place.to_owned(), metadata));
        place.parent().unwrap_or(place)
    };
    let hashes = hash_files(store, &store.scan_path(place), &files)?;
    for ((path, _, metadata), hash) in files.into_iter().zip(hashes) {
        let blob = Blob { hash, size: metadata.len(), mode: Mode::portable(metadata.mode()) };
        tree.insert(path, Entry::File(blob))?;
    }
    Ok(Snapshot { folder: folder.to_owned(), tree })
}

fn is_made_by_rdrv(place: &Path, metadata: &Metadata) -> bool {
    match metadata.is_dir() {
        true => Store::is_at(place) || place.join(CHECKOUT_LEDGER).exists(),
        false => {
            let is_key = |text: String| SigningKey::parse(&text).is_some();
            metadata.is_file()
                && SigningKey::FILE_SIZES.contains(&metadata.len())
                && std::fs::read_to_string(place).is_ok_and(is_key)
        }
    }
}

/// Reads only the files that have changed since the scan kept in `memory`.
fn hash_files(
    store: &Store,
    memory: &Path,
    files: &[(TreePath, PathBuf, Metadata)],
) -> Result<Vec<BlobHash>, StoreError> {
    let settled_before = SystemTime::now() - SETTLING_TIME;
    let old = fs::read_if_present(memory)?.unwrap_or_default();
    let old = String::from_utf8_lossy(&old);
    let known: HashMap<&str, &str> = old.lines().filter_map(|line| line.split_once('=')).collect();
    let hashed: Vec<(String, BlobHash)> = files
        .par_iter()
        .map(|(_, place, metadata)| {
            let stamp = stamp(metadata);
            match known.get(stamp.as_str()).and_then(|hash| hash.parse().ok()) {
                Some(hash) => Ok((stamp, hash)),
                None => Ok((stamp, fs::hash_file(place)?.0)),
            }
        })
        .collect::<Result<_, StoreError>>()?;

    let mut new = String::new();
    for ((_, _, metadata), (stamp, hash)) in files.iter().zip(&hashed) {
        let changed =
            SystemTime::UNIX_EPOCH + Duration::from_secs(metadata.ctime().unsigned_abs() + 1);
        if changed < settled_before {
            new += &format!("{stamp}={hash}\n");
        }
    }
    if new != old {
        store.write(memory, new.as_bytes())?;
    }
    Ok(hashed.into_iter().map(|(_, hash)| hash).collect())
}

/// Changes with every write: a program can set a file's mtime back, but not its ctime.
fn stamp(file: &Metadata) -> String {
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

/// Copies in the files that the store lacks.
pub fn fetch(store: &Store, snapshot: &Snapshot, task: &dyn Task) -> Result<TreeHash, SourceError> {
    let staging = store.stage()?;
    let distinct: HashMap<&Blob, &TreePath> =
        snapshot.tree.files().map(|(path, blob)| (blob, path)).collect();
    let copy = |(blob, path): (&Blob, &TreePath)| {
        task.go_on()?;
        if staging.reuse(blob) {
            return Ok(());
        }
        let place = snapshot.folder.join(path.as_path());
        let file = File::open(&place).at("open", &place)?;
        let mut copy = staging.writer(blob.mode)?;
        let mut file = io::BufReader::with_capacity(fs::buffer_size(blob.size), file);
        io::copy(&mut file, &mut copy).at("read", &place)?;
        if copy.finish()? == *blob { Ok(()) } else { Err(SourceError::Changed(place)) }
    };
    store.writing_back(|| distinct.into_par_iter().try_for_each(copy))?;
    Ok(staging.commit(&snapshot.tree)?)
}
