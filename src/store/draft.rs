//! Writing a file so that it appears whole or not at all.
//!
//! A draft's name follows from its file's, and it is locked while it is written. So the draft that
//! a killed run leaves is removed by the next run that writes that file.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::fs::{self, At, DRAFT_PREFIX};
use super::{Scratch, StoreError};
use crate::model::BlobHash;

/// Removed when dropped, unless it was finished.
pub struct Draft {
    pub file: File,
    place: PathBuf,
    target: PathBuf,
}

impl Draft {
    pub fn of(target: &Path) -> Result<Self, StoreError> {
        Self::in_folder(target.parent().unwrap_or(target), target)
    }

    /// `folder` is on the file system of `target`. Waits for anyone else who is writing it.
    pub fn in_folder(folder: &Path, target: &Path) -> Result<Self, StoreError> {
        let name = BlobHash::of(target.file_name().unwrap_or_default().as_encoded_bytes());
        let user = rustix::process::geteuid().as_raw();
        let place = folder.join(format!("{DRAFT_PREFIX}-{user}-{name:.16}"));
        let file = claim(&place).at("write", target)?;
        Ok(Self { file, place, target: target.to_owned() })
    }

    /// Its errors name the file, also where they pass through code that reads other files.
    pub fn writer(&self) -> impl Write {
        fs::NamedWriter { writer: &self.file, path: &self.target }
    }

    /// Returns the file's size.
    pub fn finish(self) -> Result<u64, StoreError> {
        let finish = || {
            self.file.sync_all()?;
            std::fs::rename(&self.place, &self.target)?;
            self.file.metadata().map(|it| it.len())
        };
        finish().at("write", &self.target)
    }

    pub fn finish_with(mut self, bytes: &[u8]) -> Result<(), StoreError> {
        self.file.write_all(bytes).at("write", &self.target)?;
        self.finish().map(drop)
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if is_at(&self.file, &self.place) {
            let _ = std::fs::remove_file(&self.place);
        }
    }
}

/// The same for a folder, whose lock is held on a draft file beside it. Removed when dropped.
pub struct DraftFolder {
    // Dropped in this order, so that the lock outlasts the folder.
    folder: Scratch,
    _turn: Draft,
}

impl DraftFolder {
    pub fn of(target: &Path) -> Result<Self, StoreError> {
        let turn = Draft::of(target)?;
        let place = turn.place.with_extension("folder");
        fs::remove(&place)?;
        std::fs::create_dir(&place).at("create", &place)?;
        Ok(Self { folder: Scratch(place), _turn: turn })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

/// A new file at `place`. Only who holds the lock on the file there may take its name away.
fn claim(place: &Path) -> io::Result<File> {
    loop {
        let (file, is_new) = match File::create_new(place) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists && !place.is_symlink() => {
                let Some(found) = fs::if_present(File::options().write(true).open(place))? else {
                    continue;
                };
                (found, false)
            }
            created => (created?, true),
        };
        // A file system without locks leaves two writers of one file to race.
        let _ = file.lock();
        match (is_at(&file, place), is_new) {
            (true, true) => return Ok(file),
            (true, false) => drop(fs::if_present(std::fs::remove_file(place))?),
            (false, _) => {}
        }
    }
}

fn is_at(file: &File, place: &Path) -> bool {
    let found = file.metadata().ok().zip(place.symlink_metadata().ok());
    found.is_some_and(|(ours, theirs)| ours.ino() == theirs.ino())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_draft_of_a_killed_run_goes_with_the_next_write() {
        let folder = tempfile::tempdir().unwrap();
        let target = folder.path().join("file");
        let place = Draft::of(&target).unwrap().place.clone();
        assert!(!place.exists());
        std::fs::write(&place, "half of a longer text").unwrap();
        fs::write_durably(&target, b"whole").unwrap();
        assert_eq!(fs::list(folder.path()).unwrap(), ["file"]);
        assert_eq!(std::fs::read(&target).unwrap(), b"whole");
    }

    #[test]
    fn writers_of_one_file_take_turns() {
        let folder = tempfile::tempdir().unwrap();
        let target = &folder.path().join("file");
        crate::runtime::parallel_map(&Vec::from_iter(0..64u8), |&byte| {
            fs::write_durably(target, &vec![byte; 100 + usize::from(byte)]).unwrap();
            let found = std::fs::read(target).unwrap();
            assert_eq!(found, vec![found[0]; 100 + usize::from(found[0])]);
        });
        assert_eq!(fs::list(folder.path()).unwrap(), ["file"]);
    }
}
