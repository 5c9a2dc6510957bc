//! Recording what a build does to attributes that it cannot see, or cannot set with its one user.
//!
//! The kernel suspends each such call and tells the helper, which notes the file. `chown` and `setcap`
//! are answered with success, and the file stays as it is. The other calls then run as usual.

use std::fs::{self, File};
use std::io::{self, PipeReader};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;

use nix::errno::Errno;
use nix::libc;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::stat::{SFlag, fstat};
use rustix::thread::CapabilitySet;

use super::caller::{Caller, Renaming, Target, is_kind, own_link, place_of};
use super::commands::{Chmod, means_root, named_ids, reference, words_of};
use super::journal::{Journal, in_tree};
use super::programs;
use crate::model::{BlobHash, CAPABILITY_XATTR, PERMISSION_BITS, SET_ID_BITS, SETGID};
use crate::sandbox::kernel::{self, Answer};
use crate::sandbox::spec::{Change, ChangedFile};

/// The calls that the recorder always sees.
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
    libc::SYS_link,
    libc::SYS_linkat,
    libc::SYS_rmdir,
    libc::SYS_unlink,
    libc::SYS_unlinkat,
    libc::SYS_execve,
];

/// The size of the kernel's `vfs_ns_cap_data`, its largest form of a file's capabilities.
const MAX_CAPABILITY: u64 = 24;

#[derive(Default)]
pub struct Recorder {
    journal: Journal,
}

