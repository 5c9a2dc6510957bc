use std::path::PathBuf;

use super::resources::Overrun;
use crate::image::ImageError;
use crate::inspect::{CheckFailed, ClosureError};
use crate::model::{
    ArchSet, ByteSize, Cancelled, Diagnostic, Missed, SelectError, StackError, TreePath,
};
use crate::sandbox::{SandboxError, Stage};
use crate::source::SourceError;
use crate::source::patch::PatchError;
use crate::store::StoreError;

#[derive(Debug, thiserror::Error)]
pub enum StepError {
    #[error("{} exited with status {status}", phase.as_ref().map_or("its script".to_owned(), |phase| format!("its phase `{phase}`")))]
    Script {
        /// Set if the step has several phases.
        phase: Option<String>,
        status: u8,
        /// The store, if its disk seems to be the cause.
        full_disk: Option<PathBuf>,
        tried_network: bool,
        was_resumed: bool,
        /// Whether `rdrv shell` can enter it where it failed.
        is_kept: bool,
        log_end: Vec<String>,
    },
    #[error("it took {} of memory with one job, and builds may have {}", .0.used, .0.limit)]
    Memory(Overrun),
    #[error("`{step}` takes at least {needed} of disk, and {free} is free")]
    Disk { step: String, needed: ByteSize, free: ByteSize, store: PathBuf },
    #[error("there is no kept build directory for these inputs")]
    NotStopped,
    #[error("its base cannot run `/bin/sh`")]
    NoShell(#[source] SandboxError),
    #[error("it asks for `compiler_cache`, and has no `ccache` on its PATH")]
    NoCcache,
    #[error("it needs a GPU{}, and this machine has none", .0.as_ref().map(|it| format!(" of the arch {it}")).unwrap_or_default())]
    NoGpu(Option<ArchSet>),
    #[error("`capture` names `/{0}`, which the sandbox mounts over or which is a loop of links")]
    Uncapturable(TreePath),
    #[error(transparent)]
    Missed(#[from] Missed),
    #[error(transparent)]
    Closure(#[from] ClosureError),
    #[error(transparent)]
    Image(#[from] ImageError),
    #[error(transparent)]
    Patch(#[from] PatchError),
    #[error(transparent)]
    Sandbox(#[from] SandboxError),
    #[error(transparent)]
    Select(#[from] SelectError),
    #[error(transparent)]
    Source(#[from] SourceError),
    #[error(transparent)]
    Stack(#[from] StackError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    CheckFailed(#[from] CheckFailed),
}

impl StepError {
    /// A cancellation arrives wrapped in the error of whatever operation it cut short.
    pub(super) fn may_be_cancellation(&self) -> bool {
        !matches!(
            self,
            Self::Script { .. } | Self::CheckFailed(_) | Self::Store(StoreError::Io { .. })
        )
    }

    /// A build runs only `/bin/sh`, so if a program cannot start, the base is at fault.
    pub(super) fn in_build_sandbox(self) -> Self {
        match self {
            Self::Sandbox(error) if error.stage() == Some(Stage::Program) => Self::NoShell(error),
            error => error,
        }
    }
}

impl From<Cancelled> for StepError {
    fn from(interrupted: Cancelled) -> Self {
        Self::Store(interrupted.into())
    }
}

impl Diagnostic for StepError {
    fn hint(&self) -> Option<String> {
        let hint = match self {
            Self::Script { full_disk: Some(store), .. } => {
                return Some(format!(
                    "the disk of the store `{}` is full: free some room (`rdrv gc` may help), or name a larger disk with `--store`",
                    store.display()
                ));
            }
            Self::Disk { store, .. } => {
                return Some(format!(
                    "free some room for the store `{}` (`rdrv gc` may help), or name a larger disk with `--store`",
                    store.display()
                ));
            }
            Self::Script { tried_network: true, .. } => {
                "builds have no network: fetch the file with `url` or `debs` in the recipe, and pass it in `inputs`"
            }
            Self::Script { status: 137, .. } => {
                "it was killed, perhaps for lack of memory: lower `--jobs`, or give it `memory_per_job`"
            }
            Self::Script { was_resumed: true, .. } => {
                "it was resumed from saved work; if the phase cannot be run twice, start it over with `--fresh`"
            }
            Self::Script { .. } => return None,
            Self::Memory(_) => {
                "the likely cause is unbounded parallelism, such as a bare `make -j`, which \
                 `bounded_make` of derivations/helpers.star holds to $JOBS; else it needs more `--memory`"
            }
            Self::NotStopped => {
                "a step leaves one when it fails or `realise --until PHASE` stops it, until the next `gc`"
            }
            Self::NoShell(_) => {
                "a base is a whole root file system, with a shell and the libraries that it needs"
            }
            Self::NoCcache => {
                "add the package `ccache` to its base, or say `compiler_cache = False`"
            }
            Self::NoGpu(_) => "run it where there is one, and share the result through a cache",
            Self::Uncapturable(_) => "capture `/`, or a folder that the step installs into",
            Self::Missed(_) => Missed::HINT,
            Self::Closure(error) => return error.hint(),
            Self::Image(error) => return error.hint(),
            Self::Patch(error) => return error.hint(),
            Self::Sandbox(error) => return error.hint(),
            Self::Select(error) => return error.hint(),
            Self::Source(error) => return error.hint(),
            Self::Stack(error) => return error.hint(),
            Self::Store(error) => return error.hint(),
            Self::CheckFailed(error) => return error.hint(),
        };
        Some(hint.to_owned())
    }

    fn is_bad_input(&self) -> bool {
        match self {
            Self::Image(error) => error.is_bad_input(),
            _ => matches!(self, Self::NotStopped),
        }
    }
}
