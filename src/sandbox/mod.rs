//! Running commands in one root, cut off from the host. `docs/security.md` says what they can see.
//!
//! Namespaces can only be entered by a process with one thread, so rdrv runs itself again as a
//! *helper*. The helper makes the user and network namespaces, and forks each sandbox's first
//! process, *init*, into mount, PID and IPC namespaces of its own. Init mounts the root and starts
//! the commands. When init exits, the kernel kills every process that is left in the sandbox.
//!
//! Starting a helper costs more than a short build. So a helper is reused for one build after
//! another, as long as no build has touched its network namespace.
//!
//! `host/` runs in rdrv's own process, and `helper/` in the helper and in init.

mod channel;
mod detach;
mod error;
mod helper;
mod host;
mod kernel;
mod probe;
mod signals;
mod spec;

pub use detach::detach;
pub use error::{SandboxError, Stage};
pub use helper::serve::main as helper_main;
pub use host::pool::{HELPER_COMMAND, Helpers};
pub use host::running::Running;
pub use host::sandbox::{Sandbox, probe};
pub use spec::{Change, ChangedFile, ExitReport, Isolation, Mount, Process, Program, Spec};
