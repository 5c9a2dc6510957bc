use crate::model::{Commit, Diagnostic, TreePath};

#[derive(Debug, thiserror::Error)]
pub enum GitError {
    #[error("git cannot read `{remote}`:\n{stderr}")]
    Failed { remote: String, stderr: String },
    #[error("`{remote}` has no branch or tag `{name}`")]
    NoRef { remote: String, name: String },
    #[error("`{0}` lists no refs at all")]
    NoRefs(String),
    #[error("`{remote}` does not have the commit {commit}")]
    NoCommit { remote: String, commit: Commit },
    #[error("`{remote}` has no `{path}` at {commit:.12}")]
    NoPath { remote: String, commit: Commit, path: TreePath },
    #[error("the submodule `{0}` has an address that rdrv will not follow")]
    BadSubmodule(TreePath),
    #[error("the LFS server does not give `{path}`: {problem}")]
    Lfs { path: TreePath, problem: String },
    #[error("`{remote}` refuses access to its LFS files:\n{problem}")]
    LfsLogin { remote: String, problem: String },
    #[error("`{name}` in `.lfsconfig` has a bad pattern: {problem}")]
    LfsPattern { name: &'static str, problem: String },
    #[error("the LFS server is `{0}`, which rdrv will not ask")]
    BadLfsServer(String),
    #[error("cannot understand what git said of `{0}`")]
    Unexpected(String),
}

impl Diagnostic for GitError {
    fn hint(&self) -> Option<String> {
        let hint = match self {
            Self::Failed { stderr, .. } if stderr.contains("Host key verification failed") => {
                "connect once with `ssh`, to check the server's key and add it to known_hosts"
            }
            Self::Failed { stderr, .. } if stderr.contains("Permission denied (") => {
                "load a key that the server knows with `ssh-add`; rdrv cannot ask for a passphrase"
            }
            Self::Failed { .. } | Self::NoRefs(_) => {
                "check the address and the network; git uses your own credentials, and cannot ask for them"
            }
            Self::Lfs { .. }
            | Self::LfsLogin { .. }
            | Self::LfsPattern { .. }
            | Self::BadLfsServer(_) => {
                "if the build does not need the LFS files, pass `lfs = False`"
            }
            Self::NoRef { .. } => "check the name; a commit needs its full id",
            Self::NoCommit { .. } => {
                "if its branch was rewritten, use a cache or a bundle that has it, or run `rdrv update`"
            }
            Self::NoPath { .. } => "`paths` lists files and folders from the top of the repository",
            Self::BadSubmodule(_) => {
                "a repository on the network may name only https, http, git and ssh; or pass `submodules = False`"
            }
            Self::Unexpected(_) => "rdrv needs git 2.31 or later",
        };
        Some(hint.to_owned())
    }

    fn is_bad_input(&self) -> bool {
        matches!(self, Self::NoRef { .. } | Self::NoPath { .. })
    }
}
