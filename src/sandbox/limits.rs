//! The same resource limits for every build, whatever the user's shell has set.

use std::io;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Each soft limit, with `None` for unlimited. The host's hard limits cannot be passed.
const SOFT_LIMITS: [(Resource, Option<u64>); 13] = [
    (Resource::As, None),
    (Resource::Cpu, None),
    (Resource::Data, None),
    (Resource::Fsize, None),
    (Resource::Locks, None),
    (Resource::Memlock, None),
    (Resource::Msgqueue, None),
    // Not unlimited: some programs close every possible descriptor when they start.
    (Resource::Nofile, Some(1 << 16)),
    (Resource::Nproc, None),
    (Resource::Rss, None),
    (Resource::Rttime, None),
    (Resource::Sigpending, None),
    // Not unlimited either: the C library sizes each thread's stack by it.
    (Resource::Stack, Some(8 << 20)),
];

pub fn set_for_build() -> io::Result<()> {
    for (resource, wanted) in SOFT_LIMITS {
        let maximum = getrlimit(resource).maximum;
        let current = wanted.into_iter().chain(maximum).min();
        setrlimit(resource, Rlimit { current, maximum })?;
    }
    Ok(())
}
