//! The recorded changes of one build, and where their files have gone since.

use std::collections::{HashMap, HashSet, VecDeque};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::stat::{SFlag, fstat};

use super::caller::{is_kind, own_link, place_of};
use super::commands::CopiedFile;
use crate::model::{ExactPath, SETGID, TreePath};
use crate::sandbox::spec::{Change, ChangedFile};

/// No file is moved from these into the output.
const READ_ONLY_FOLDERS: [&str; 3] = ["/dev", "/in", "/proc"];
/// It starts empty and is no output, but a file may be moved out of it.
const SCRATCH_FOLDER: &str = "/tmp";
/// Each is a mount of its own, so a move into or out of it copies.
const WRITABLE_MOUNTS: [&str; 2] = ["/src", SCRATCH_FOLDER];
/// Descriptors that are left for the helper's other work.
const SPARE_DESCRIPTORS: u64 = 64;

#[derive(Default)]
pub struct Journal {
    /// The newest changes. An open file shows where it has been moved to, and dpkg moves every file.
    open: VecDeque<OpenChange>,
    max_open: usize,
    /// The older changes and the renames. A rename holds for the changes before it.
    settled: Vec<ChangedFile>,
    /// The renames that the kernel may have refused: of a folder of the base, or across mounts.
    /// `mv` then copies and deletes. Each old path has the places of its renames in `settled`.
    copied: HashMap<TreePath, Vec<usize>>,
    /// The last of those.
    copying: Option<Rename>,
    /// For each path that was removed, the place of its last removal in `settled`.
    removed: HashMap<TreePath, usize>,
    /// For each name that was linked, the length of `settled` since when its file has had that name.
    linked: HashMap<TreePath, usize>,
    /// Changes through names that are gone, of files that have others. Each belongs at its place in `settled`.
    late: Vec<(usize, ChangedFile)>,
    /// The threads that run a `cp` whose copies are in `settled`.
    copiers: HashSet<u32>,
    /// Whether a move or a `cp` may have copied files. Until then, the overlay itself shows which
    /// folders have been made anew.
    pub has_copies: bool,
    /// Whether a file in the scratch folder may have attributes. Most builds never get here.
    is_watching_scratch: bool,
}

pub struct Rename {
    pub thread: u32,
    pub source: OwnedFd,
    pub from: PathBuf,
    pub to: PathBuf,
}

struct OpenChange {
    file: OwnedFd,
    change: Change,
    /// The length of `settled` when the change was made.
    since: usize,
    /// For capabilities, the hash of the file that got them.
    content: Option<blake3::Hash>,
}

impl Journal {
    pub fn new() -> io::Result<Self> {
        let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
        let most = setrlimit(Resource::RLIMIT_NOFILE, hard, hard).map_or(soft, |()| hard);
        Ok(Self { max_open: most.saturating_sub(SPARE_DESCRIPTORS) as usize, ..Self::default() })
    }

    pub fn finish(mut self) -> Vec<ChangedFile> {
        // What a file inherits from one that it has replaced comes before its own changes.
        let still_exists =
            |it: &OpenChange| place_of(&it.file).is_ok_and(|it| deleted(&it).is_none());
        self.open.make_contiguous().sort_by_cached_key(still_exists);
        self.settle_down_to(0);
        let mut all = self.late;
        all.extend(self.settled.into_iter().enumerate());
        all.sort_by_key(|(place, _)| *place);
        all.into_iter().map(|(_, change)| change).collect()
    }

    /// Whether every change so far still has its file open.
    pub fn follows_all_files(&self) -> bool {
        self.open.len() < self.max_open
    }

