//! The recorded changes of one build, in order, each by the path that its file had at the time.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nix::sys::stat::{SFlag, fstat};

use super::caller::{Renaming, is_kind, own_link, place_of};
use super::commands::CopiedFile;
use super::folder_groups::FolderGroups;
use crate::model::{ExactPath, TreePath};
use crate::sandbox::spec::{Change, ChangedFile};

/// No file is moved from these into the output.
const READ_ONLY_FOLDERS: [&str; 3] = ["/dev", "/in", "/proc"];
/// It starts empty and is no output, but a file may be moved out of it.
const SCRATCH_FOLDER: &str = "/tmp";

#[derive(Default)]
pub struct Journal {
    pub changes: Vec<ChangedFile>,
    /// Each thread's last rename that the kernel may have refused: of a folder of the base, or across
    /// mounts. `mv` then copies and removes each file.
    copying: HashMap<u32, Renaming>,
    /// The old and the new path of the file that each thread has renamed last.
    last_renamed: HashMap<u32, [PathBuf; 2]>,
    /// The threads that run a `cp` whose copies are in `changes`.
    copiers: HashSet<u32>,
    folder_groups: FolderGroups,
    /// Whether a file in the scratch folder may have attributes. Most builds never get here.
    is_watching_scratch: bool,
}

impl Journal {
    pub fn add(&mut self, thread: u32, file: &OwnedFd, change: Change) {
        let Ok(place) = place_of(file) else { return };
        let (only_resets, is_search) =
            (change.only_resets(), matches!(change, Change::Searched(_)));
        self.is_watching_scratch |= !only_resets && !is_search && place.starts_with(SCRATCH_FOLDER);
        // A copy gets the owner and the mode that its maker sees, which are not the real ones.
        if !self.matters(&place) && !is_search || only_resets && self.is_copying(thread, &place) {
            return;
        }
        if is_kind(file, SFlag::S_IFDIR) && self.folder_groups.add(&place, &change) {
            self.keep_groups_in(file);
        }
        self.push(&place, change);
    }

    /// Notes the entries of a folder whose group or setgid bit is about to change. They keep the group that they have.
    pub fn keep_groups_in(&mut self, folder: &OwnedFd) {
        let Some(place) = place_of(folder).ok().filter(|it| self.matters(it)) else { return };
        for entry in fs::read_dir(own_link(folder)).into_iter().flatten().flatten() {
            self.push(&place.join(entry.file_name()), Change::Exists);
        }
    }

    /// For a folder that is about to be made.
    pub fn add_ahead(&mut self, place: &Path, change: Change) {
        if self.matters(place) {
            self.push(place, change);
        }
    }

    pub fn add_rename(&mut self, thread: u32, rename: Renaming) {
        let Renaming { source, from, to, replaced, crosses_mounts } = &rename;
        // GNU mv also tries to rename what is in a folder that it copies.
        if self.is_copying(thread, to) || !self.matters(from) && !self.matters(to) {
            return;
        }
        self.is_watching_scratch |= to.starts_with(SCRATCH_FOLDER);
        if is_kind(source, SFlag::S_IFDIR) {
            self.folder_groups.forget();
        }
        let last = self.last_renamed.remove(&thread);
        if is_kind(source, SFlag::S_IFREG) {
            // `sed -i.bak` has just moved the old file aside. `ln -f` renames a link, not a new file.
            let backup = last.filter(|[old, _]| old == to).map(|[_, backup]| backup);
            let replaces_file = replaced.as_ref().is_some_and(|it| is_kind(it, SFlag::S_IFREG));
            if let Some(old) = replaces_file.then(|| to.clone()).or(backup)
                && fstat(source).is_ok_and(|it| it.st_nlink == 1)
            {
                self.relate(from, Change::Succeeds, &old);
            }
            self.last_renamed.insert(thread, [from.clone(), to.clone()]);
        }
        self.relate(
            to,
            if *crosses_mounts { Change::MovedAcross } else { Change::MovedFrom },
            from,
        );
        if *crosses_mounts || is_kind(source, SFlag::S_IFDIR) {
            self.copying.retain(|_, it| it.is_pending());
            self.copying.insert(thread, rename);
        }
    }

    /// For a hard link or an exchange, which cannot cross mounts.
    pub fn add_pair(&mut self, to: &Path, change: fn(ExactPath) -> Change, from: &Path) {
        self.is_watching_scratch |= to.starts_with(SCRATCH_FOLDER);
        self.folder_groups.forget();
        if self.matters(to) {
            self.relate(to, change, from);
        }
    }

    /// `thread` is about to make these copies.
    pub fn add_copies(&mut self, thread: u32, copies: Vec<CopiedFile>) {
        for CopiedFile { from, to, is_merged, losses } in copies {
            if is_merged {
                self.folder_groups.forget();
            }
            self.copiers.insert(thread);
            self.is_watching_scratch |=
                self.may_have_attributes(&from) && to.starts_with(SCRATCH_FOLDER);
            self.relate(&to, Change::CopiedFrom, &from);
            losses.into_iter().for_each(|change| self.push(&to, change));
        }
    }

    /// `thread` starts a program, which has nothing to do with what the thread has done before.
    pub fn forget_thread(&mut self, thread: u32) {
        self.copiers.remove(&thread);
        self.copying.remove(&thread);
        self.last_renamed.remove(&thread);
    }

    pub fn may_have_attributes(&self, place: &Path) -> bool {
        self.matters(place) || place.starts_with("/in")
    }

    /// Whether a change to a file there may end up in the output.
    fn matters(&self, place: &Path) -> bool {
        !READ_ONLY_FOLDERS.iter().any(|it| place.starts_with(it))
            && (self.is_watching_scratch || !place.starts_with(SCRATCH_FOLDER))
    }

    /// Whether `thread` is making a copy at `place` that is already in `changes`.
    pub fn is_copying(&self, thread: u32, place: &Path) -> bool {
        let is_moving = |it: &Renaming| place.starts_with(&it.to) && it.is_pending();
        self.copiers.contains(&thread) || self.copying.get(&thread).is_some_and(is_moving)
    }

    fn relate(&mut self, place: &Path, change: fn(ExactPath) -> Change, other: &Path) {
        if let Some(other) = in_tree(other) {
            self.push(place, change(other));
        }
    }

    fn push(&mut self, place: &Path, change: Change) {
        self.changes.extend(in_tree(place).map(|path| ChangedFile { path, change }));
    }
}

pub fn in_tree(place: &Path) -> Option<ExactPath> {
    TreePath::parse(place.as_os_str().as_bytes().strip_prefix(b"/")?).ok().map(ExactPath)
}
