//! Recording what a build does to attributes that it cannot see, or cannot set with its one user.
//!
//! The kernel suspends each such call and tells the helper, which notes the file. `chown` and `setcap`
//! are answered with success, and the file stays as it is. `chmod` and `rename` then run as usual.

use std::collections::{HashMap, VecDeque};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, PipeReader};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::libc;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::stat::{SFlag, fstat};
use rustix::thread::CapabilitySet;

use super::caller::{Caller, Target, place_of};
use super::chmod;
use crate::model::{CAPABILITY_XATTR, ExactPath, TreePath};
use crate::sandbox::kernel::{self, Answer};
use crate::sandbox::spec::{Change, ChangedFile};

/// The calls that the recorder sees. `fchmod` is not among them: programs use it on files of their own making.
pub const CALLS: &[libc::c_long] = &[
    libc::SYS_chown,
    libc::SYS_lchown,
    libc::SYS_fchown,
    libc::SYS_fchownat,
    libc::SYS_setxattr,
    libc::SYS_lsetxattr,
    libc::SYS_fsetxattr,
    libc::SYS_removexattr,
    libc::SYS_fremovexattr,
    libc::SYS_capset,
    libc::SYS_chmod,
    libc::SYS_fchmodat,
    libc::SYS_fchmodat2,
    libc::SYS_rename,
    libc::SYS_renameat,
    libc::SYS_renameat2,
];

/// Nothing in these mounts is output.
const SCRATCH_FOLDERS: [&str; 4] = ["/dev", "/in", "/src", "/tmp"];
/// The size of the kernel's `vfs_ns_cap_data`, its largest form of a file's capabilities.
const MAX_CAPABILITY: u64 = 24;
/// Descriptors that are left for the helper's other work.
const SPARE_DESCRIPTORS: u64 = 64;

#[derive(Default)]
pub struct Recorder {
    /// The newest changes. An open file shows where it has been moved to, and dpkg moves every file.
    open: VecDeque<(OwnedFd, Change)>,
    max_open: usize,
    settled: Vec<ChangedFile>,
    /// Without it the mounts would go with the last process, and the open files' paths with them.
    mounts: Option<File>,
    /// The renames that the kernel may have refused: of a folder of the base, or across mounts.
    /// `mv` then copies and deletes. Each old path has the place of its rename in `settled`.
    copied: HashMap<TreePath, usize>,
    /// The thread and the target of the last of those.
    copying: Option<(u32, PathBuf)>,
}

/// Answers calls until `stop` is closed, and returns the changes in the order they were made.
pub fn record(listener: &OwnedFd, stop: &PipeReader) -> io::Result<Vec<ChangedFile>> {
    let mut recorder = Recorder::new()?;
    loop {
        let mut watched =
            [listener.as_fd(), stop.as_fd()].map(|it| PollFd::new(it, PollFlags::POLLIN));
        match poll(&mut watched, PollTimeout::NONE) {
            Err(Errno::EINTR) => continue,
            polled => polled?,
        };
        if watched[1].any() == Some(true) {
            return Ok(recorder.finish());
        }
        // Both fail if the caller has been interrupted meanwhile.
        if let Ok(call) = kernel::receive_call(listener) {
            let answer = recorder.handle(call.pid, call.data.nr.into(), call.data.args);
            let _ = kernel::answer_call(listener, call.id, answer);
        }
    }
}

impl Recorder {
    pub fn new() -> io::Result<Self> {
        let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
        let most = setrlimit(Resource::RLIMIT_NOFILE, hard, hard).map_or(soft, |()| hard);
        Ok(Self { max_open: most.saturating_sub(SPARE_DESCRIPTORS) as usize, ..Self::default() })
    }

    pub fn finish(mut self) -> Vec<ChangedFile> {
        self.settle_down_to(0);
        self.settled
    }

