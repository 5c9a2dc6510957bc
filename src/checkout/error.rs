use std::path::PathBuf;

use crate::model::{Cancelled, Diagnostic, TreePath};
use crate::source::patch::PatchError;
use crate::store::StoreError;

#[derive(Debug, thiserror::Error)]
pub enum CheckoutError {
    #[error("`{}` exists already", .0.display())]
    AlreadyExists(PathBuf),
    #[error("`{}` is not a folder that `rdrv checkout` wrote", .0.display())]
    NotACheckout(PathBuf),
    #[error("the history lacks the commit with the source of `{0}`, or has it out of order")]
    StageMissing(String),
    #[error("the commit `{0}` is a merge, which no patch can hold")]
    Merge(String),
    #[error("the commit `{0}` adds a git repository, which no patch can hold")]
    Submodule(String),
    #[error(
        "the commit `{commit}` changes files both in and outside `{within}`, which has patches of its own"
    )]
    CrossesFolders { commit: String, within: TreePath },
    #[error("`{0}` has changed since the checkout was last written or saved")]
    PatchChanged(TreePath),
    #[error("cannot use the checkout's git repository: {}", .0.message())]
    Git(git2::Error),
    #[error(transparent)]
    Patch(#[from] PatchError),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl From<git2::Error> for CheckoutError {
    fn from(error: git2::Error) -> Self {
        Self::Git(error)
    }
}

impl From<Cancelled> for CheckoutError {
    fn from(cancelled: Cancelled) -> Self {
        Self::Store(cancelled.into())
    }
}

impl Diagnostic for CheckoutError {
    fn hint(&self) -> Option<String> {
        let hint = match self {
            Self::AlreadyExists(_) => "move it away, or name another folder with `--dir`",
            Self::NotACheckout(_) => "name the folder that holds the checkout's `.git`",
            Self::StageMissing(_) => {
                "put your commits on top of a new checkout, with `git cherry-pick`"
            }
            Self::Merge(_) => "use `git rebase` to put the commits in one line",
            Self::Submodule(_) => "remove that folder's `.git`, and commit its files",
            Self::CrossesFolders { .. } => "split the commit in two",
            Self::PatchChanged(_) => {
                "saving would lose that change; undo it, or put your commits on top of a new checkout"
            }
            Self::Git(_) => "check the repository with `git fsck`, or write a new checkout",
            Self::Patch(error) => return error.hint(),
            Self::Store(error) => return error.hint(),
        };
        Some(hint.to_owned())
    }

    fn is_bad_input(&self) -> bool {
        !matches!(self, Self::Git(_) | Self::Patch(_) | Self::Store(_))
    }
}