/// Answers calls until `stop` is closed, and returns the changes in the order they were made.
pub fn record(listener: &OwnedFd, stop: &PipeReader) -> io::Result<Vec<ChangedFile>> {
    let mut recorder = Recorder::default();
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
    pub fn finish(self) -> Vec<ChangedFile> {
        self.journal.changes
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
            libc::SYS_execve => {
                programs::note_start(&mut self.journal, caller, [first, second]);
                return Answer::Run;
            }
            libc::SYS_rmdir | libc::SYS_unlink => {
                let is_rmdir = number == libc::SYS_rmdir;
                return self.note_removal(caller, path(libc::AT_SYMLINK_NOFOLLOW), is_rmdir);
            }
            libc::SYS_unlinkat => {
                let flags = libc::AT_SYMLINK_NOFOLLOW as u64;
                let is_rmdir = third as i32 & libc::AT_REMOVEDIR != 0;
                return self.note_removal(caller, at(first, second, flags), is_rmdir);
            }
            libc::SYS_chmod => return self.note_chmod(caller, path(0), second),
            // The filter sends only those that set the setgid bit.
            libc::SYS_fchmod => {
                let file = caller.open(Target::Descriptor(first as i32)).ok();
                if let Some(folder) = file.filter(|it| is_kind(it, SFlag::S_IFDIR)) {
                    self.add(caller, &folder, Change::Setgid);
                }
                return Answer::Run;
            }
            libc::SYS_fchmodat => return self.note_chmod(caller, at(first, second, 0), third),
            libc::SYS_fchmodat2 => {
                return self.note_chmod(caller, at(first, second, fourth), third);
            }
            libc::SYS_rename | libc::SYS_renameat | libc::SYS_renameat2 => {
                let arguments = match number {
                    libc::SYS_rename => [here, first, here, second, 0],
                    libc::SYS_renameat => [first, second, third, fourth, 0],
                    _ => [first, second, third, fourth, fifth],
                };
                self.note_rename(caller, arguments);
                return Answer::Run;
            }
            libc::SYS_link | libc::SYS_linkat => {
                let arguments = match number {
                    libc::SYS_link => [here, first, here, second, 0],
                    _ => [first, second, third, fourth, fifth],
                };
                self.note_link(caller, arguments);
                return Answer::Run;
            }
            libc::SYS_fchown
                if (second | third) as u32 == 0 && !means_root(&caller.arguments()) =>
            {
                return Answer::Succeed;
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
                let Ok(capability) = caller.bytes(third, fourth as usize) else {
                    return Answer::Run;
                };
                let content = caller.open(target).ok().and_then(|it| hash_of(&it));
                Change::Granted { capability, content }
            }
            libc::SYS_removexattr | libc::SYS_fremovexattr if !is_capability() => {
                return Answer::Run;
            }
            libc::SYS_removexattr | libc::SYS_fremovexattr => Change::Revoked,
            libc::SYS_fchownat => owner(caller, third, fourth),
            _ => owner(caller, second, third),
        };
        match caller.open(target) {
            Ok(file) => self.add(caller, &file, change),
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

    fn note_chmod(&mut self, caller: &Caller, target: Target, mode: u64) -> Answer {
        let Ok(file) = caller.open(target) else { return Answer::Run };
        let line = caller.arguments();
        let chmod = words_of("chmod", &line).map(Chmod::parse).unwrap_or_default();
        let is_folder = is_kind(&file, SFlag::S_IFDIR);
        // `cp` gives a folder only the mode that it has seen.
        if is_folder && words_of("cp", &line).is_some() {
            return Answer::Run;
        }
        programs::note_intent(&mut self.journal, caller.0, &file, &chmod);
        if is_folder && mode as u32 & SETGID != 0 {
            self.add(caller, &file, Change::Setgid);
        } else if is_folder && fstat(&file).is_ok_and(|old| old.st_mode & SETGID != 0) {
            self.add(caller, &file, Change::Cleared(SETGID));
        }
        Answer::Run
    }

    fn note_removal(&mut self, caller: &Caller, target: Target, is_rmdir: bool) -> Answer {
        let will_succeed = |it: &OwnedFd| {
            if is_rmdir { is_empty_folder(it) } else { !is_kind(it, SFlag::S_IFDIR) }
        };
        if let Some(file) = caller.open(target).ok().filter(will_succeed) {
            self.add(caller, &file, Change::Removed);
        }
        Answer::Run
    }

    /// Takes the arguments of `linkat`.
    fn note_link(&mut self, caller: &Caller, [names @ .., flags]: [u64; 5]) {
        // Unlike the other calls, it follows a symlink only on request.
        let flags = match flags as i32 {
            flags if flags & libc::AT_SYMLINK_FOLLOW != 0 => flags,
            flags => flags | libc::AT_SYMLINK_NOFOLLOW,
        };
        let Some(it) = Renaming::read(caller, names, flags) else { return };
        if it.replaced.is_none() && !it.crosses_mounts && !is_kind(&it.source, SFlag::S_IFDIR) {
            self.journal.add_pair(&it.to, Change::LinkedFrom, &it.from);
        }
    }

    /// Takes the arguments of `renameat2`.
    fn note_rename(&mut self, caller: &Caller, [names @ .., flags]: [u64; 5]) {
        let Some(it) = Renaming::read(caller, names, libc::AT_SYMLINK_NOFOLLOW) else { return };
        let will_succeed = match (&it.replaced, flags as u32) {
            (Some(_), libc::RENAME_EXCHANGE) if !it.crosses_mounts => {
                return self.journal.add_pair(&it.to, Change::ExchangedWith, &it.from);
            }
            (Some(old), 0) if is_kind(&it.source, SFlag::S_IFDIR) => is_empty_folder(old),
            (Some(old), 0) => !is_kind(old, SFlag::S_IFDIR),
            (old, flags) => old.is_none() && flags != libc::RENAME_EXCHANGE,
        };
        if will_succeed {
            self.journal.add_rename(caller.0, it);
        }
    }

    fn add(&mut self, caller: &Caller, file: &OwnedFd, change: Change) {
        // A real `chown` takes a file's setuid and setgid bits. A folder that `cp` or `mv` is copying loses
        // them here too: it may have inherited setgid, and is about to get its original's mode.
        let is_copy = || place_of(file).is_ok_and(|it| self.journal.is_copying(caller.0, &it));
        if let Change::Owner { .. } | Change::OwnerFrom(_) = change
            && (is_kind(file, SFlag::S_IFREG) || is_kind(file, SFlag::S_IFDIR) && is_copy())
        {
            drop_set_id_bits(file);
        }
        self.journal.add(caller.0, file, change);
    }
}

fn hash_of(file: &OwnedFd) -> Option<BlobHash> {
    let content = is_kind(file, SFlag::S_IFREG).then(|| File::open(own_link(file)))?.ok()?;
    Some(blake3::Hasher::new().update_reader(content).ok()?.finalize().into())
}

fn is_empty_folder(file: &OwnedFd) -> bool {
    fs::read_dir(own_link(file)).is_ok_and(|mut it| it.next().is_none())
}

fn drop_set_id_bits(file: &OwnedFd) {
    if let Ok(status) = fstat(file)
        && status.st_mode & SET_ID_BITS != 0
    {
        // By `fchmod`, since this thread would wait for itself in `chmod`. A read-only file is no output.
        let mode = PermissionsExt::from_mode(status.st_mode & PERMISSION_BITS);
        let _ = File::open(own_link(file)).and_then(|it| it.set_permissions(mode));
    }
}

fn owner(caller: &Caller, uid: u64, gid: u64) -> Change {
    let line = caller.arguments();
    let model = reference(&line).and_then(|it| caller.open_at(libc::AT_FDCWD, it, 0).ok());
    if let Some(path) = model.and_then(|it| in_tree(&place_of(&it).ok()?)) {
        return Change::OwnerFrom(path);
    }
    let (has_uid, has_gid) = named_ids(&line);
    let given = |id: u64, is_named| Some(id as u32).filter(|&it| it != u32::MAX && is_named);
    Change::Owner { uid: given(uid, has_uid), gid: given(gid, has_gid) }
}

/// `setcap` first asks for `CAP_SETFCAP`, which the sandbox withholds, and gives up without it.
fn raise_setfcap(caller: &Caller, sets: u64) -> Answer {
    let effective = caller.bytes(sets, 4).ok().and_then(|it| it.try_into().ok());
    match effective.map(|it| CapabilitySet::from_bits_retain(u32::from_ne_bytes(it).into())) {
        Some(set) if set.contains(CapabilitySet::SETFCAP) => Answer::Succeed,
        _ => Answer::Run,
    }
}
