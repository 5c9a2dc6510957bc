//! Stored files, checked against their hashes when they are read.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use crate::model::{Blob, BlobHash, Entry};
use crate::runtime::Locked;
use crate::store::dir::StoreDir;
use crate::store::error::StoreError;
use crate::store::fs::{self, At, Stamp};
use crate::store::layout::Area;

#[derive(Clone)]
pub struct Blobs {
    dir: Arc<StoreDir>,
    /// The blobs that this process has hashed, each with its stamp at that time.
    verified: Arc<Mutex<HashMap<Blob, Stamp>>>,
}

impl Blobs {
    pub(in crate::store) fn new(dir: Arc<StoreDir>) -> Self {
        Self { dir, verified: Arc::default() }
    }

    pub(in crate::store) fn path(&self, blob: &Blob) -> PathBuf {
        self.dir.blob_path(blob)
    }

    /// Streams a file's content, and fails at its end if it does not match its hash.
    pub fn copy_to(&self, blob: &Blob, to: &mut dyn io::Write) -> io::Result<u64> {
        io::copy(&mut self.open(blob)?, to)
    }

    /// Reads a file's content. The read that reaches its end fails if it does not match its hash.
    pub fn open(&self, blob: &Blob) -> Result<impl io::BufRead + use<>, StoreError> {
        let path = self.path(blob);
        let file = match File::open(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Err(StoreError::Damaged(path.clone()))
            }
            opened => opened.at("open", &path),
        }?;
        let reader = CheckedReader { file, path, blob: *blob, hasher: blake3::Hasher::new() };
        Ok(io::BufReader::with_capacity(fs::buffer_size(blob.size), reader))
    }

    /// Reads from the middle of a file, unchecked.
    pub fn open_at(&self, blob: &Blob, offset: u64) -> Result<impl io::BufRead, StoreError> {
        let mut file = self.open_unchecked(blob)?;
        io::Seek::seek(&mut file, io::SeekFrom::Start(offset)).at("read", &self.path(blob))?;
        Ok(io::BufReader::with_capacity(fs::buffer_size(blob.size), file))
    }

    pub fn open_unchecked(&self, blob: &Blob) -> Result<File, StoreError> {
        let path = self.path(blob);
        File::open(&path).at("open", &path)
    }

    pub fn contains(&self, blob: &Blob) -> bool {
        self.path(blob).symlink_metadata().is_ok_and(|metadata| fs::looks_intact(&metadata, blob))
    }

    /// Removes the file that `error` found damaged, so that a good copy can take its place.
    pub fn evict(&self, error: &StoreError) -> Result<(), StoreError> {
        match error {
            StoreError::Damaged(path) if path.starts_with(self.dir.area(Area::Blobs)) => {
                fs::remove(path)
            }
            _ => Ok(()),
        }
    }

    pub fn read(&self, blob: &Blob) -> Result<Vec<u8>, StoreError> {
        let mut bytes = Vec::new();
        self.copy_to(blob, &mut bytes).at("read", &self.path(blob))?;
        Ok(bytes)
    }

    /// Writes a checked copy of a file's content to `path`.
    pub fn copy_out(&self, blob: &Blob, path: &Path) -> Result<(), StoreError> {
        let copied = File::create(path).and_then(|mut file| self.copy_to(blob, &mut file));
        copied.map(drop).at("write", path)
    }

    /// Creates a checked copy of `entry` at `path`, which must not exist.
    pub fn copy_entry(&self, entry: &Entry, path: &Path) -> Result<(), StoreError> {
        match entry {
            Entry::Folder(_) => std::fs::create_dir(path).at("create", path),
            Entry::File(blob) => {
                self.copy_out(blob, path).and_then(|()| fs::set_mode(path, blob.mode.bits()))
            }
            Entry::Symlink(target) => fs::create_link(target, path),
        }
    }

    /// Fails unless the stored file matches its hash. It is read again only if its stamp changes.
    pub fn verify(&self, blob: &Blob) -> Result<(), StoreError> {
        let path = self.path(blob);
        // Taken before the file is read, so that a change in between shows next time.
        let stamp = fs::stamp(&path);
        if self.verified.locked().get(blob) == Some(&stamp) {
            return Ok(());
        }
        if !(self.contains(blob) && fs::hash_file(&path).is_ok_and(|it| it.0 == blob.hash)) {
            return Err(StoreError::Damaged(path));
        }
        self.verified.locked().insert(*blob, stamp);
        Ok(())
    }

    /// Moves `file` into the store, unless the blob is there. The caller holds the `GcLock`.
    pub(super) fn move_in(
        &self,
        blob: &Blob,
        file: &Path,
        is_hashed: bool,
    ) -> Result<(), StoreError> {
        if self.contains(blob) {
            return Ok(());
        }
        let path = self.path(blob);
        std::fs::rename(file, &path)
            .or_else(|_| {
                path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
                std::fs::rename(file, &path)
            })
            .at("write", &path)?;
        if is_hashed {
            let stamp = fs::stamp(&path);
            self.verified.locked().insert(*blob, stamp);
        }
        Ok(())
    }
}

struct CheckedReader {
    file: File,
    path: PathBuf,
    blob: Blob,
    hasher: blake3::Hasher,
}

impl io::Read for CheckedReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(buffer)?;
        self.hasher.update(&buffer[..count]);
        let is_at_end = self.hasher.count() >= self.blob.size || count == 0 && !buffer.is_empty();
        if is_at_end && BlobHash::from(self.hasher.finalize()) != self.blob.hash {
            return Err(StoreError::Damaged(self.path.clone()).into());
        }
        Ok(count)
    }
}
