//! A terminal of the sandbox's own, relayed to the user's. Job control then works inside, and
//! the program never holds the user's terminal.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::process::Command;
use std::thread::JoinHandle;

use nix::fcntl::OFlag;
use nix::pty::{posix_openpt, unlockpt};
use nix::sys::termios::{SetArg, Termios, cfmakeraw, tcgetattr, tcsetattr};
use nix::unistd::setsid;
// nix has no safe wrappers for these ioctls.
use rustix::process::ioctl_tiocsctty;
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer};
use rustix::termios::{tcgetwinsize, tcsetwinsize};

use crate::sandbox::kernel;

pub struct Terminal {
    master: File,
    users_settings: Termios,
    output: Option<JoinHandle<()>>,
}

impl Terminal {
    /// Gives `command` a new terminal, if the user's input and output are a terminal.
    pub fn attach(command: &mut Command) -> io::Result<Option<Self>> {
        if !io::stdin().is_terminal() || !io::stdout().is_terminal() {
            return Ok(None);
        }
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = posix_openpt(OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC)?;
        unlockpt(&master)?;
        let slave = ioctl_tiocgptpeer(&master, flags)?;
        let users_settings = tcgetattr(io::stdin())?;
        tcsetattr(&slave, SetArg::TCSANOW, &users_settings)?;

        command.stdin(slave.try_clone()?).stdout(slave.try_clone()?);
        if io::stderr().is_terminal() {
            command.stderr(slave.try_clone()?);
        }
        kernel::before_exec(command, move || {
            setsid()?;
            Ok(ioctl_tiocsctty(&slave)?)
        });
        let terminal = Self { master: OwnedFd::from(master).into(), users_settings, output: None };
        terminal.copy_size();
        Ok(Some(terminal))
    }

    pub fn start_relay(&mut self) -> io::Result<()> {
        let mut raw = self.users_settings.clone();
        cfmakeraw(&mut raw);
        tcsetattr(io::stdin(), SetArg::TCSANOW, &raw)?;
        let keyboard = io::stdin().as_fd().try_clone_to_owned()?.into();
        let screen = io::stdout().as_fd().try_clone_to_owned()?.into();
        let (to_program, from_program) = (self.master.try_clone()?, self.master.try_clone()?);
        std::thread::spawn(move || relay(keyboard, to_program));
        self.output = Some(std::thread::spawn(move || relay(from_program, screen)));
        Ok(())
    }

    pub fn copy_size(&self) {
        // Without a size, programs assume 80 by 24.
        let _ = tcgetwinsize(io::stdout()).and_then(|size| tcsetwinsize(&self.master, size));
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        // The relay ends when the last program has closed the terminal and its output is shown.
        let _ = self.output.take().map(JoinHandle::join);
        let _ = tcsetattr(io::stdin(), SetArg::TCSADRAIN, &self.users_settings);
    }
}

/// Copies until either side closes, which a terminal reports as an error.
fn relay(mut from: File, mut to: File) {
    let mut buffer = [0; 4096];
    while let Ok(count @ 1..) = from.read(&mut buffer) {
        if to.write_all(&buffer[..count]).is_err() {
            break;
        }
    }
}