    pub fn handle(&mut self, thread: u32, number: libc::c_long, arguments: [u64; 6]) -> Answer {
        let caller = &Caller(thread);
        let [first, second, third, fourth, fifth, _] = arguments;
        let at = |folder: u64, address, flags: u64| Target::Path {
            folder: folder as i32,
            address,
            flags: flags as i32,
        };
        let here = libc::AT_FDCWD as u64;
        let path = |flags| Target::Path { folder: libc::AT_FDCWD, address: first, flags };
        let target = match number {
            libc::SYS_capset => return raise_setfcap(caller, second),
            libc::SYS_chmod => return self.note_chmod(caller, path(0)),
            libc::SYS_fchmodat => return self.note_chmod(caller, at(first, second, 0)),
            libc::SYS_fchmodat2 => return self.note_chmod(caller, at(first, second, fourth)),
            libc::SYS_rename => return self.note_rename(caller, [here, first, here, second, 0]),
            libc::SYS_renameat => {
                return self.note_rename(caller, [first, second, third, fourth, 0]);
            }
            libc::SYS_renameat2 => {
                return self.note_rename(caller, [first, second, third, fourth, fifth]);
            }
            libc::SYS_fchown | libc::SYS_fsetxattr | libc::SYS_fremovexattr => {
                Target::Descriptor(first as i32)
            }
            libc::SYS_fchownat => at(first, second, fifth),
            libc::SYS_lchown | libc::SYS_lsetxattr => path(libc::AT_SYMLINK_NOFOLLOW),
            _ => path(0),
        };
        let is_capability =
            || caller.text(second).is_ok_and(|name| name == CAPABILITY_XATTR.as_bytes());
        let change = match number {
            libc::SYS_setxattr | libc::SYS_lsetxattr | libc::SYS_fsetxattr => {
                if !is_capability() || fourth > MAX_CAPABILITY {
                    return Answer::Run;
                }
                let Ok(value) = caller.bytes(third, fourth as usize) else { return Answer::Run };
                Change::Capability(value)
            }
            libc::SYS_removexattr | libc::SYS_fremovexattr if !is_capability() => {
                return Answer::Run;
            }
            libc::SYS_removexattr | libc::SYS_fremovexattr => Change::Capability(Vec::new()),
            libc::SYS_fchownat => owner(third, fourth),
            _ => owner(second, third),
        };
        match caller.open(target) {
            Ok(file) => self.add(caller, file, change),
            // The host forbids looking into the caller. Success would lose the owner without a word.
            Err(error)
                if error.kind() == io::ErrorKind::PermissionDenied && !change.is_to_root() =>
            {
                return Answer::Refuse;
            }
            Err(_) => {}
        }
        Answer::Succeed
    }

    fn note_chmod(&mut self, caller: &Caller, target: Target) -> Answer {
        if let Ok(file) = caller.open(target) {
            match chmod::cleared_bits(&caller.arguments(), is_kind(&file, SFlag::S_IFDIR)) {
                0 => {}
                bits => self.add(caller, file, Change::Cleared(bits)),
            }
        }
        Answer::Run
    }

    /// Takes the arguments of `renameat2`.
    fn note_rename(&mut self, caller: &Caller, arguments: [u64; 5]) -> Answer {
        if let Some((from, to, is_folder)) = self.renamed_paths(caller, arguments)
            && let Some((old, new)) = in_tree(&from).zip(in_tree(&to))
        {
            if is_folder || is_scratch(&from) != is_scratch(&to) {
                // GNU mv also tries to rename what is in a folder that it copies.
                if !self.is_copying(caller, &to) {
                    self.copying = Some((caller.0, to));
                }
                self.copied.insert(old.clone(), self.settled.len());
            }
            let change = Change::MovedFrom(ExactPath(old));
            self.settled.push(ChangedFile { path: ExactPath(new), change });
        }
        Answer::Run
    }

    /// The two paths, and whether they are a folder's. `None` if the call will fail, or does not matter.
    fn renamed_paths(
        &self,
        caller: &Caller,
        [from_folder, from, to_folder, to, flags]: [u64; 5],
    ) -> Option<(PathBuf, PathBuf, bool)> {
        let from = caller.path(from).ok()?;
        // dpkg renames every file that it unpacks, and the open files follow those.
        if from.as_os_str().as_bytes().ends_with(b".dpkg-new") && self.open.len() < self.max_open {
            return None;
        }
        let open = |folder: u64, path: &Path| {
            caller.open_at(folder as i32, path, libc::AT_SYMLINK_NOFOLLOW).ok()
        };
        let (source, to) = (open(from_folder, &from)?, caller.path(to).ok()?);
        let is_folder = is_kind(&source, SFlag::S_IFDIR);
        let can_replace = |old: OwnedFd| {
            let entries = fs::read_dir(format!("/proc/self/fd/{}", old.as_raw_fd()));
            let is_empty_folder = entries.is_ok_and(|mut it| it.next().is_none());
            flags == 0 && if is_folder { is_empty_folder } else { !is_kind(&old, SFlag::S_IFDIR) }
        };
        open(to_folder, &to).is_none_or(can_replace).then_some(())?;
        let parent = open(to_folder, &to.parent()?.join("."))?;
        let (from, to) = (place_of(&source).ok()?, place_of(&parent).ok()?.join(to.file_name()?));
        (!is_scratch(&from) || !is_scratch(&to)).then_some((from, to, is_folder))
    }

