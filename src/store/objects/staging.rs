//! Adding a tree: its new files are collected in a scratch folder, and are moved in together.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use rayon::prelude::*;

use super::blobs::Blobs;
use super::downloads::Downloads;
use super::trees::Trees;
use crate::model::{Blob, BlobHash, Mode, Sha256, Tree, TreeHash};
use crate::runtime::Locked;
use crate::store::error::StoreError;
use crate::store::fs::{self, At, Scratch, xattr};
use crate::store::layout::stored_mode;

pub struct Staging<'s> {
    blobs: &'s Blobs,
    trees: &'s Trees,
    downloads: &'s Downloads,
    folder: PathBuf,
    _own_folder: Option<Scratch>,
    next_name: AtomicU64,
    files: Mutex<Vec<Staged>>,
    added_as_bytes: Mutex<HashSet<Blob>>,
}

struct Staged {
    blob: Blob,
    place: PathBuf,
    /// False for a link to the store's own copy, which has not been read.
    is_hashed: bool,
}

impl<'s> Staging<'s> {
    pub(in crate::store) fn new(
        blobs: &'s Blobs,
        trees: &'s Trees,
        downloads: &'s Downloads,
        folder: &Path,
    ) -> Self {
        let (_own_folder, next_name, files, added_as_bytes) = Default::default();
        let folder = folder.to_owned();
        Self { blobs, trees, downloads, folder, _own_folder, next_name, files, added_as_bytes }
    }

    /// Keeps `folder` until this is dropped.
    pub(in crate::store) fn owning(self, folder: Scratch) -> Self {
        Self { _own_folder: Some(folder), ..self }
    }

    /// A name in the scratch folder that is not in use.
    pub fn fresh_path(&self) -> PathBuf {
        self.folder.join(self.next_name.fetch_add(1, Ordering::Relaxed).to_string())
    }

    pub fn writer(&self, mode: Mode) -> Result<BlobWriter<'_>, StoreError> {
        let path = self.fresh_path();
        let file = BufWriter::with_capacity(64 << 10, File::create_new(&path).at("create", &path)?);
        Ok(BlobWriter { staging: self, path, file, mode, hasher: blake3::Hasher::new() })
    }

    pub fn add_bytes(&self, bytes: &[u8], mode: Mode) -> Result<Blob, StoreError> {
        let blob = Blob { hash: BlobHash::of(bytes), size: bytes.len() as u64, mode };
        if !self.added_as_bytes.locked().contains(&blob) {
            let path = self.fresh_path();
            let mut file = File::create_new(&path).at("create", &path)?;
            file.write_all(bytes).at("write", &path)?;
            normalise(&path, mode)?;
            self.added_as_bytes.locked().insert(self.keep(blob, path));
        }
        Ok(blob)
    }

    /// Takes over a file in one of the store's scratch folders, without copying it.
    pub fn adopt(&self, path: PathBuf, mode: Mode) -> Result<Blob, StoreError> {
        normalise(&path, mode)?;
        let (hash, size) = fs::hash_file(&path)?;
        Ok(self.keep(Blob { hash, size, mode }, path))
    }

    /// Like `adopt`, for a file that other trees may hold with the usual mode, which must stay.
    pub fn adopt_download(&self, path: &Path, mode: Mode) -> Result<Blob, StoreError> {
        if mode == Mode::FILE {
            return self.adopt(path.to_owned(), mode);
        }
        let copy = self.fresh_path();
        std::fs::copy(path, &copy).at("copy", path)?;
        self.adopt(copy, mode)
    }

    /// Like `adopt`, for a file that a build has written.
    pub fn adopt_output(&self, path: PathBuf, mode: Mode) -> Result<Blob, StoreError> {
        xattr::strip(&path).and_then(|()| self.adopt(path, mode))
    }

    /// A hard link to the earlier download with this checksum, which has just been checked.
    pub fn earlier_download(&self, sha256: Sha256) -> Result<Option<PathBuf>, StoreError> {
        let link = self.fresh_path();
        Ok(self.downloads.link_to(sha256, &link)?.then_some(link))
    }

    pub fn keep_download(&self, file: &Path, sha256: Sha256) -> Result<(), StoreError> {
        self.downloads.add(file, sha256)
    }

    /// Stages a hard link to the stored file, which `gc` cannot take away. False if none is stored.
    pub fn reuse(&self, blob: &Blob) -> bool {
        let path = self.fresh_path();
        let is_linked = std::fs::hard_link(self.blobs.path(blob), &path).is_ok()
            && path.metadata().is_ok_and(|metadata| fs::looks_intact(&metadata, blob));
        if is_linked {
            self.files.locked().push(Staged { blob: *blob, place: path, is_hashed: false });
        }
        is_linked
    }

    /// Adds `tree`, whose files were staged here or come from trees that this session has leased.
    /// The tree is not durable until a record names it.
    pub fn commit(self, tree: &Tree) -> Result<TreeHash, StoreError> {
        let files = self.files.locked();
        let move_in = |it: &Staged| self.blobs.move_in(&it.blob, &it.place, it.is_hashed);
        self.trees.add_with(tree, || files.par_iter().try_for_each(move_in))
    }

    fn keep(&self, blob: Blob, place: PathBuf) -> Blob {
        self.files.locked().push(Staged { blob, place, is_hashed: true });
        blob
    }
}

/// Gives a file the mode and the time that it has in the store.
fn normalise(path: &Path, mode: Mode) -> Result<(), StoreError> {
    fs::set_mode(path, stored_mode(mode).bits())?;
    fs::set_fixed_time(path)
}

/// Writes one new file, hashing it on the way.
pub struct BlobWriter<'a> {
    staging: &'a Staging<'a>,
    path: PathBuf,
    file: BufWriter<File>,
    mode: Mode,
    hasher: blake3::Hasher,
}

impl BlobWriter<'_> {
    pub fn finish(mut self) -> Result<Blob, StoreError> {
        self.file.flush().at("write", &self.path)?;
        normalise(&self.path, self.mode)?;
        let (hash, size) = (self.hasher.finalize().into(), self.hasher.count());
        Ok(self.staging.keep(Blob { hash, size, mode: self.mode }, self.path))
    }
}

impl Write for BlobWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write_all(bytes).at("write", &self.path)?;
        self.hasher.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(self.file.flush().at("write", &self.path)?)
    }
}
