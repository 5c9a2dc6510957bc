//! The harness that all of the binary's tests share.

pub mod cache;
pub mod cloud;
pub mod debian;
pub mod files;
pub mod git;
mod host;
pub mod http;
mod images;
pub mod libraries;
mod project;
pub mod random;
mod run;
pub mod s3;
#[path = "../../../src/gpu/formats/samples.rs"]
pub mod samples;
pub mod servers;
pub mod sleeper;
pub mod slurm;

pub use host::{count_from, find_tool, has_tool, is_root, report, send_signal, sh, wait_until};
pub use project::{LOCK, Project, RDRV};
pub use run::Run;

/// Ends the test as skipped unless all these programs are installed. In CI that is a failure.
macro_rules! require {
    ($($tool:expr),+) => {
        if !($($crate::support::has_tool($tool))&&+) {
            return;
        }
    };
}
pub(crate) use require;

/// A project whose `rootfs` is busybox, with `BASE` bound to it and `main` as the rest of its recipe.
macro_rules! busybox_project {
    ($main:expr) => {{
        $crate::support::require!("busybox");
        $crate::support::Project::with_busybox($main)
    }};
}
pub(crate) use busybox_project as project;
