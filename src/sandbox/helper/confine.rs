//! What a program in the sandbox may not do, even where its root is the host's root.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::OwnedFd;

use nix::libc;
use nix::sys::prctl::set_no_new_privs;
use rustix::thread::CapabilitySet;
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule,
};

use super::recorder;
use crate::model::SETGID;
use crate::sandbox::kernel;
use crate::sandbox::spec::Isolation;

/// The capabilities that package installs and test suites need. None reaches past the
/// sandbox's own mounts, processes and network.
const KEPT_CAPABILITIES: CapabilitySet = CapabilitySet::DAC_OVERRIDE
    .union(CapabilitySet::FOWNER)
    .union(CapabilitySet::FSETID)
    .union(CapabilitySet::KILL)
    .union(CapabilitySet::NET_BIND_SERVICE)
    .union(CapabilitySet::SYS_CHROOT);

/// The sandbox has one user, so these could only fail. They succeed without effect instead, which
/// is all that `dpkg` and `tar` need.
const FAKED: &[libc::c_long] = &[
    libc::SYS_setuid,
    libc::SYS_setgid,
    libc::SYS_setreuid,
    libc::SYS_setregid,
    libc::SYS_setresuid,
    libc::SYS_setresgid,
    libc::SYS_setfsuid,
    libc::SYS_setfsgid,
    libc::SYS_setgroups,
];

/// These are faked too, where they are not recorded.
const CHOWN: &[libc::c_long] =
    &[libc::SYS_chown, libc::SYS_lchown, libc::SYS_fchown, libc::SYS_fchownat];

/// The keyrings and the kernel's log belong to the host: no namespace hides them.
const REFUSED: &[libc::c_long] =
    &[libc::SYS_add_key, libc::SYS_keyctl, libc::SYS_request_key, libc::SYS_syslog];

/// Confines every program that the caller or its descendants start.
///
/// The caller keeps its own capabilities, and so does a fork of it until it starts a program.
///
/// For builds, returns the listener that [`recorder::record`] has to serve. If the host gives none,
/// each sandbox has to call [`without_listener`].
pub fn descendants(isolation: Isolation) -> io::Result<Option<OwnedFd>> {
    bound_capabilities()?;
    set_no_new_privs()?;
    let listener = match isolation {
        Isolation::Build => kernel::listen_to_calls(&notifier().map_err(io::Error::other)?).ok(),
        Isolation::Container(_) => None,
    };
    let filters = filters(isolation).map_err(io::Error::other)?;
    filters.iter().try_for_each(|it| seccompiler::apply_filter(it).map_err(io::Error::other))?;
    Ok(listener)
}

/// Hands the recorder's calls to the caller's tracer, or with none, fakes `chown`.
pub fn without_listener(is_traced: bool) -> io::Result<()> {
    let filter = if is_traced {
        recorded().and_then(|it| compile(it, SeccompAction::Trace(0)))
    } else {
        compile(always(CHOWN), SeccompAction::Errno(0))
    };
    seccompiler::apply_filter(&filter.map_err(io::Error::other)?).map_err(io::Error::other)
}

/// A new user namespace has no inheritable capabilities, so root's programs get just the
/// bounding set.
fn bound_capabilities() -> io::Result<()> {
    let every = (0..u64::BITS).map(|bit| CapabilitySet::from_bits_retain(1 << bit));
    for capability in every.filter(|capability| !KEPT_CAPABILITIES.contains(*capability)) {
        match rustix::thread::remove_capability_from_bounding_set(capability) {
            // Past the last capability that this kernel has.
            Err(rustix::io::Errno::INVAL) => break,
            dropped => dropped?,
        }
    }
    Ok(())
}

fn filters(isolation: Isolation) -> Result<[BpfProgram; 2], BackendError> {
    let mut faked = always(FAKED);
    if !isolation.is_build() {
        faked.extend(always(CHOWN));
    }
    let mut refused = always(if isolation.is_build() { REFUSED } else { &[] });
    // `TIOCSTI` types into a terminal, which may be the user's.
    let is_typing = SeccompRule::new(vec![argument_is(1, libc::TIOCSTI as _)?])?;
    refused.insert(libc::SYS_ioctl, vec![is_typing]);
    Ok([
        compile(faked, SeccompAction::Errno(0))?,
        compile(refused, SeccompAction::Errno(libc::EPERM as u32))?,
    ])
}

/// seccompiler has no action for notifications, so this compiles another and exchanges it.
fn notifier() -> Result<BpfProgram, BackendError> {
    let mut program = compile(recorded()?, SeccompAction::Log)?;
    let is_return = |code: u16| u32::from(code) == libc::BPF_RET | libc::BPF_K;
    for step in program.iter_mut().filter(|it| is_return(it.code) && it.k == libc::SECCOMP_RET_LOG)
    {
        step.k = libc::SECCOMP_RET_USER_NOTIF;
    }
    Ok(program)
}

type Rules = BTreeMap<libc::c_long, Vec<SeccompRule>>;

fn always(calls: &[libc::c_long]) -> Rules {
    calls.iter().map(|&call| (call, vec![])).collect()
}

/// Programs use `fchmod` on files of their own making, so it matters only if it sets the setgid bit.
fn recorded() -> Result<Rules, BackendError> {
    let has_bit = SeccompCmpOp::MaskedEq(SETGID.into());
    let sets_setgid = SeccompCondition::new(1, SeccompCmpArgLen::Dword, has_bit, SETGID.into())?;
    let mut rules = always(recorder::CALLS);
    rules.insert(libc::SYS_fchmod, vec![SeccompRule::new(vec![sets_setgid])?]);
    Ok(rules)
}

fn argument_is(index: u8, value: u64) -> Result<SeccompCondition, BackendError> {
    SeccompCondition::new(index, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, value)
}

fn compile(rules: Rules, action: SeccompAction) -> Result<BpfProgram, BackendError> {
    let arch = std::env::consts::ARCH.try_into()?;
    SeccompFilter::new(rules, SeccompAction::Allow, action, arch)?.try_into()
}