    pub fn add(&mut self, thread: u32, file: OwnedFd, change: Change) {
        let Ok(place) = place_of(&file) else { return };
        let is_by_path = matches!(change, Change::Cleared(_) | Change::Removed);
        let only_resets = is_by_path || change.is_to_root();
        let is_search = matches!(change, Change::Searched(_));
        self.is_watching_scratch |= !only_resets && !is_search && place.starts_with(SCRATCH_FOLDER);
        // A copy gets the owner and the mode that its maker sees, which are not the real ones.
        let is_copy = || self.copiers.contains(&thread) || self.is_copying(thread, &place);
        if !self.matters(&place) && !is_search || only_resets && is_copy() {
            return;
        }
        let changes_group = match change {
            Change::Owner { gid, .. } => gid.is_some(),
            Change::Cleared(bits) => bits & SETGID != 0,
            _ => false,
        };
        if changes_group {
            self.keep_groups_in(&file);
        }
        if let Change::Removed = change {
            self.removed.extend(in_tree(&place).map(|it| (it, self.settled.len())));
        }
        if is_by_path {
            return self.settle(in_tree(&place), change);
        }
        let is_grant = matches!(&change, Change::Capability(value) if !value.is_empty());
        let content = is_grant.then(|| hash_of(&file)).flatten();
        self.open.push_back(OpenChange { file, change, since: self.settled.len(), content });
        self.settle_down_to(self.max_open);
    }

    /// Notes the entries of a folder whose group or setgid bit is about to change. They keep the
    /// group that they have. Does nothing for other files.
    pub fn keep_groups_in(&mut self, file: &OwnedFd) {
        let place = is_kind(file, SFlag::S_IFDIR).then(|| place_of(file).ok()).flatten();
        let Some(place) = place.filter(|it| self.matters(it)) else { return };
        for entry in fs::read_dir(own_link(file)).into_iter().flatten().flatten() {
            self.add_birth(&place.join(entry.file_name()), &place);
        }
    }

    fn add_birth(&mut self, place: &Path, folder: &Path) {
        if let Some(folder) = in_tree(folder) {
            self.settle(in_tree(place), Change::MadeIn(ExactPath(folder)));
        }
    }

    pub fn add_rename(&mut self, rename: Rename) {
        let Rename { thread, source, from, to } = &rename;
        let (Some(old), true) = (in_tree(from), self.matters(from) || self.matters(to)) else {
            return;
        };
        self.is_watching_scratch |= to.starts_with(SCRATCH_FOLDER);
        let crosses_mounts =
            WRITABLE_MOUNTS.iter().any(|it| from.starts_with(it) != to.starts_with(it));
        let may_copy = crosses_mounts || is_kind(source, SFlag::S_IFDIR);
        if may_copy {
            self.has_copies = true;
            self.copied.entry(old.clone()).or_default().push(self.settled.len());
        }
        let is_linked = self.linked.remove(&old).is_some();
        self.settle(in_tree(to), Change::MovedFrom(ExactPath(old)));
        self.linked.extend(in_tree(to).filter(|_| is_linked).map(|it| (it, self.settled.len())));
        // GNU mv also tries to rename what is in a folder that it copies.
        if may_copy && !self.is_copying(*thread, to) {
            self.copying = Some(rename);
        }
    }

    pub fn add_link(&mut self, from: &Path, to: &Path) {
        if let (Some(from), Some(to), true) = (in_tree(from), in_tree(to), self.matters(to)) {
            self.settle(Some(to.clone()), Change::LinkedFrom(ExactPath(from.clone())));
            self.linked.extend([from, to].map(|it| (it, self.settled.len())));
        }
    }

    /// `thread` is about to make these copies.
    pub fn add_copies(&mut self, thread: u32, copies: Vec<CopiedFile>) {
        let (copies, plain): (Vec<_>, Vec<_>) =
            copies.into_iter().partition(|it| self.may_have_attributes(&it.from));
        for CopiedFile { to, .. } in plain {
            self.add_birth(&to, Path::new("/"));
        }
        if copies.is_empty() {
            return;
        }
        self.has_copies = true;
        self.copiers.insert(thread);
        let mut unsettled = HashMap::<_, Vec<_>>::new();
        let may_have_changed = copies.iter().any(|it| self.matters(&it.from));
        for open in self
            .open
            .iter()
            .filter(|it| may_have_changed && !matches!(it.change, Change::Searched(_)))
        {
            unsettled.entry(self.path_of(open)).or_default().push(open.change.clone());
        }
        for CopiedFile { from, to, losses } in copies {
            let Some(from) = in_tree(&from) else { continue };
            self.is_watching_scratch |= to.starts_with(SCRATCH_FOLDER);
            let own = unsettled.get(&Some(from.clone())).into_iter().flatten().cloned();
            for change in [Change::CopiedFrom(ExactPath(from))].into_iter().chain(own).chain(losses)
            {
                self.settle(in_tree(&to), change);
            }
        }
    }

