//! What the watchdog can see of its own process.

use std::fs::File;
use std::io::{self, PipeReader, Read, Write};
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use signal_hook::SigId;
use signal_hook::consts::SIGABRT;
use signal_hook::low_level::{pipe, unregister};

const PAGE: usize = 4096;

pub fn resident_bytes() -> Option<usize> {
    let sizes = std::fs::read_to_string("/proc/self/statm").ok()?;
    sizes.split(' ').nth(1)?.parse::<usize>().ok()?.checked_mul(PAGE)
}

pub struct Stack {
    /// An address three quarters of the way down. It holds zeros until the stack gets there.
    mark: usize,
}

impl Stack {
    pub fn of_this_thread(size: usize) -> Self {
        Self { mark: (&raw const size).addr() - size / 4 * 3 }
    }

    pub fn is_nearly_full(&self) -> bool {
        let mut bytes = [0; 4 * PAGE];
        let memory = File::open("/proc/self/mem");
        memory.and_then(|it| it.read_exact_at(&mut bytes, self.mark as u64)).is_ok()
            && bytes != [0; 4 * PAGE]
    }
}

/// Blocks an aborting thread in its signal handler, so that another thread can report the cause.
/// Dropping this lets the abort continue.
pub struct Aborts {
    announcements: UnixStream,
    hold: SigId,
    full_pipe: PipeReader,
}

impl Aborts {
    /// The handler writes a byte to a socket, and then blocks as it writes one to a full pipe.
    pub fn catch() -> io::Result<Self> {
        let (announcements, announcer) = UnixStream::pair()?;
        let (full_pipe, mut writer) = io::pipe()?;
        fcntl(&writer, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        while writer.write(&[0; PAGE]).is_ok() {}
        pipe::register(SIGABRT, announcer)?;
        let hold = pipe::register(SIGABRT, writer.try_clone()?)?;
        fcntl(&writer, FcntlArg::F_SETFL(OFlag::empty()))?;
        Ok(Self { announcements, hold, full_pipe })
    }

    pub fn wait(&self) -> io::Result<()> {
        (&self.announcements).read_exact(&mut [0])
    }
}

impl Drop for Aborts {
    fn drop(&mut self) {
        let _ = self.full_pipe.read(&mut [0; PAGE]);
        unregister(self.hold);
    }
}
