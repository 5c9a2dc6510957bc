//! Writing a tree out as real files.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::fs::{self, At};
use super::{Area, Store, StoreError, stored_mode};
use crate::model::{Blob, Entry, Mode, Tree, TreeHash};

impl Store {
    /// The tree as a folder of hard links, to be seen only through a read-only mount.
    pub fn checkout(&self, hash: TreeHash) -> Result<PathBuf, StoreError> {
        let path = self.path(Area::Checkouts, hash);
        if !path.exists() {
            self.write_out(&self.tree(hash)?, &path, true)?;
            self.sound.add_checkout(hash);
        }
        Ok(path)
    }

    /// Makes `tree` appear at `path`, unless someone else gets there first.
    pub(super) fn write_out(
        &self,
        tree: &Tree,
        path: &Path,
        may_link: bool,
    ) -> Result<(), StoreError> {
        let draft = self.scratch()?;
        let folders = || {
            tree.iter().filter_map(|(path, entry)| match entry {
                Entry::Folder(mode) => Some((draft.join(path.as_path()), *mode)),
                _ => None,
            })
        };
        folders().try_for_each(|(place, _)| std::fs::create_dir(&place).at("create", &place))?;

        // Repeats get inodes of their own, because `#pragma once` and the dynamic loader take two
        // names of one inode for one file. Empty files would soon reach the limit on links.
        let mut linked = HashSet::new();
        let mut can_link = |blob: &Blob| {
            may_link && blob.size > 0 && stored_mode(blob.mode) == blob.mode && linked.insert(*blob)
        };
        let leaves: Vec<_> = tree
            .iter()
            .map(|(path, entry)| {
                (path, entry, matches!(entry, Entry::File(blob) if can_link(blob)))
            })
            .collect();
        leaves.into_par_iter().try_for_each(|(path, entry, as_link)| {
            let place = draft.join(path.as_path());
            match entry {
                Entry::Folder(_) => Ok(()),
                Entry::File(blob) => self.place_file(blob, &place, as_link),
                Entry::Symlink(target) => {
                    fs::create_link(target, &place)?;
                    fs::set_fixed_time(&place)
                }
            }
        })?;

        // Innermost first, since a folder's mode may shut us out of it.
        for (place, mode) in folders().rev().chain([(draft.path().to_owned(), Mode::FOLDER)]) {
            fs::set_fixed_time(&place)?;
            fs::set_mode(&place, mode.bits())?;
        }
        self.session.will_write()?;
        match std::fs::rename(draft.path(), path) {
            Ok(()) => _ = self.marking(path, || true),
            Err(_) if path.is_dir() => {}
            failed => failed.at("create", path)?,
        }
        Ok(())
    }

    fn place_file(&self, blob: &Blob, place: &Path, as_link: bool) -> Result<(), StoreError> {
        let stored = self.blob_path(blob);
        self.require_sound(blob)?;
        if as_link {
            match std::fs::hard_link(&stored, place) {
                Err(error) if error.kind() == io::ErrorKind::TooManyLinks => {}
                linked => return linked.at("create", place),
            }
        }
        // Between files this is `copy_file_range`, which makes a reflink where it can.
        let mut source = File::open(&stored).at("open", &stored)?;
        File::create_new(place)
            .and_then(|mut copy| io::copy(&mut source, &mut copy))
            .at("write", place)?;
        fs::set_fixed_time(place)?;
        fs::set_mode(place, blob.mode.bits())
    }
}
