use std::path::PathBuf;

use super::archive::ArchiveError;
use super::debian::AptError;
use super::git::GitError;
use super::oci::OciError;
use super::wheels::WheelError;
use crate::cache::ReleaseError;
use crate::model::limits::LimitExceeded;
use crate::model::{Cancelled, Diagnostic, Sha256, TreeError, TreeHash};
use crate::net::NetError;
use crate::sandbox::SandboxError;
use crate::store::StoreError;

#[derive(Debug, thiserror::Error)]
pub enum SourceError {
    #[error("wrong checksum for `{name}`\n  expected: {expected}\n    actual: {actual}")]
    Checksum { name: String, expected: Sha256, actual: Sha256 },
    #[error("`{}` changed while rdrv was reading it", .0.display())]
    Changed(PathBuf),
    #[error("the lock names the recipes of rdrv {version} ({tree:.12}), and this rdrv has others")]
    NoRecipes { version: String, tree: TreeHash },
    #[error("cannot unpack `{name}`")]
    Archive { name: String, source: std::io::Error },
    #[error("cannot run `{program}`")]
    NoTool { program: String, source: std::io::Error },
    #[error("this machine needs the tools of the image `{name}`, which cannot be fetched")]
    NoToolImage { name: &'static str, source: Box<Self> },
    #[error(transparent)]
    Apt(#[from] AptError),
    #[error(transparent)]
    Git(#[from] GitError),
    #[error(transparent)]
    Oci(#[from] OciError),
    #[error(transparent)]
    Wheel(#[from] WheelError),
    #[error(transparent)]
    Release(#[from] ReleaseError),
    #[error(transparent)]
    Sandbox(#[from] SandboxError),
    #[error(transparent)]
    Net(#[from] NetError),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl From<TreeError> for SourceError {
    fn from(error: TreeError) -> Self {
        Self::Store(error.into())
    }
}

impl From<LimitExceeded> for SourceError {
    fn from(excess: LimitExceeded) -> Self {
        Self::Store(excess.into())
    }
}

impl From<Cancelled> for SourceError {
    fn from(interrupted: Cancelled) -> Self {
        Self::Store(interrupted.into())
    }
}

impl Diagnostic for SourceError {
    fn hint(&self) -> Option<String> {
        let hint = match self {
            Self::Checksum { .. } => {
                "if you trust the new content, put its checksum in the recipe, or run `rdrv update` \
                 where the lock holds it"
            }
            Self::NoRecipes { .. } => {
                "use that rdrv once, or a store, cache or bundle that it has filled; or take this \
                 rdrv's recipes with `rdrv update rdrv`"
            }
            Self::Changed(_) => "try again",
            Self::Archive { source, .. } => {
                match source.get_ref().and_then(|it| it.downcast_ref::<ArchiveError>()) {
                    Some(error) => return error.hint(),
                    None => "the archive is damaged or unsafe: look for another copy of it",
                }
            }
            Self::NoTool { .. } => "install it",
            Self::NoToolImage { .. } => {
                "name a copy of it under `[mirrors]`; or install apt and pip, and for a host that \
                 is not Debian set RDRV_DEBIAN_MIRROR and RDRV_DEBIAN_KEYRING"
            }
            Self::Apt(error) => return error.hint(),
            Self::Git(error) => return error.hint(),
            Self::Oci(error) => return error.hint(),
            Self::Wheel(error) => return error.hint(),
            Self::Release(error) => return error.hint(),
            Self::Sandbox(error) => return error.hint(),
            Self::Net(error) => return error.hint(),
            Self::Store(error) => return error.hint(),
        };
        Some(hint.to_owned())
    }

    fn is_bad_input(&self) -> bool {
        match self {
            Self::Apt(error) => error.is_bad_input(),
            Self::Git(error) => error.is_bad_input(),
            Self::Oci(error) => error.is_bad_input(),
            Self::Wheel(error) => error.is_bad_input(),
            _ => false,
        }
    }
}