    /// `thread` starts a program, so it is no longer a `cp`, if it ever was.
    pub fn end_copies(&mut self, thread: u32) {
        self.copiers.remove(&thread);
    }

    pub fn may_have_attributes(&self, place: &Path) -> bool {
        self.matters(place) || place.starts_with("/in")
    }

    /// Whether a change to a file there may end up in the output.
    fn matters(&self, place: &Path) -> bool {
        !READ_ONLY_FOLDERS.iter().any(|it| place.starts_with(it))
            && (self.is_watching_scratch || !place.starts_with(SCRATCH_FOLDER))
    }

    /// A copy lasts while its source is in its old place.
    fn is_copying(&self, thread: u32, place: &Path) -> bool {
        self.copying.as_ref().is_some_and(|it| {
            it.thread == thread
                && place.starts_with(&it.to)
                && place_of(&it.source).is_ok_and(|now| now == it.from)
        })
    }

    fn settle_down_to(&mut self, count: usize) {
        while self.open.len() > count
            && let Some(open) = self.open.pop_front()
        {
            // As in Linux, a write removes capabilities. The time does not show a write, since tar sets it later.
            let is_void = open.content.is_some() && hash_of(&open.file) != open.content;
            if is_void {
                continue;
            }
            match self.former_name_of(&open) {
                Some((at, path)) => {
                    self.late
                        .push((at, ChangedFile { path: ExactPath(path), change: open.change }));
                }
                None => self.settle(self.path_of(&open), open.change),
            }
        }
    }

    /// If the file has outlived the name that it was changed by: a place in `settled` where it had that name.
    fn former_name_of(&self, open: &OpenChange) -> Option<(usize, TreePath)> {
        let name = in_tree(deleted(&place_of(&open.file).ok()?)?)?;
        let at = open.since.max(*self.linked.get(&name)?);
        (fstat(&open.file).ok()?.st_nlink > 0).then_some((at, name))
    }

    fn settle(&mut self, path: Option<TreePath>, change: Change) {
        self.settled.extend(path.map(|path| ChangedFile { path: ExactPath(path), change }));
    }

    /// A file that a rename replaces leaves its owner to its successor. Programs such as `useradd` and `sed`
    /// copy the old file's owner, and in a sandbox they see root's.
    fn path_of(&self, OpenChange { file, change, since, .. }: &OpenChange) -> Option<TreePath> {
        let place = place_of(file).ok()?;
        let Some(last) = deleted(&place) else { return in_tree(&place) };
        let last = in_tree(last)?;
        let outlasts_file = match change {
            Change::Owner { .. } => {
                is_kind(file, SFlag::S_IFREG) && self.removed.get(&last).is_none_or(|at| at < since)
            }
            other => matches!(other, Change::Searched(_)),
        };
        self.copy_of(&last, *since).or(outlasts_file.then_some(last))
    }

    /// Where the file is now, if a move after `since` has copied it from `path`.
    fn copy_of(&self, path: &TreePath, since: usize) -> Option<TreePath> {
        let moved = path.and_ancestors();
        let &first =
            moved.filter_map(|it| self.copied.get(&it)?.iter().find(|&&at| at >= since)).min()?;
        self.settled.get(first..)?.iter().try_fold(path.clone(), |path, later| {
            match &later.change {
                Change::MovedFrom(from) if let Some(rest) = path.strip_prefix(&from.0) => {
                    later.path.0.join(rest.as_bytes()).ok()
                }
                Change::Removed if path.starts_with(&later.path.0) => None,
                _ => Some(path),
            }
        })
    }
}

fn hash_of(file: &OwnedFd) -> Option<blake3::Hash> {
    let content = is_kind(file, SFlag::S_IFREG).then(|| File::open(own_link(file)))?.ok()?;
    Some(blake3::Hasher::new().update_reader(content).ok()?.finalize())
}

/// The last path of a file that has been deleted.
fn deleted(place: &Path) -> Option<&Path> {
    Some(OsStr::from_bytes(place.as_os_str().as_bytes().strip_suffix(b" (deleted)")?).as_ref())
}

fn in_tree(place: &Path) -> Option<TreePath> {
    TreePath::parse(place.as_os_str().as_bytes().strip_prefix(b"/")?).ok()
}
