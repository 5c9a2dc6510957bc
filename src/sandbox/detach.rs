//! Running a program of the host, outside any sandbox.

use std::process::Command;

use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::Signal;
use nix::unistd::setsid;

use super::kernel;

/// Makes the program a session leader, so that it can be killed with all its children and cannot
/// prompt on the terminal. The program is killed when the thread that spawns it ends.
pub fn detach(command: &mut Command) {
    kernel::before_exec(command, || {
        // A command that is spawned again has this hook twice, and the second `setsid` fails.
        let _ = setsid();
        Ok(set_pdeathsig(Signal::SIGKILL)?)
    });
}
