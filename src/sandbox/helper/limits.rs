//! The same resource limits for every build, whatever the user's shell has set.

use std::io;

use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit, rlim_t, setrlimit};

/// Each soft limit. The host's hard limits cannot be exceeded.
const SOFT_LIMITS: [(Resource, rlim_t); 13] = [
    (Resource::RLIMIT_AS, RLIM_INFINITY),
    (Resource::RLIMIT_CPU, RLIM_INFINITY),
    (Resource::RLIMIT_DATA, RLIM_INFINITY),
    (Resource::RLIMIT_FSIZE, RLIM_INFINITY),
    (Resource::RLIMIT_LOCKS, RLIM_INFINITY),
    (Resource::RLIMIT_MEMLOCK, RLIM_INFINITY),
    (Resource::RLIMIT_MSGQUEUE, RLIM_INFINITY),
    // Not unlimited: some programs close every possible descriptor when they start.
    (Resource::RLIMIT_NOFILE, 1 << 16),
    (Resource::RLIMIT_NPROC, RLIM_INFINITY),
    (Resource::RLIMIT_RSS, RLIM_INFINITY),
    (Resource::RLIMIT_RTTIME, RLIM_INFINITY),
    (Resource::RLIMIT_SIGPENDING, RLIM_INFINITY),
    // Not unlimited either: the C library sizes each thread's stack by it.
    (Resource::RLIMIT_STACK, 8 << 20),
];

pub fn set_for_build() -> io::Result<()> {
    for (resource, wanted) in SOFT_LIMITS {
        let (_, hard) = getrlimit(resource)?;
        setrlimit(resource, wanted.min(hard), hard)?;
    }
    Ok(())
}
