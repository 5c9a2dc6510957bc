//! Running commands in one root, cut off from the host. `docs/security.md` says what they can see.
//!
//! Namespaces can only be entered by a process with one thread, so rdrv runs itself again as a
//! *helper*. The helper makes the user and network namespaces, and forks each sandbox's first
//! process, *init*, into mount, PID and IPC namespaces of its own. Init mounts the root and starts
//! the commands. When it ends, the kernel ends all that it started.
//!
//! Starting a helper costs more than a short build. So it serves one build after another, for as
//! long as they leave no trace in its network.

mod channel;
mod confine;
mod error;
mod helper;
mod init;
mod kernel;
mod limits;
mod memory;
mod mounts;
mod network;
mod pool;
mod running;
mod signals;
mod spec;
mod terminal;

use std::ffi::OsString;
use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde::{Deserialize, Serialize};

pub use error::{SandboxError, Stage};
pub use helper::main as helper_main;
pub use pool::Helpers;
pub use running::Running;
pub use spec::{ExitReport, Isolation, Mount, Program, Spec};

use self::pool::Helper;
use crate::store::{Scratch, Store, fs};

/// The hidden subcommand that runs the helper.
pub const HELPER_COMMAND: &str = "__sandbox";

/// A sandbox whose folders are ready. Those of overlay `n` are `n.upper` and `n.work`.
#[derive(Serialize, Deserialize)]
pub struct Sandbox {
    folder: OsString,
    spec: Spec,
}

impl Sandbox {
    /// `scratch` has to outlive it.
    pub fn prepare(scratch: &Scratch, spec: Spec) -> Result<Self, SandboxError> {
        let overlays = spec.mounts.iter().filter(|it| matches!(it, Mount::Overlay { .. })).count();
        for number in 0..=overlays {
            for part in ["upper", "work"] {
                fs::create_folder(&scratch.join(format!("{number}.{part}")), 0o755)?;
            }
        }
        Ok(Self { folder: scratch.path().into(), spec })
    }

    /// The folder that holds what the commands change in an overlay. The root's has the number 0.
    pub fn changes(&self, overlay: usize) -> PathBuf {
        Path::new(&self.folder).join(format!("{overlay}.upper"))
    }

    /// Runs on the user's own input and output, passing signals on.
    pub fn run_attached(&self) -> Result<ExitReport, SandboxError> {
        let run = || {
            let mut signals = signals::Forwarder::new()?;
            let mut helper = Helper::start(self)?;
            helper.ask(self, [io::stdin().as_fd(), io::stdout().as_fd(), io::stderr().as_fd()])?;
            helper.dismiss()?;
            let pid = rustix::process::Pid::from_child(&helper.process);
            signals.until(pid, || helper.process.try_wait()).map(|_| helper)
        };
        Ok(run().map_err(SandboxError::Helper)?.reply()?.report?)
    }
}

/// Has a program of the host lead a session of its own, so that it can be ended with all that it
/// starts and cannot prompt on the terminal. It ends with the calling thread.
pub fn detach(command: &mut Command) {
    kernel::before_exec(command, || {
        // A command that is run again has this twice, and the second call is refused.
        let _ = rustix::process::setsid();
        Ok(rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?)
    });
}

/// Sets up a build's sandbox on an empty root, and runs nothing in it.
pub fn probe(store: &Store) -> Result<(), SandboxError> {
    let (root, scratch) = (store.scratch()?, store.scratch()?);
    let spec = Spec {
        root: vec![root.path().into()],
        data_layer: store.checkouts.data_layer().map(Into::into),
        isolation: Isolation::Build,
        mounts: Vec::new(),
        env: Vec::new(),
        workdir: "/".into(),
        programs: Vec::new(),
        is_attached: false,
        cores: Vec::new(),
    };
    Sandbox::prepare(&scratch, spec)?.start(&Helpers::default())?.wait().map(drop)
}
