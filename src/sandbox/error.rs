use std::fmt::Display;
use std::io;
use std::process::ExitStatus;

use serde::{Deserialize, Serialize};

use crate::model::Diagnostic;
use crate::store::StoreError;

#[derive(Debug, thiserror::Error)]
pub enum SandboxError {
    #[error(transparent)]
    Setup(#[from] SetupError),
    #[error("cannot run the sandbox's helper")]
    Helper(#[source] io::Error),
    #[error("the sandbox exited without reporting a result ({0})")]
    NoReport(ExitStatus),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// Something that the helper could not do.
#[derive(Debug, thiserror::Error, Serialize, Deserialize)]
#[error("the sandbox cannot {action}: {cause}")]
pub struct SetupError {
    pub stage: Stage,
    action: String,
    cause: String,
}

impl SetupError {
    /// Cuts the error to fit the 4 KiB of the smallest pipe. Only a huge path or word is cut.
    pub(super) fn shortened(mut self) -> Self {
        for text in [&mut self.action, &mut self.cause] {
            text.truncate(text.floor_char_boundary(2000));
        }
        self
    }
}

/// The part of the set-up that failed, which decides the hint.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    Namespaces,
    Overlay,
    Proc,
    Mount,
    Start,
    /// The sandbox was set up, but a program could not be started.
    Program,
}

impl Stage {
    pub fn hint(self) -> Option<&'static str> {
        Some(match self {
            Self::Namespaces => {
                "rdrv needs unprivileged user namespaces. On Ubuntu 24.04 and later, run `sudo \
                 sysctl kernel.apparmor_restrict_unprivileged_userns=0`; elsewhere, see `rdrv doctor`"
            }
            Self::Overlay => {
                "rdrv needs Linux 5.12 or later, and its store on a local file system with extended \
                 attributes, not on NFS, ZFS before 2.2 or another overlay; choose a place with `--store`"
            }
            Self::Proc => {
                "a container that masks parts of /proc forbids this; start it with `--privileged`, \
                 or with `--security-opt systempaths=unconfined`"
            }
            Self::Mount | Self::Start | Self::Program => return None,
        })
    }
}

impl SandboxError {
    pub fn stage(&self) -> Option<Stage> {
        match self {
            Self::Setup(error) => Some(error.stage),
            _ => None,
        }
    }
}

impl Diagnostic for SandboxError {
    fn hint(&self) -> Option<String> {
        match self {
            Self::Setup(error) => error.stage.hint().map(str::to_owned),
            Self::NoReport(_) => Some("the disk may be full, or the host out of memory".to_owned()),
            Self::Store(error) => error.hint(),
            Self::Helper(_) => None,
        }
    }
}

pub(super) trait During<T> {
    /// Completes "the sandbox cannot {action}".
    fn during(self, stage: Stage, action: impl Display) -> Result<T, SetupError>;
}

impl<T, E: Into<io::Error>> During<T> for Result<T, E> {
    fn during(self, stage: Stage, action: impl Display) -> Result<T, SetupError> {
        self.map_err(|cause| SetupError {
            stage,
            action: action.to_string(),
            cause: cause.into().to_string(),
        })
    }
}