    fn add(&mut self, caller: &Caller, file: OwnedFd, change: Change) {
        let Ok(place) = place_of(&file) else { return };
        // A move that copies sets the owner and the mode that it sees, which are not the real ones.
        let only_resets = change.is_to_root() || matches!(change, Change::Cleared(_));
        if only_resets && (self.is_copying(caller, &place) || is_scratch(&place)) {
            return;
        }
        if self.mounts.is_none() {
            self.mounts = File::open(caller.entry("ns/mnt")).ok();
        }
        self.open.push_back((file, change));
        self.settle_down_to(self.max_open);
    }

    fn is_copying(&self, caller: &Caller, place: &Path) -> bool {
        self.copying
            .as_ref()
            .is_some_and(|(thread, to)| *thread == caller.0 && place.starts_with(to))
    }

    fn settle_down_to(&mut self, count: usize) {
        while self.open.len() > count
            && let Some((file, change)) = self.open.pop_front()
        {
            let path = self.path_of(&file, &change).map(ExactPath);
            self.settled.extend(path.map(|path| ChangedFile { path, change }));
        }
    }

    /// A file that is replaced leaves its owner to its successor. Programs such as `useradd` and `sed`
    /// copy the old file's owner, and in a sandbox they see root's.
    fn path_of(&self, file: &OwnedFd, change: &Change) -> Option<TreePath> {
        let place = place_of(file).ok()?;
        let Some(deleted) = place.as_os_str().as_bytes().strip_suffix(b" (deleted)") else {
            return in_tree(&place);
        };
        let deleted = in_tree(OsStr::from_bytes(deleted).as_ref())?;
        let is_inherited = matches!(change, Change::Owner { .. }) && is_kind(file, SFlag::S_IFREG);
        self.copy_of(&deleted).or(is_inherited.then_some(deleted))
    }

    /// Where the file is now, if a move has copied it from `path`.
    fn copy_of(&self, path: &TreePath) -> Option<TreePath> {
        let &first = [path.clone()]
            .into_iter()
            .chain(path.ancestors())
            .find_map(|it| self.copied.get(&it))?;
        self.settled[first..].iter().try_fold(path.clone(), |path, later| match &later.change {
            Change::MovedFrom(from) if let Some(rest) = path.strip_prefix(&from.0) => {
                later.path.0.join(rest.as_bytes()).ok()
            }
            _ => Some(path),
        })
    }
}

fn owner(uid: u64, gid: u64) -> Change {
    let given = |id: u64| Some(id as u32).filter(|&it| it != u32::MAX);
    Change::Owner { uid: given(uid), gid: given(gid) }
}

fn is_kind(file: &OwnedFd, kind: SFlag) -> bool {
    fstat(file).is_ok_and(|it| it.st_mode & SFlag::S_IFMT.bits() == kind.bits())
}

fn is_scratch(place: &Path) -> bool {
    SCRATCH_FOLDERS.iter().any(|top| place.starts_with(top))
}

fn in_tree(place: &Path) -> Option<TreePath> {
    TreePath::parse(place.as_os_str().as_bytes().strip_prefix(b"/")?).ok()
}

/// `setcap` first asks for `CAP_SETFCAP`, which the sandbox withholds, and gives up without it.
fn raise_setfcap(caller: &Caller, sets: u64) -> Answer {
    let effective = caller.bytes(sets, 4).ok().and_then(|it| it.try_into().ok());
    match effective.map(|it| CapabilitySet::from_bits_retain(u32::from_ne_bytes(it).into())) {
        Some(set) if set.contains(CapabilitySet::SETFCAP) => Answer::Succeed,
        _ => Answer::Run,
    }
}
