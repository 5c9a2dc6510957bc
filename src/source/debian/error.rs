use std::path::PathBuf;

use crate::model::{Diagnostic, TreePath};
use crate::store::FULL_STORE_HINT;

#[derive(Debug, thiserror::Error)]
pub enum AptError {
    #[error("neither this machine's apt nor Debian's image names a Debian mirror")]
    NoMirror,
    #[error("Debian's archive keyring is not at `{}`", .0.display())]
    NoKeyring(PathBuf),
    #[error("apt cannot read the package lists:\n{0}")]
    Update(String),
    #[error("apt cannot satisfy the list of packages:\n{0}")]
    Unsatisfiable(String),
    #[error("apt cannot download the locked packages:\n{0}")]
    Download(String),
    #[error("`{file}` has left the mirror and is in no cache{}", if *.has_asked_snapshot { ", and Debian's snapshot archive does not have it" } else { "" })]
    Gone {
        file: String,
        has_asked_snapshot: bool,
        source: Option<Box<dyn std::error::Error + Send + Sync>>,
    },
    #[error("the archive does not list that tarball of `{0}`")]
    NoTarball(String),
    #[error("`on` has no /var/lib/dpkg/status, so it is not the root of a Debian or Ubuntu system")]
    NoSystem,
    #[error("the packages `{first}` and `{second}` both hold `/{path}`")]
    FileConflict { path: TreePath, first: String, second: String },
    #[error("cannot understand this line from apt: {0}")]
    Unexpected(String),
}

impl Diagnostic for AptError {
    fn hint(&self) -> Option<String> {
        let hint = match self {
            Self::Update(error_text) | Self::Download(error_text)
                if error_text.contains("No space left on device") =>
            {
                FULL_STORE_HINT
            }
            Self::FileConflict { .. } => {
                "dpkg refuses that too, unless one `Replaces` the other; leave one of them out"
            }
            Self::NoMirror => {
                "name one in RDRV_DEBIAN_MIRROR, or as `mirror` under `[debian]` in rdrv.toml"
            }
            Self::NoKeyring(_) => {
                "install the `debian-archive-keyring` package, or name a copy in RDRV_DEBIAN_KEYRING"
            }
            Self::Update(_) => {
                "check the network and the suite's name; an unknown key needs a newer `debian-archive-keyring`"
            }
            Self::Unsatisfiable(_) => {
                "check the names; a suite that moves, such as sid, can also be broken for a day"
            }
            Self::Download(_) => "check the network and any proxy, then try again",
            Self::Gone { .. } => {
                "name a cache with `--cache` or a bundle with `--from` that has it; or give up the \
                 pin, and lock the current packages with `rdrv update`"
            }
            Self::NoTarball(_) => "check the names, or pass `optional = True`",
            Self::NoSystem => "pass an image of such a system, or what another `debs` returned",
            Self::Unexpected(_) => return None,
        };
        Some(hint.to_owned())
    }

    fn is_bad_input(&self) -> bool {
        matches!(self, Self::Unsatisfiable(_) | Self::NoSystem)
    }
}
