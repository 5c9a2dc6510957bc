//! The system calls that have no safe wrapper.

#![allow(unsafe_code, reason = "this module is the sandbox's one door to raw system calls")]

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::net::{AddressFamily, SocketType};
use rustix::process::{Pid, Signal};
use rustix::thread::UnshareFlags;

fn checked(result: impl Into<i64>) -> io::Result<()> {
    if result.into() == -1 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Moves this process into new namespaces.
pub fn enter_namespaces(namespaces: UnshareFlags) -> io::Result<()> {
    // SAFETY: the hazard is `FILES`, which gives threads different descriptor tables. It is masked.
    Ok(unsafe { rustix::thread::unshare_unsafe(namespaces - UnshareFlags::FILES) }?)
}

/// Forks the first process of new PID, mount and IPC namespaces. Returns the child's id in the
/// parent, and `None` in the child. Only the helper calls this.
pub fn fork_init() -> io::Result<Option<Pid>> {
    // Not `unshare` and `fork`: a process can do that for one PID namespace only.
    let flags = libc::CLONE_NEWPID | libc::CLONE_NEWNS | libc::CLONE_NEWIPC | libc::SIGCHLD;
    let none = std::ptr::null_mut::<libc::c_void>();
    // SAFETY: with no stack and no shared memory this is a fork. The helper has one thread, or the
    // kernel would have refused it a user namespace, so the child inherits no lock that is held.
    let pid = unsafe {
        libc::syscall(libc::SYS_clone, libc::c_long::from(flags), none, none, none, none)
    };
    checked(pid).map(|()| Pid::from_raw(pid as libc::pid_t))
}

/// Ends a forked process without running what its parent has set up for its own end.
pub fn exit(has_succeeded: bool) -> ! {
    // SAFETY: takes no pointer, and nothing runs after it.
    unsafe { libc::_exit((!has_succeeded).into()) }
}

/// Closes what the user's shell left open. The helper calls this before it opens anything.
pub fn close_inherited() -> io::Result<()> {
    // SAFETY: nothing in the process owns a descriptor above the standard streams yet.
    checked(unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) })
}

pub fn replace_standard_streams(streams: Vec<OwnedFd>) -> io::Result<()> {
    (0..3).zip(streams).try_for_each(|(number, stream)| {
        // SAFETY: the standard streams have no owner, and stay open throughout.
        checked(unsafe { libc::dup2(stream.as_raw_fd(), number) })
    })
}

/// Makes a mount and all mounts below it read-only, leaving their other flags as they are.
pub fn make_read_only(mount: impl AsFd) -> io::Result<()> {
    let change = libc::mount_attr {
        attr_set: libc::MOUNT_ATTR_RDONLY,
        attr_clr: 0,
        propagation: 0,
        userns_fd: 0,
    };
    let (mount, flags) = (mount.as_fd().as_raw_fd(), libc::AT_EMPTY_PATH | libc::AT_RECURSIVE);
    // SAFETY: the descriptor is open, the path is a C string, and `change` has the size given.
    checked(unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            mount,
            c"".as_ptr(),
            flags,
            &raw const change,
            size_of_val(&change),
        )
    })
}

pub fn raise_loopback() -> io::Result<()> {
    let socket = rustix::net::socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    let mut ifr_name = [0; libc::IFNAMSIZ];
    (ifr_name[0], ifr_name[1]) = (b'l' as libc::c_char, b'o' as libc::c_char);
    let ifru_flags = (libc::IFF_UP | libc::IFF_RUNNING) as libc::c_short;
    let request = libc::ifreq { ifr_name, ifr_ifru: libc::__c_anonymous_ifr_ifru { ifru_flags } };
    // SAFETY: the socket is open, and `SIOCSIFFLAGS` only reads the request's name and flags.
    checked(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &raw const request) })
}

/// The most memory that any one ended child or descendant held, in bytes.
pub fn peak_memory_of_children() -> u64 {
    // SAFETY: `rusage` is plain numbers, for which zero is valid, and the call only writes to it.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &raw mut usage);
        usage
    };
    u64::try_from(usage.ru_maxrss).unwrap_or(0) * 1024
}

/// Signals every other process. Does nothing unless called by a namespace's init.
pub fn signal_all_others(signal: Signal) {
    if rustix::process::getpid().is_init() {
        // SAFETY: takes no pointer, and init reaches only the processes of its own namespace.
        unsafe { libc::kill(-1, signal.as_raw()) };
    }
}

/// Runs `prepare` in the child, just before the program. It must not allocate or take a lock.
pub fn before_exec(
    command: &mut Command,
    prepare: impl FnMut() -> io::Result<()> + Send + Sync + 'static,
) {
    // SAFETY: all callers pass closures that only make system calls on data prepared beforehand.
    unsafe { command.pre_exec(prepare) };
}
