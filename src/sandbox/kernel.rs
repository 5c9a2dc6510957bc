//! The system calls that neither nix nor rustix wraps safely.

#![allow(unsafe_code, reason = "all raw system calls are in this module")]

use std::io;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::errno::Errno;
use nix::libc;
use nix::sched::CloneFlags;
use nix::sys::socket::{AddressFamily, SockFlag, SockType, socket};
use nix::unistd::Pid;

/// Forks the first process of new PID, mount and IPC namespaces. Returns the child's id in the
/// parent, and `None` in the child. Only the helper calls this.
pub fn fork_init() -> nix::Result<Option<Pid>> {
    // Not `unshare` and `fork`: a process can do that for one PID namespace only. Not nix's
    // `clone`, which would run init on a stack without a guard page.
    let namespaces = CloneFlags::CLONE_NEWPID | CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWIPC;
    let flags = namespaces.bits() | libc::SIGCHLD;
    let none = std::ptr::null_mut::<libc::c_void>();
    // SAFETY: with no stack and no shared memory this is a fork. The helper has one thread between
    // two sandboxes, so the child inherits no lock that is held.
    let pid = unsafe {
        libc::syscall(libc::SYS_clone, libc::c_long::from(flags), none, none, none, none)
    };
    Ok((Errno::result(pid)? != 0).then(|| Pid::from_raw(pid as libc::pid_t)))
}

/// Ends a forked process without running its parent's exit handlers.
pub fn exit(has_succeeded: bool) -> ! {
    // SAFETY: takes no pointer, and nothing runs after it.
    unsafe { libc::_exit((!has_succeeded).into()) }
}

/// Closes the descriptors that the user's shell left open. The helper calls this before it
/// opens anything.
pub fn close_inherited() -> io::Result<()> {
    // SAFETY: nothing in the process owns a descriptor above the standard streams yet.
    Errno::result(unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) })?;
    Ok(())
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
    Errno::result(unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            mount,
            c"".as_ptr(),
            flags,
            &raw const change,
            size_of_val(&change),
        )
    })?;
    Ok(())
}

pub fn bring_up_loopback() -> nix::Result<()> {
    nix::ioctl_write_ptr_bad!(set_interface_flags, libc::SIOCSIFFLAGS, libc::ifreq);

    let socket = socket(AddressFamily::Inet, SockType::Datagram, SockFlag::SOCK_CLOEXEC, None)?;
    let mut ifr_name = [0; libc::IFNAMSIZ];
    (ifr_name[0], ifr_name[1]) = (b'l' as libc::c_char, b'o' as libc::c_char);
    let ifru_flags = (libc::IFF_UP | libc::IFF_RUNNING) as libc::c_short;
    let request = libc::ifreq { ifr_name, ifr_ifru: libc::__c_anonymous_ifr_ifru { ifru_flags } };
    // SAFETY: the socket is open, and `SIOCSIFFLAGS` only reads the request's name and flags.
    unsafe { set_interface_flags(socket.as_raw_fd(), &raw const request) }.map(drop)
}

/// Unlike nix's `kill`, this takes real-time signals too.
pub fn send_signal(process: Pid, signal: i32) -> nix::Result<()> {
    // SAFETY: takes no pointer.
    Errno::result(unsafe { libc::kill(process.as_raw(), signal) }).map(drop)
}

/// Installs a seccomp filter, and returns the descriptor on which its notifications arrive.
pub fn listen_to_calls(filter: &[seccompiler::sock_filter]) -> nix::Result<OwnedFd> {
    let len = filter.len().try_into().map_err(|_| Errno::EINVAL)?;
    let program = libc::sock_fprog { len, filter: filter.as_ptr().cast_mut().cast() };
    let install = |flags: libc::c_ulong| {
        let flags = flags | libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
        // SAFETY: both crates' `sock_filter` is the kernel's, and the kernel only reads the program.
        Errno::result(unsafe {
            libc::syscall(
                libc::SYS_seccomp,
                libc::SECCOMP_SET_MODE_FILTER,
                flags,
                &raw const program,
            )
        })
    };
    // Since Linux 5.19, this keeps a signal from interrupting a call that is being answered.
    let listener = install(libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV).or_else(|_| install(0))?;
    // SAFETY: the kernel has just opened it, and nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(listener as i32) })
}

pub fn receive_call(listener: &OwnedFd) -> nix::Result<libc::seccomp_notif> {
    nix::ioctl_readwrite!(receive, b'!', 0, libc::seccomp_notif);

    let data = libc::seccomp_data { nr: 0, arch: 0, instruction_pointer: 0, args: [0; 6] };
    let mut call = libc::seccomp_notif { id: 0, pid: 0, flags: 0, data };
    // SAFETY: the descriptor is open, and `call` is the zeroed struct that the request fills.
    unsafe { receive(listener.as_raw_fd(), &raw mut call) }.map(|_| call)
}

/// What becomes of a suspended system call.
pub enum Answer {
    /// It returns 0, and has no effect.
    Succeed,
    /// It fails with `EPERM`.
    Refuse,
    /// The kernel carries it out, with its usual checks.
    Run,
}

pub fn answer_call(listener: &OwnedFd, id: u64, answer: Answer) -> nix::Result<()> {
    nix::ioctl_readwrite!(send, b'!', 1, libc::seccomp_notif_resp);

    let (error, flags) = match answer {
        Answer::Succeed => (0, 0),
        Answer::Refuse => (-libc::EPERM, 0),
        Answer::Run => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
    };
    let mut response = libc::seccomp_notif_resp { id, val: 0, error, flags };
    // SAFETY: the descriptor is open, and `response` is the struct that the request reads.
    unsafe { send(listener.as_raw_fd(), &raw mut response) }.map(drop)
}

/// Continues a traced thread with a signal. Unlike nix's `cont`, this takes real-time signals too.
pub fn deliver_signal(thread: Pid, signal: i32) -> nix::Result<()> {
    let signal = libc::c_long::from(signal);
    // SAFETY: this request takes no pointer.
    Errno::result(unsafe { libc::ptrace(libc::PTRACE_CONT, thread.as_raw(), 0_usize, signal) })
        .map(drop)
}

/// Keeps a traced thread stopped until SIGCONT, as it would be with no tracer.
pub fn leave_stopped(thread: Pid) -> nix::Result<()> {
    // SAFETY: this request takes no pointer.
    Errno::result(unsafe { libc::ptrace(libc::PTRACE_LISTEN, thread.as_raw(), 0_usize, 0_usize) })
        .map(drop)
}

/// Runs `prepare` in the child, just before the program. `prepare` must not allocate or
/// take a lock.
pub fn before_exec(
    command: &mut Command,
    prepare: impl FnMut() -> io::Result<()> + Send + Sync + 'static,
) {
    // SAFETY: all callers pass closures that only make system calls on data prepared beforehand.
    unsafe { command.pre_exec(prepare) };
}
