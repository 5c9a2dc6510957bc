use std::io;

use crate::model::{Diagnostic, Sha256};

#[derive(Debug, thiserror::Error)]
pub enum OciError {
    #[error("the registry has no such image")]
    Absent,
    #[error("the registry no longer has the locked image, sha256:{0}")]
    Gone(Sha256),
    #[error("the image is not for linux/amd64, but for {0}")]
    OtherPlatform(String),
    #[error("name one of the layout's images: {0}")]
    WhichTag(String),
    #[error("it is not an image, or does not match its digest")]
    Malformed,
    #[error("cannot read `{path}` in the image's layout")]
    Unreadable { path: String, source: io::Error },
}

impl Diagnostic for OciError {
    fn hint(&self) -> Option<String> {
        let hint = match self {
            Self::WhichTag(_) => "write `FOLDER:TAG`",
            Self::Absent => "check the name and the tag",
            Self::Gone(_) => {
                "use a cache or a bundle that has it, or lock the current one with `rdrv update`"
            }
            Self::OtherPlatform(_) | Self::Malformed => "name another image",
            Self::Unreadable { source, .. } if source.kind() == io::ErrorKind::NotFound => {
                "the layout is incomplete: copy it again"
            }
            Self::Unreadable { .. } => "check the file's permissions, and its disk",
        };
        Some(hint.to_owned())
    }

    fn is_bad_input(&self) -> bool {
        matches!(self, Self::Absent | Self::WhichTag(_) | Self::OtherPlatform(_))
    }
}
