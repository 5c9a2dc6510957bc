//! Reading stored files, checked against their hashes.

use std::fs::File;
use std::io;
use std::path::PathBuf;

use super::fs::{self, At};
use super::{Area, Store, StoreError};
use crate::model::{Blob, BlobHash};

impl Store {
    /// Streams a file's content, and fails at its end if it does not match its hash.
    pub fn copy_blob(&self, blob: &Blob, to: &mut dyn io::Write) -> io::Result<u64> {
        io::copy(&mut self.open_blob(blob)?, to)
    }

    /// Reads a file's content. The read that reaches its end fails if it does not match its hash.
    pub fn open_blob(&self, blob: &Blob) -> Result<impl io::BufRead + use<>, StoreError> {
        let path = self.blob_path(blob);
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
    pub fn open_blob_at(&self, blob: &Blob, offset: u64) -> Result<impl io::BufRead, StoreError> {
        let mut file = self.open_unchecked(blob)?;
        io::Seek::seek(&mut file, io::SeekFrom::Start(offset)).at("read", &self.blob_path(blob))?;
        Ok(io::BufReader::with_capacity(fs::buffer_size(blob.size), file))
    }

    pub fn open_unchecked(&self, blob: &Blob) -> Result<File, StoreError> {
        let path = self.blob_path(blob);
        File::open(&path).at("open", &path)
    }

    pub fn has_blob(&self, blob: &Blob) -> bool {
        self.blob_path(blob)
            .symlink_metadata()
            .is_ok_and(|metadata| fs::looks_intact(&metadata, blob))
    }

    /// Removes the file that `error` found damaged, so that a sound copy can take its place.
    pub fn evict(&self, error: &StoreError) -> Result<(), StoreError> {
        match error {
            StoreError::Damaged(path) if path.starts_with(self.area(Area::Blobs)) => {
                fs::remove(path)
            }
            _ => Ok(()),
        }
    }

    pub fn read_blob(&self, blob: &Blob) -> Result<Vec<u8>, StoreError> {
        let mut bytes = Vec::new();
        self.copy_blob(blob, &mut bytes).at("read", &self.blob_path(blob))?;
        Ok(bytes)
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
