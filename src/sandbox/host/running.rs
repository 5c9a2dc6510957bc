//! A sandbox that runs with no input, and whose output rdrv reads.

use std::fs::File;
use std::io::{self, PipeReader, Read};
use std::os::fd::AsFd;

use nix::poll::{PollFd, PollFlags, poll};
use nix::sched::sched_setaffinity;
use nix::sys::signal::kill;
use nix::unistd::Pid;

use super::pool::{Helper, Helpers};
use super::processes::{ProcessTree, is_runnable};
use crate::sandbox::error::SandboxError;
use crate::sandbox::signals;
use crate::sandbox::spec::{ExitReport, Request, cpu_set};

const POLL_TIMEOUT_MS: u16 = 50;

/// All its processes are killed when it is dropped.
pub struct Running<'a> {
    helpers: &'a Helpers,
    // Dropped in this order: init dies with the helper, and the pipe closes with the last process.
    helper: Helper,
    output: Output,
    buffer: Vec<u8>,
    processes: ProcessTree,
    /// The arguments of the last two calls of `set_cores`.
    cores: [Vec<usize>; 2],
    was_signalled: bool,
}

/// Dropping this waits until every writer has closed the pipe.
struct Output(PipeReader);

impl Drop for Output {
    fn drop(&mut self) {
        let _ = io::copy(&mut self.0, &mut io::sink());
    }
}

impl<'a> Running<'a> {
    pub(super) fn start(request: &Request, helpers: &'a Helpers) -> io::Result<Self> {
        let (helper, (output, writer)) = (helpers.take(&request.spec)?, io::pipe()?);
        helper.send(request, [File::open("/dev/null")?.as_fd(), writer.as_fd(), writer.as_fd()])?;
        Ok(Self {
            processes: ProcessTree::below(helper.process.id()),
            helpers,
            helper,
            output: Output(output),
            buffer: vec![0; 64 << 10],
            cores: [request.spec.cores.clone(), request.spec.cores.clone()],
            was_signalled: false,
        })
    }

    /// Empty if no output comes within a short timeout, and `None` once the last process has ended.
    pub fn next_output(&mut self) -> Result<Option<&[u8]>, SandboxError> {
        let mut watched = [PollFd::new(self.output.0.as_fd(), PollFlags::POLLIN)];
        if poll(&mut watched, POLL_TIMEOUT_MS).unwrap_or(0) == 0 {
            return Ok(Some(&[]));
        }
        let count = self.output.0.read(&mut self.buffer).map_err(SandboxError::Helper)?;
        Ok((count > 0).then(|| &self.buffer[..count]))
    }

    /// Does to the current program what Ctrl-C would. Call it until the output ends.
    pub fn interrupt(&mut self) {
        self.was_signalled = true;
        // The helper may have ended just now.
        let _ = kill(self.helper.pid(), signals::INTERRUPT);
    }

    /// The memory that its processes hold and the kernel cannot reclaim, in bytes. A figure
    /// above `recount_above` is checked, at some cost, for pages that were counted twice.
    pub fn memory(&mut self, recount_above: u64) -> u64 {
        self.processes.memory(recount_above)
    }

    /// How many of its threads are running or waiting for a core, as of the last call of `memory`.
    pub fn runnable_threads(&self) -> usize {
        self.processes.threads().filter(|&thread| is_runnable(thread)).count()
    }

    /// Moves all its threads to these cores. Call it after each call of `memory`: a change is made
    /// twice, since a thread may start while the others are being moved.
    pub fn set_cores(&mut self, cores: Vec<usize>) {
        if self.cores.iter().any(|earlier| *earlier != cores)
            && let Ok(set) = cpu_set(&cores)
        {
            for thread in self.processes.threads() {
                // The thread may have exited.
                let _ = sched_setaffinity(Pid::from_raw(thread.cast_signed()), &set);
            }
        }
        self.cores = [std::mem::take(&mut self.cores[1]), cores];
    }

    pub fn wait(mut self) -> Result<ExitReport, SandboxError> {
        let reply = self.helper.reply()?;
        // A signal that is still on its way would reach the next build.
        if reply.is_reusable && !self.was_signalled {
            self.helpers.give_back(self.helper);
        }
        Ok(reply.report?)
    }
}
