//! Writing a tree out as real files.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::path::Path;

use rayon::prelude::*;
use rustix::fs::{Timespec, XattrFlags};

use super::fs::{self, At, FIXED_TIMESPEC};
use super::{Area, Scratch, Store, StoreError, stored_mode};
use crate::model::{Blob, Entry, Mode, Tree};

const METACOPY: &str = "user.overlay.metacopy";
const REDIRECT: &str = "user.overlay.redirect";

/// A redirect's attributes take a block of the disk, so a file that fits into one is copied.
const LARGEST_COPIED: u64 = 4096;

/// How a folder shares its files' content with the store.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sharing {
    /// A reflink where the file system can make one.
    Copy,
    HardLink,
    /// A file of the right size with no data, whose attributes tell overlayfs which blob to read
    /// in its place. Unlike a hard link, it is an inode of its own with one name.
    Redirect,
}

impl Sharing {
    /// The cheapest way that a build cannot tell from a copy. Since Linux 6.16, a user namespace
    /// may mount an overlay with redirects.
    pub fn for_sandboxes() -> Self {
        let system = rustix::system::uname();
        let release = system.release().to_string_lossy();
        let numbers =
            release.split(|c: char| !c.is_ascii_digit()).map_while(|it| it.parse::<u32>().ok());
        if numbers.ge([6, 16]) { Self::Redirect } else { Self::Copy }
    }
}

impl Store {
    /// Makes `tree` appear at `path`, unless someone else gets there first.
    pub(super) fn write_out(
        &self,
        tree: &Tree,
        path: &Path,
        sharing: Sharing,
    ) -> Result<(), StoreError> {
        let draft = self.write_to_scratch(tree, sharing, FIXED_TIMESPEC)?;
        self.session.will_write()?;
        match std::fs::rename(draft.path(), path) {
            Err(_) if path.is_dir() => return Ok(()),
            renamed => renamed.at("create", path)?,
        }
        let stamps = self.stamps_of(path, tree);
        // Asked again after the stamps were taken. It reads only what has changed since.
        if self.require_all_sound(tree).is_ok() {
            self.keep_stamps(path, &stamps);
        }
        Ok(())
    }

    /// Files are dated `time`, and folders and links 1980.
    pub(super) fn write_to_scratch(
        &self,
        tree: &Tree,
        sharing: Sharing,
        time: Timespec,
    ) -> Result<Scratch, StoreError> {
        let draft = self.scratch()?;
        let folders = || {
            tree.iter().filter_map(|(path, entry)| match entry {
                Entry::Folder(mode) => Some((draft.join(path.as_path()), *mode)),
                _ => None,
            })
        };
        folders().try_for_each(|(place, _)| std::fs::create_dir(&place).at("create", &place))?;

        let mut linked = HashSet::new();
        let mut sharing_of = |entry: &Entry| match (entry, sharing) {
            (Entry::File(blob), Sharing::Redirect) if blob.size > LARGEST_COPIED => sharing,
            // Repeats get inodes of their own, as in the tree. Empty files would soon reach the
            // limit on links.
            (Entry::File(blob), Sharing::HardLink)
                if blob.size > 0 && stored_mode(blob.mode) == blob.mode && linked.insert(*blob) =>
            {
                sharing
            }
            _ => Sharing::Copy,
        };
        let leaves = Vec::from_iter(tree.iter().map(|(path, it)| (path, it, sharing_of(it))));
        leaves.into_par_iter().try_for_each(|(path, entry, sharing)| {
            let place = draft.join(path.as_path());
            match entry {
                Entry::Folder(_) => Ok(()),
                Entry::File(blob) => self.place_file(blob, &place, sharing, time),
                Entry::Symlink(target) => {
                    fs::create_link(target, &place)?;
                    fs::set_fixed_time(&place)
                }
            }
        })?;
        self.require_all_sound(tree)?;

        // Innermost first, since a folder's mode may shut us out of it.
        for (place, mode) in folders().rev().chain([(draft.path().to_owned(), Mode::FOLDER)]) {
            fs::set_fixed_time(&place)?;
            fs::set_mode(&place, mode.bits())?;
        }
        Ok(draft)
    }

    fn require_all_sound(&self, tree: &Tree) -> Result<(), StoreError> {
        let blobs: HashSet<_> = tree.files().map(|(_, blob)| blob).collect();
        blobs.into_par_iter().try_for_each(|blob| self.require_sound(blob))
    }

    fn place_file(
        &self,
        blob: &Blob,
        place: &Path,
        sharing: Sharing,
        time: Timespec,
    ) -> Result<(), StoreError> {
        let stored = self.blob_path(blob);
        if !self.has_blob(blob) {
            return Err(StoreError::Damaged(stored));
        }
        if sharing == Sharing::HardLink {
            match std::fs::hard_link(&stored, place) {
                Err(error) if error.kind() == io::ErrorKind::TooManyLinks => {}
                linked => return linked.at("create", place),
            }
        }
        let fill = |mut file: File| {
            if sharing != Sharing::Redirect {
                // Between files this is `copy_file_range`, which makes a reflink where it can.
                return io::copy(&mut File::open(&stored)?, &mut file).map(drop);
            }
            for (name, value) in [(METACOPY, ""), (REDIRECT, &self.redirect_of(blob))] {
                rustix::fs::fsetxattr(&file, name, value.as_bytes(), XattrFlags::empty())?;
            }
            file.set_len(blob.size)
        };
        File::create_new(place).and_then(fill).at("write", place)?;
        fs::set_time(place, time)?;
        fs::set_mode(place, blob.mode.bits())
    }

    /// The blob's path from the root of the overlay's data layer.
    fn redirect_of(&self, blob: &Blob) -> String {
        let path = self.blob_path(blob);
        format!("/{}", path.strip_prefix(self.area(Area::Blobs)).unwrap_or(&path).display())
    }

    pub(super) fn redirects_to(&self, place: &Path, blob: &Blob) -> bool {
        let has = |name: &str, wanted: &str| {
            let mut value = [0; 128];
            let length = rustix::fs::lgetxattr(place, name, &mut value);
            length.is_ok_and(|length| value[..length] == *wanted.as_bytes())
        };
        has(METACOPY, "") && has(REDIRECT, &self.redirect_of(blob))
    }
}
