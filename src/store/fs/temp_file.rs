//! Temporary files and folders, and atomic writes.
//!
//! Unlike with the tempfile crate, a temporary file's name is derived from its target's name, and
//! the file is locked while it is written. So a file that a killed run left behind is removed on
//! the next write to the same target.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::ops::{self as fs, At};
use crate::model::{BlobHash, Cancelled};
use crate::runtime::lock_exclusive;
use crate::store::error::StoreError;

pub const TEMP_PREFIX: &str = ".rdrv";

/// Replaces a file so that a crash leaves either the old content or the new.
pub fn write_durably(path: &Path, bytes: &[u8]) -> Result<(), StoreError> {
    TempFile::of(path)?.finish_with(bytes)
}

/// A file that replaces its target when finished, and is removed if dropped before.
pub struct TempFile {
    pub file: File,
    path: PathBuf,
    target: PathBuf,
}

impl TempFile {
    pub fn of(target: &Path) -> Result<Self, StoreError> {
        Self::in_folder(target.parent().unwrap_or(target), target)
    }

    /// `folder` is on the file system of `target`. Waits for any other writer of `target`.
    pub fn in_folder(folder: &Path, target: &Path) -> Result<Self, StoreError> {
        let name = BlobHash::of(target.file_name().unwrap_or_default().as_encoded_bytes());
        let user = nix::unistd::geteuid();
        let path = folder.join(format!("{TEMP_PREFIX}-{user}-{name:.16}"));
        let file = create_locked(&path).at("write", target)?;
        Ok(Self { file, path, target: target.to_owned() })
    }

    /// Its errors name the target, even if they pass through code that reads other files.
    pub fn writer(&self) -> impl Write {
        fs::NamedWriter { writer: &self.file, path: &self.target }
    }

    /// Returns the file's size.
    pub fn finish(self) -> Result<u64, StoreError> {
        let finish = || {
            self.file.sync_all()?;
            std::fs::rename(&self.path, &self.target)?;
            self.file.metadata().map(|it| it.len())
        };
        finish().at("write", &self.target)
    }

    pub fn finish_with(mut self, bytes: &[u8]) -> Result<(), StoreError> {
        self.file.write_all(bytes).at("write", &self.target)?;
        self.finish().map(drop)
    }
}

impl Drop for TempFile {
    fn drop(&mut self) {
        if is_at(&self.file, &self.path) {
            let _ = std::fs::remove_file(&self.path);
        }
    }
}

/// A folder that is removed when dropped.
pub struct Scratch(pub(in crate::store) PathBuf);

impl Scratch {
    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn join(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.join(name)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // What remains is removed with the session's folder, or on the next write to the target.
        let _ = fs::remove(&self.0);
    }
}

/// A temporary folder beside its target, removed when dropped. A [`TempFile`] holds its lock.
pub struct TempFolder {
    // Dropped in this order, so that the lock outlasts the folder.
    folder: Scratch,
    _lock: TempFile,
}

impl TempFolder {
    pub fn of(target: &Path) -> Result<Self, StoreError> {
        let lock = TempFile::of(target)?;
        let path = lock.path.with_extension("folder");
        fs::remove(&path)?;
        std::fs::create_dir(&path).at("create", &path)?;
        Ok(Self { folder: Scratch(path), _lock: lock })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

/// Creates and locks a new file at `path`. Only the holder of a file's lock may unlink the file.
fn create_locked(path: &Path) -> io::Result<File> {
    loop {
        let (file, is_new) = match File::create_new(path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists && !path.is_symlink() => {
                let Some(found) = fs::if_present(File::options().write(true).open(path))? else {
                    continue;
                };
                (found, false)
            }
            created => (created?, true),
        };
        match lock_exclusive(&file) {
            Err(error) if error.get_ref().is_some_and(|it| it.is::<Cancelled>()) => {
                return Err(error);
            }
            // On a file system without locks, two writers of one file race.
            _ => {}
        }
        match (is_at(&file, path), is_new) {
            (true, true) => return Ok(file),
            (true, false) => drop(fs::if_present(std::fs::remove_file(path))?),
            (false, _) => {}
        }
    }
}

fn is_at(file: &File, path: &Path) -> bool {
    let found = file.metadata().ok().zip(path.symlink_metadata().ok());
    found.is_some_and(|(ours, theirs)| ours.ino() == theirs.ino())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_leftover_temporary_file_is_removed_on_the_next_write() {
        let folder = tempfile::tempdir().unwrap();
        let target = folder.path().join("file");
        let path = TempFile::of(&target).unwrap().path.clone();
        assert!(!path.exists());
        std::fs::write(&path, "half of a longer text").unwrap();
        write_durably(&target, b"whole").unwrap();
        assert_eq!(fs::list(folder.path()).unwrap(), ["file"]);
        assert_eq!(std::fs::read(&target).unwrap(), b"whole");
    }

    #[test]
    fn writers_of_one_file_take_turns() {
        let folder = tempfile::tempdir().unwrap();
        let target = &folder.path().join("file");
        crate::runtime::parallel_map(&Vec::from_iter(0..64u8), |&byte| {
            write_durably(target, &vec![byte; 100 + usize::from(byte)]).unwrap();
            let found = std::fs::read(target).unwrap();
            assert_eq!(found, vec![found[0]; 100 + usize::from(found[0])]);
        });
        assert_eq!(fs::list(folder.path()).unwrap(), ["file"]);
    }
}
