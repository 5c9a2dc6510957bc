//! rdrv's end of its helpers: starting them, and keeping the idle ones for the next sandbox.

use std::io;
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;

use nix::unistd::Pid;

use crate::runtime::Locked;
use crate::sandbox::channel;
use crate::sandbox::error::SandboxError;
use crate::sandbox::spec::{Isolation, Reply, Request, Spec};

/// The hidden subcommand that runs the helper.
pub const HELPER_COMMAND: &str = "__sandbox";

/// The idle helpers, which are killed when this is dropped.
#[derive(Default)]
pub struct Helpers(Mutex<Vec<Helper>>);

impl Helpers {
    pub(super) fn take(&self, spec: &Spec) -> io::Result<Helper> {
        let idle = || self.0.locked().extract_if(.., |it| it.isolation == spec.isolation).next();
        let is_alive = |it: &mut Helper| matches!(it.process.try_wait(), Ok(None));
        std::iter::from_fn(idle)
            .find_map(|mut it| is_alive(&mut it).then_some(it))
            .map_or_else(|| Helper::start(spec), Ok)
    }

    pub(super) fn give_back(&self, helper: Helper) {
        self.0.locked().push(helper);
    }
}

/// Dropping this kills the helper and its sandbox.
pub(super) struct Helper {
    pub process: Child,
    socket: UnixStream,
    /// A helper confines itself once, for its first sandbox.
    isolation: Isolation,
}

impl Helper {
    pub fn start(spec: &Spec) -> io::Result<Self> {
        let (socket, far_end) = UnixStream::pair()?;
        // Unlike a path, this still names the running program after an upgrade has replaced it.
        let mut command = Command::new("/proc/self/exe");
        command.arg0("rdrv").arg(HELPER_COMMAND).arg(std::process::id().to_string());
        command.env_clear().current_dir("/");
        command.stdin(OwnedFd::from(far_end)).stdout(Stdio::null()).stderr(Stdio::null());
        if !spec.is_attached {
            command.process_group(0);
        }
        Ok(Self { process: command.spawn()?, socket, isolation: spec.isolation })
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.process.id().cast_signed())
    }

    pub fn send(&self, request: &Request, streams: [BorrowedFd<'_>; 3]) -> io::Result<()> {
        channel::send(self.socket.as_fd(), request, &streams)
    }

    /// Makes the helper exit after its reply.
    pub fn close_input(&self) -> io::Result<()> {
        self.socket.shutdown(Shutdown::Write)
    }

    pub fn reply(&mut self) -> Result<Reply, SandboxError> {
        match channel::receive(self.socket.as_fd()) {
            Ok((reply, _)) => Ok(reply),
            Err(_) => {
                let ended = self.close_input().and_then(|()| self.process.wait());
                Err(ended.map_or_else(SandboxError::Helper, SandboxError::NoReport))
            }
        }
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        // The helper may have exited already.
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
