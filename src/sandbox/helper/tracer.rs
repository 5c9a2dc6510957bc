//! Catching the recorder's calls with ptrace, where seccomp gives no listener.
//!
//! A process can have only one listener, and some hosts use theirs, as LXD and WSL 2 may.

use std::io;

use nix::errno::Errno;
use nix::libc;
use nix::sys::ptrace::{self, Options};
use nix::unistd::Pid;
use rustix::process::{WaitOptions, wait};

use super::recorder::Recorder;
use crate::sandbox::kernel::{self, Answer};
use crate::sandbox::spec::ChangedFile;

pub struct Tracer {
    init: Pid,
    recorder: Recorder,
}

impl Tracer {
    /// Traces `init` and all that it starts from now on.
    pub fn attach(init: Pid) -> io::Result<Self> {
        let children = Options::PTRACE_O_TRACEFORK
            | Options::PTRACE_O_TRACEVFORK
            | Options::PTRACE_O_TRACECLONE;
        ptrace::seize(init, children | Options::PTRACE_O_TRACESECCOMP)?;
        Ok(Self { init, recorder: Recorder::default() })
    }

    /// Lets each stopped thread continue. Returns whether init has exited.
    pub fn serve(&mut self) -> io::Result<bool> {
        while let Some((thread, status)) = wait(WaitOptions::NOHANG)? {
            let thread = Pid::from_raw(thread.as_raw_pid());
            match status.stopping_signal() {
                Some(signal) => match self.resume(thread, signal, status.as_raw() >> 16) {
                    // It has been killed meanwhile.
                    Err(Errno::ESRCH) => {}
                    resumed => resumed?,
                },
                None if thread == self.init => return Ok(true),
                None => {}
            }
        }
        Ok(false)
    }

    pub fn finish(self) -> Vec<ChangedFile> {
        self.recorder.finish()
    }

    fn resume(&mut self, thread: Pid, signal: i32, event: i32) -> nix::Result<()> {
        match event {
            0 => return kernel::deliver_signal(thread, signal),
            libc::PTRACE_EVENT_STOP if signal != libc::SIGTRAP => {
                return kernel::leave_stopped(thread);
            }
            libc::PTRACE_EVENT_SECCOMP => self.answer(thread)?,
            _ => {}
        }
        ptrace::cont(thread, None)
    }

    fn answer(&mut self, thread: Pid) -> nix::Result<()> {
        let call = ptrace::getregs(thread)?;
        let arguments = [call.rdi, call.rsi, call.rdx, call.r10, call.r8, call.r9];
        let caller = thread.as_raw().cast_unsigned();
        let result = match self.recorder.handle(caller, call.orig_rax.cast_signed(), arguments) {
            Answer::Run => return Ok(()),
            Answer::Succeed => 0,
            Answer::Refuse => -i64::from(libc::EPERM),
        };
        // The kernel skips a call whose number is -1.
        let skipped =
            libc::user_regs_struct { orig_rax: u64::MAX, rax: result.cast_unsigned(), ..call };
        ptrace::setregs(thread, skipped)
    }
}
