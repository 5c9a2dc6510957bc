//! Checking, without a GPU, whether files will work on a given GPU. `docs/inspect.md` has the
//! rules.

mod catalogue;
mod check;
mod closure;
mod components;
mod files;
mod finding;
mod kernels;
mod loader;
mod mixed;
mod python;
mod report;
mod rules;
mod run;
mod scan;
mod subject;

pub use check::{CheckFailed, check, read_report};
pub use closure::{ClosureError, PACKAGE_RECORDS, runtime_closure};
pub use components::Code;
pub use files::{Files, Folder, MOUNT, Mounted, Node, PACKAGES, Stored, WithWheels};
pub use finding::Finding;
pub use report::{Component, Report};
pub use run::inspect;
pub use subject::{Question, Subject};
