//! What a program in the sandbox may not do, even where its root is the host's root.

use std::io;

use nix::libc;
use rustix::thread::CapabilitySet;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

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
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chown,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_lchown,
    libc::SYS_fchown,
    libc::SYS_fchownat,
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

/// The keyrings and the kernel's log belong to the host: no namespace hides them.
const REFUSED: &[libc::c_long] =
    &[libc::SYS_add_key, libc::SYS_keyctl, libc::SYS_request_key, libc::SYS_syslog];

/// Confines every program that the caller or its descendants start.
///
/// The caller keeps its own capabilities, and so does a fork of it until it starts a program.
pub fn descendants(isolation: Isolation) -> io::Result<()> {
    bound_capabilities()?;
    // This also sets `no_new_privs`.
    let filters = filters(isolation).map_err(io::Error::other)?;
    filters.iter().try_for_each(|it| seccompiler::apply_filter(it).map_err(io::Error::other))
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

fn filters(isolation: Isolation) -> Result<[BpfProgram; 2], seccompiler::BackendError> {
    let always =
        |calls: &[libc::c_long]| calls.iter().map(|&call| (call, vec![])).collect::<Vec<_>>();
    let mut refused = if isolation == Isolation::Build { always(REFUSED) } else { vec![] };
    // `TIOCSTI` types into a terminal, which may be the user's.
    let is_typing =
        SeccompCondition::new(1, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, libc::TIOCSTI as _)?;
    refused.push((libc::SYS_ioctl, vec![SeccompRule::new(vec![is_typing])?]));
    let compile = |rules: Vec<_>, errno| {
        let (arch, answer) = (std::env::consts::ARCH.try_into()?, SeccompAction::Errno(errno));
        SeccompFilter::new(rules.into_iter().collect(), SeccompAction::Allow, answer, arch)?
            .try_into()
    };
    Ok([compile(always(FAKED), 0)?, compile(refused, libc::EPERM as u32)?])
}
