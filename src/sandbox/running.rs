//! A sandbox that runs with no input, and whose output rdrv reads.

use std::fs::File;
use std::io::{self, PipeReader, Read};
use std::os::fd::AsFd;

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::Pid;
use rustix::thread::CpuSet;

use super::memory::{self, Census};
use super::pool::Helper;
use super::{ExitReport, Helpers, Sandbox, SandboxError, signals};

const PATIENCE: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };

/// All its processes are killed when it is dropped.
pub struct Running<'a> {
    helpers: &'a Helpers,
    // Dropped in this order: init follows the helper, and the pipe closes with the last process.
    helper: Helper,
    output: Output,
    buffer: Vec<u8>,
    census: Census,
    /// Those of the last two calls of `set_cores`.
    cores: [Vec<usize>; 2],
    was_signalled: bool,
}

/// Waits for the pipe's end when it is dropped.
struct Output(PipeReader);

impl Drop for Output {
    fn drop(&mut self) {
        let _ = io::copy(&mut self.0, &mut io::sink());
    }
}

impl Sandbox {
    pub fn start<'a>(&self, helpers: &'a Helpers) -> Result<Running<'a>, SandboxError> {
        let start = || {
            let (helper, (output, writer)) = (helpers.take(self)?, io::pipe()?);
            helper.ask(self, [File::open("/dev/null")?.as_fd(), writer.as_fd(), writer.as_fd()])?;
            let (census, buffer) = (Census::below(helper.process.id()), vec![0; 64 << 10]);
            Ok(Running {
                helpers,
                helper,
                output: Output(output),
                buffer,
                census,
                cores: [self.spec.cores.clone(), self.spec.cores.clone()],
                was_signalled: false,
            })
        };
        start().map_err(SandboxError::Helper)
    }
}

impl Running<'_> {
    /// Empty after a moment of silence, and `None` once the last process has ended.
    pub fn next_output(&mut self) -> Result<Option<&[u8]>, SandboxError> {
        let mut watched = [PollFd::new(&self.output.0, PollFlags::IN)];
        if rustix::event::poll(&mut watched, Some(&PATIENCE)).unwrap_or(0) == 0 {
            return Ok(Some(&[]));
        }
        let count = self.output.0.read(&mut self.buffer).map_err(SandboxError::Helper)?;
        Ok((count > 0).then(|| &self.buffer[..count]))
    }

    /// Does to the current program what Ctrl-C would. Call it until the output ends.
    pub fn interrupt(&mut self) {
        self.was_signalled = true;
        // The helper may have ended just now.
        let _ = rustix::process::kill_process(
            Pid::from_child(&self.helper.process),
            signals::INTERRUPT,
        );
    }

    /// The memory that its processes hold and the kernel cannot take back, in bytes. A figure
    /// above `doubted` is checked, at some cost, for pages that were counted twice.
    pub fn memory(&mut self, doubted: u64) -> u64 {
        self.census.memory(doubted)
    }

    /// How many of its threads are running or waiting for a core, as of the last call of `memory`.
    pub fn runnable_threads(&self) -> usize {
        self.census.threads().filter(|&thread| memory::is_runnable(thread)).count()
    }

    /// Moves all its threads to these cores. Call it after each call of `memory`: a change is made
    /// twice, since a thread may start while the others are being moved.
    pub fn set_cores(&mut self, cores: Vec<usize>) {
        if self.cores.iter().any(|earlier| *earlier != cores) {
            let mut set = CpuSet::new();
            cores.iter().for_each(|&core| set.set(core));
            for thread in self.census.threads().filter_map(|it| Pid::from_raw(it.cast_signed())) {
                // It may have ended.
                let _ = rustix::thread::sched_setaffinity(Some(thread), &set);
            }
        }
        self.cores = [std::mem::take(&mut self.cores[1]), cores];
    }

    pub fn wait(mut self) -> Result<ExitReport, SandboxError> {
        let reply = self.helper.reply()?;
        // A signal that is still on its way would reach the next build.
        if reply.can_go_on && !self.was_signalled {
            self.helpers.give_back(self.helper);
        }
        Ok(reply.report?)
    }
}
