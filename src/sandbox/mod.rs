//! Running commands in one root, cut off from the host. `docs/security.md` says what they can see.
//!
//! Namespaces can only be entered by a process with one thread, so rdrv runs itself again as a
//! *helper*. The helper makes the namespaces and forks the sandbox's first process, *init*, which
//! mounts the root and starts the commands. When init ends, the kernel ends all that it started.

mod confine;
mod error;
mod helper;
mod init;
mod kernel;
mod memory;
mod mounts;
mod running;
mod signals;
mod spec;
mod terminal;

use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command};

pub use error::{SandboxError, Stage};
pub use helper::main as helper_main;
pub use running::Running;
pub use spec::{Ending, Isolation, Mount, Program, Spec};

use crate::store::fs::{self, At};
use crate::store::{Scratch, Store};

/// The hidden subcommand that runs the helper.
pub const HELPER_COMMAND: &str = "__sandbox";

const UNDERLAY: &str = "underlay";
const SPEC_FILE: &str = "spec";
const REPORT_FILE: &str = "report";

/// A sandbox whose folders are ready. They are removed when it is dropped.
pub struct Sandbox {
    scratch: Scratch,
}

impl Sandbox {
    pub fn prepare(scratch: Scratch, spec: &Spec) -> Result<Self, SandboxError> {
        // The mount options then hold no path of the user's, which could need escaping.
        let link = |folder: &OsStr, name: &str| {
            fs::create_link(folder.as_encoded_bytes(), &scratch.join(name))
        };
        for (number, lower) in spec.overlays().enumerate() {
            link(lower, &format!("{number}.lower"))?;
            for part in ["upper", "work"] {
                fs::create_folder(&scratch.join(format!("{number}.{part}")), 0o755)?;
            }
        }
        spec.underlay.iter().try_for_each(|folder| link(folder, UNDERLAY))?;
        let path = scratch.join(SPEC_FILE);
        std::fs::write(&path, serde_json::to_vec(spec).at("write", &path)?).at("write", &path)?;
        Ok(Self { scratch })
    }

    /// The folder that holds what the commands change in an overlay. The root's has the number 0.
    pub fn changes(&self, overlay: usize) -> PathBuf {
        self.scratch.join(format!("{overlay}.upper"))
    }

    /// Runs on the user's own input and output, passing signals on.
    pub fn run_attached(&self) -> Result<Ending, SandboxError> {
        let mut signals = signals::Forwarder::new().map_err(SandboxError::Helper)?;
        let mut helper = self.command().spawn().map_err(SandboxError::Helper)?;
        let pid = rustix::process::Pid::from_child(&helper);
        signals.until(pid, || helper.try_wait()).map_err(SandboxError::Helper)?;
        self.ending(&mut helper)
    }

    fn command(&self) -> Command {
        // Unlike a path, this still names the running program after an upgrade has replaced it.
        let mut command = Command::new("/proc/self/exe");
        command.arg0("rdrv").arg(HELPER_COMMAND).arg(std::process::id().to_string());
        command.env_clear().current_dir(self.scratch.path());
        command
    }

    fn ending(&self, helper: &mut Child) -> Result<Ending, SandboxError> {
        let status = helper.wait().map_err(SandboxError::Helper)?;
        let report = fs::read_if_present(&self.scratch.join(REPORT_FILE))?.unwrap_or_default();
        match serde_json::from_slice::<spec::Report>(&report) {
            Ok(report) => Ok(report?),
            Err(_) => Err(SandboxError::Vanished(status)),
        }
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
    let root = store.scratch()?;
    let spec = Spec {
        root: root.path().into(),
        underlay: None,
        isolation: Isolation::Build,
        mounts: Vec::new(),
        env: Vec::new(),
        workdir: "/".into(),
        programs: Vec::new(),
        is_attached: false,
        cores: Vec::new(),
    };
    Sandbox::prepare(store.scratch()?, &spec)?.start()?.wait().map(drop)
}
