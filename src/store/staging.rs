//! Adding a tree: its new files gather in a scratch folder, and are moved in together.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use rayon::prelude::*;

use super::fs::{self, At};
use super::locks::Gate;
use super::{Area, Lease, Scratch, Store, StoreError, stored_mode};
use crate::model::{Blob, BlobHash, Mode, Tree, TreeHash};
use crate::runtime::Locked;

pub struct Staging<'s> {
    pub(super) store: &'s Store,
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

impl Store {
    pub fn stage(&self) -> Result<Staging<'_>, StoreError> {
        let scratch = self.scratch()?;
        Ok(self.staging(scratch.path().to_owned(), Some(scratch)))
    }

    /// In a folder that has no name which is a number.
    pub fn stage_in<'s>(&'s self, scratch: &'s Scratch) -> Staging<'s> {
        self.staging(scratch.path().to_owned(), None)
    }

    fn staging(&self, folder: PathBuf, _own_folder: Option<Scratch>) -> Staging<'_> {
        let (next_name, files, added_as_bytes) = Default::default();
        Staging { store: self, folder, _own_folder, next_name, files, added_as_bytes }
    }

    /// Adds a tree whose files all come from trees that this store has handed out.
    pub fn add_tree(&self, tree: &Tree) -> Result<TreeHash, StoreError> {
        self.commit(tree, &[])
    }

    /// Whether the store has `tree` with all its files. If so, `gc` now leaves it alone.
    pub fn hold_if_whole(&self, tree: &Tree) -> Result<bool, StoreError> {
        let (hash, _gate) = (tree.hash(), Gate::shared(&self.root)?);
        let is_whole = self.tree(hash).is_ok() && tree.files().all(|(_, it)| self.has_blob(it));
        self.session.lease(is_whole.then_some(Lease::Tree(hash))).map(|()| is_whole)
    }

    fn commit(&self, tree: &Tree, files: &[Staged]) -> Result<TreeHash, StoreError> {
        let manifest = tree.encode();
        let hash = TreeHash::of(&manifest);
        self.session.will_write()?;
        let _gate = Gate::shared(&self.root)?;
        self.session.lease([Lease::Tree(hash)])?;
        files.par_iter().try_for_each(|staged| self.move_in(staged))?;
        let path = self.path(Area::Trees, hash);
        if fs::read_if_present(&path)?.as_ref() != Some(&manifest) {
            self.write(&path, &manifest)?;
        }
        Ok(hash)
    }

    fn move_in(
        &self,
        Staged { blob, place: staged, is_hashed }: &Staged,
    ) -> Result<(), StoreError> {
        let path = self.blob_path(blob);
        if self.has_blob(blob) {
            return Ok(());
        }
        std::fs::rename(staged, &path)
            .or_else(|_| {
                path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
                std::fs::rename(staged, &path)
            })
            .at("write", &path)?;
        if *is_hashed {
            self.note_sound(blob);
        }
        Ok(())
    }
}

impl Staging<'_> {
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
            seal(&path, mode)?;
            self.added_as_bytes.locked().insert(self.keep(blob, path));
        }
        Ok(blob)
    }

    /// Takes over a file in one of the store's scratch folders, without copying it.
    pub fn adopt(&self, path: PathBuf, mode: Mode) -> Result<Blob, StoreError> {
        seal(&path, mode)?;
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

    /// Holds on to the store's own copy of a file, if it has one.
    pub fn reuse(&self, blob: &Blob) -> bool {
        let path = self.fresh_path();
        let is_linked = std::fs::hard_link(self.store.blob_path(blob), &path).is_ok()
            && path.metadata().is_ok_and(|metadata| fs::looks_intact(&metadata, blob));
        if is_linked {
            self.files.locked().push(Staged { blob: *blob, place: path, is_hashed: false });
        }
        is_linked
    }

    /// Adds `tree`, whose files were staged here or come from trees that the store has handed
    /// out. It is not durable until a record names it.
    pub fn commit(self, tree: &Tree) -> Result<TreeHash, StoreError> {
        let files = self.files.locked();
        self.store.commit(tree, &files)
    }

    fn keep(&self, blob: Blob, place: PathBuf) -> Blob {
        self.files.locked().push(Staged { blob, place, is_hashed: true });
        blob
    }
}

fn seal(path: &Path, mode: Mode) -> Result<(), StoreError> {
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
        seal(&self.path, self.mode)?;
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
