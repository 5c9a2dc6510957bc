//! Child processes that are killed, with all that they have started, when their wait is cancelled.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Command, Output, Stdio};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};

use super::cancel::CancelToken;
use crate::model::Cancelled;

/// A child that leads a process group. Dropping it before the child has ended kills the group.
pub struct ProcessGroup(pub tokio::process::Child);

impl ProcessGroup {
    /// `command` must make a process group or a session of its own. Call this inside `block_on`.
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        // tokio wants to own the command, and the caller may run it again.
        let mut owned = tokio::process::Command::from(std::mem::replace(command, Command::new("")));
        let child = owned.spawn();
        *command = owned.into_std();
        child.map(Self)
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        // There is no id once the child has been reaped, when the number could be another's.
        if let Some(id) = self.0.id() {
            let _ = killpg(Pid::from_raw(id.cast_signed()), Signal::SIGKILL);
        }
    }
}

/// Runs a program to its end, in a process group of its own, which Ctrl-C in the terminal does not reach.
pub fn output(
    command: &mut Command,
    input: &[u8],
    cancel: CancelToken,
) -> Result<io::Result<Output>, Cancelled> {
    command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    cancel.block_on(async {
        let mut group = ProcessGroup::spawn(command)?;
        let (stdin, stdout, stderr) =
            (group.0.stdin.take(), group.0.stdout.take(), group.0.stderr.take());
        let write = async {
            if let Some(mut stdin) = stdin {
                // The program need not read its input.
                let _ = stdin.write_all(input).await;
            }
        };
        let ((), stdout, stderr) = tokio::join!(write, read_all(stdout), read_all(stderr));
        Ok(Output { status: group.0.wait().await?, stdout: stdout?, stderr: stderr? })
    })
}

async fn read_all(pipe: Option<impl AsyncRead + Unpin>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if let Some(mut pipe) = pipe {
        pipe.read_to_end(&mut bytes).await?;
    }
    Ok(bytes)
}
