use std::io;
use std::path::PathBuf;

use super::layout::is_store;
use crate::model::limits::LimitExceeded;
use crate::model::{Cancelled, Diagnostic, TreeError, TreePath};

pub const FULL_STORE_HINT: &str =
    "free some room (`rdrv gc` may help), or name a larger disk with `--store`";

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("cannot {action} `{}`", path.display())]
    Io { action: &'static str, path: PathBuf, source: io::Error },
    #[error("`{}` is not empty, and is not an rdrv store", .0.display())]
    NotAStore(PathBuf),
    #[error("the store `{}` has format {found}, and this rdrv reads up to {known}", store.display())]
    NewerFormat { store: PathBuf, found: u32, known: u32 },
    #[error("the store is damaged: `{}` is missing or does not match its hash", .0.display())]
    Damaged(PathBuf),
    #[error("the saved files do not match their table of modification times")]
    MalformedWork,
    #[error("`{0}` is a socket, a pipe or a device, which a tree cannot hold")]
    SpecialFile(TreePath),
    #[error("`{}` is in the way: it is not a link that rdrv made", .0.display())]
    ResultInTheWay(PathBuf),
    #[error(transparent)]
    LimitExceeded(#[from] LimitExceeded),
    #[error(transparent)]
    Tree(#[from] TreeError),
    // Not transparent, so that `Diagnostic::is_cancellation` finds the type among the causes.
    #[error("interrupted")]
    Cancelled(#[from] Cancelled),
}

impl Diagnostic for StoreError {
    fn hint(&self) -> Option<String> {
        let hint = match self {
            Self::Io { path, .. } if self.is_full_disk() => match path.ancestors().any(is_store) {
                true => FULL_STORE_HINT,
                false => "free some room on that disk, or write to another",
            },
            Self::NotAStore(_) => "name a new or empty folder with `--store`",
            Self::NewerFormat { .. } => "upgrade rdrv, or name another store with `--store`",
            Self::Damaged(_) => "run `rdrv verify --repair`, then try again",
            Self::SpecialFile(_) => "remove it, or leave it out",
            Self::ResultInTheWay(_) => "move it away",
            Self::LimitExceeded(limit) => return limit.hint(),
            Self::Io { .. } | Self::MalformedWork | Self::Tree(_) | Self::Cancelled(_) => {
                return None;
            }
        };
        Some(hint.to_owned())
    }

    fn is_bad_input(&self) -> bool {
        matches!(self, Self::NotAStore(_) | Self::NewerFormat { .. } | Self::ResultInTheWay(_))
    }
}

/// Lets a store error travel through readers and writers; `At::at` unwraps it.
impl From<StoreError> for io::Error {
    fn from(error: StoreError) -> Self {
        Self::other(error)
    }
}

impl From<LimitExceeded> for io::Error {
    fn from(limit: LimitExceeded) -> Self {
        StoreError::from(limit).into()
    }
}

impl StoreError {
    /// Whether the disk or the user's quota has no more blocks or inodes.
    pub fn is_full_disk(&self) -> bool {
        use io::ErrorKind::{QuotaExceeded, StorageFull};
        matches!(self, Self::Io { source, .. } if matches!(source.kind(), StorageFull | QuotaExceeded))
    }

    /// Unwraps the store error or the cancellation that an I/O error carries.
    pub fn carried_by(error: io::Error) -> Result<Self, io::Error> {
        error.downcast::<Self>().or_else(|error| error.downcast().map(Self::Cancelled))
    }
}
