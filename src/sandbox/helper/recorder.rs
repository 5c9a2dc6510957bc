//! Recording a build's `chown` and `setcap`, which a sandbox with one user cannot carry out.
//!
//! The kernel suspends each such call and tells the helper, which notes the file and answers that
//! the call has succeeded. The file itself stays as it is.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, PipeReader};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{OFlag, OpenHow, ResolveFlag, open, openat2};
use nix::libc;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::stat::{Mode, SFlag, fstat};
use rustix::thread::CapabilitySet;

use crate::model::{CAPABILITY_XATTR, ExactPath, TreePath};
use crate::sandbox::kernel::{self, Answer};
use crate::sandbox::spec::{Change, ChangedFile};

/// The calls that the recorder answers.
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
];

/// Nothing in these mounts is output, and a file can only be copied out of them.
const SCRATCH_FOLDERS: [&str; 3] = ["/dev", "/src", "/tmp"];
const MAX_PATH: usize = 4096;
/// The size of the kernel's `vfs_ns_cap_data`, its largest form of a file's capabilities.
const MAX_CAPABILITY: u64 = 24;
/// Descriptors that are left for the helper's other work.
const SPARE_DESCRIPTORS: u64 = 64;

/// How a call names its file.
#[derive(Clone, Copy)]
enum Target {
    Descriptor(i32),
    Path { folder: i32, address: u64, flags: i32 },
}

#[derive(Default)]
pub struct Recorder {
    /// The newest changes. An open file shows where it has been moved to, and dpkg moves every file.
    open: VecDeque<(OwnedFd, Change)>,
    max_open: usize,
    settled: Vec<ChangedFile>,
    /// Without it the mounts would go with the last process, and the open files' paths with them.
    mounts: Option<File>,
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
        let path = |flags| Target::Path { folder: libc::AT_FDCWD, address: first, flags };
        let target = match number {
            libc::SYS_capset => return caller.raise_setfcap(second),
            libc::SYS_fchown | libc::SYS_fsetxattr | libc::SYS_fremovexattr => {
                Target::Descriptor(first as i32)
            }
            libc::SYS_fchownat => {
                Target::Path { folder: first as i32, address: second, flags: fifth as i32 }
            }
            libc::SYS_lchown => path(libc::AT_SYMLINK_NOFOLLOW),
            libc::SYS_lsetxattr => path(libc::AT_SYMLINK_NOFOLLOW),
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

    fn add(&mut self, caller: &Caller, file: OwnedFd, change: Change) {
        if place_of(&file).is_ok_and(|it| SCRATCH_FOLDERS.iter().any(|top| it.starts_with(top))) {
            return;
        }
        if self.mounts.is_none() {
            self.mounts = File::open(caller.entry("ns/mnt")).ok();
        }
        self.open.push_back((file, change));
        self.settle_down_to(self.max_open);
    }

    fn settle_down_to(&mut self, count: usize) {
        let oldest = self.open.drain(..self.open.len().saturating_sub(count));
        self.settled.extend(oldest.filter_map(|(file, change)| settle(&file, change)));
    }
}

fn owner(uid: u64, gid: u64) -> Change {
    let given = |id: u64| Some(id as u32).filter(|&it| it != u32::MAX);
    Change::Owner { uid: given(uid), gid: given(gid) }
}

/// A file that is replaced leaves its owner to its successor. Programs such as `useradd` and `sed`
/// copy the old file's owner, and in a sandbox they see root's.
fn settle(file: &OwnedFd, change: Change) -> Option<ChangedFile> {
    let place = place_of(file).ok()?;
    let place = place.as_os_str().as_bytes().strip_prefix(b"/")?;
    let is_inherited = || {
        let kind = fstat(file).map(|it| it.st_mode & SFlag::S_IFMT.bits());
        matches!(change, Change::Owner { .. }) && kind == Ok(SFlag::S_IFREG.bits())
    };
    let path = match place.strip_suffix(b" (deleted)") {
        Some(path) => is_inherited().then_some(path)?,
        None => place,
    };
    Some(ChangedFile { path: ExactPath(TreePath::parse(path).ok()?), change })
}

/// The file's path in the sandbox.
fn place_of(file: &OwnedFd) -> io::Result<PathBuf> {
    fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd()))
}

/// The thread that has made a call.
struct Caller(u32);

impl Caller {
    fn entry(&self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.0).into()
    }

    fn bytes(&self, address: u64, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        File::open(self.entry("mem"))?.read_exact_at(&mut bytes, address).map(|()| bytes)
    }

    /// A string that ends with NUL. The read stops short at memory that is not mapped.
    fn text(&self, address: u64) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; MAX_PATH];
        let count = File::open(self.entry("mem"))?.read_at(&mut bytes, address)?;
        bytes.truncate(memchr::memchr(0, &bytes[..count]).ok_or(Errno::ENAMETOOLONG)?);
        Ok(bytes)
    }

    /// `setcap` first asks for `CAP_SETFCAP`, which the sandbox withholds, and gives up without it.
    fn raise_setfcap(&self, sets: u64) -> Answer {
        let effective = self.bytes(sets, 4).ok().and_then(|it| it.try_into().ok());
        match effective.map(|it| CapabilitySet::from_bits_retain(u32::from_ne_bytes(it).into())) {
            Some(set) if set.contains(CapabilitySet::SETFCAP) => Answer::Succeed,
            _ => Answer::Run,
        }
    }

    /// Finds the file as the caller would. No path leads out of the caller's root.
    fn open(&self, target: Target) -> io::Result<OwnedFd> {
        let handle = OFlag::O_PATH | OFlag::O_CLOEXEC;
        let open_entry = |name: &str| Ok(open(&self.entry(name), handle, Mode::empty())?);
        let (folder, path, flags) = match target {
            Target::Descriptor(number) => return open_entry(&format!("fd/{number}")),
            Target::Path { folder, address, flags } => (folder, self.text(address)?, flags),
        };
        let folder = if folder == libc::AT_FDCWD { "cwd".into() } else { format!("fd/{folder}") };
        if path.is_empty() && flags & libc::AT_EMPTY_PATH != 0 {
            return open_entry(&folder);
        }
        let mut path = PathBuf::from(OsStr::from_bytes(&path));
        let own = path.strip_prefix("/proc/self/fd").ok().and_then(Path::to_str);
        if let Some(number) = own.and_then(|it| it.parse().ok()) {
            return self.open(Target::Descriptor(number));
        }
        if path.is_relative() {
            // After `chroot`, both start with the new root's path.
            let (root, folder) =
                (fs::read_link(self.entry("root"))?, fs::read_link(self.entry(&folder))?);
            path = folder.strip_prefix(root).map_err(io::Error::other)?.join(path);
        }
        let follows = flags & libc::AT_SYMLINK_NOFOLLOW == 0;
        let how = OpenHow::new()
            .flags(if follows { handle } else { handle | OFlag::O_NOFOLLOW })
            .resolve(ResolveFlag::RESOLVE_IN_ROOT | ResolveFlag::RESOLVE_NO_MAGICLINKS);
        let root: OwnedFd = open_entry("root")?;
        loop {
            match openat2(&root, &path, how) {
                // A rename anywhere on the machine has crossed a `..`.
                Err(Errno::EAGAIN) => {}
                opened => return Ok(opened?),
            }
        }
    }
}
