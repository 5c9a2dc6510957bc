//! Forwarding signals from rdrv to the helper, to init, and to the program.

use std::io;

use nix::libc::SI_KERNEL;
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::{Pid, getpid};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGURG, SIGWINCH};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

/// Asks a sandbox to interrupt its program. It is ignored by default, so it can be sent again and
/// again to processes that may not be listening yet.
pub const INTERRUPT: Signal = Signal::SIGURG;

/// Whether this process is the first of its PID namespace.
pub fn is_init() -> bool {
    getpid().as_raw() == 1
}

pub struct Forwarder {
    signals: SignalsInfo<WithRawSiginfo>,
    pub has_interrupted: bool,
    /// What SIGTERM is forwarded as.
    pub stop_signal: i32,
}

impl Forwarder {
    pub fn new() -> io::Result<Self> {
        let signals =
            SignalsInfo::new([SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGURG, SIGWINCH])?;
        Ok(Self { signals, has_interrupted: false, stop_signal: SIGTERM })
    }

    /// Forwards signals to `child` until `poll`, which is called after each signal, returns a value.
    pub fn until<T>(
        &mut self,
        child: Pid,
        mut poll: impl FnMut() -> io::Result<Option<T>>,
    ) -> io::Result<T> {
        loop {
            if let Some(answer) = poll()? {
                return Ok(answer);
            }
            for signal in self.signals.wait() {
                match signal.si_signo {
                    SIGCHLD | SIGWINCH => {}
                    // The terminal signals the whole process group, so the program has it already.
                    SIGINT | SIGQUIT if signal.si_code == SI_KERNEL => {}
                    // Only once: a second SIGINT would cut the program's clean-up short.
                    SIGURG if is_init() => {
                        if !std::mem::replace(&mut self.has_interrupted, true) {
                            killpg(child, Signal::SIGINT)?;
                        }
                    }
                    SIGTERM => super::kernel::send_signal(child, self.stop_signal)?,
                    number => {
                        kill(child, Signal::try_from(number)?)?;
                    }
                }
            }
        }
    }
}
