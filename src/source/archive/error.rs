use std::io;

use crate::model::{Diagnostic, TreePath};

/// A fault in an archive. Readers wrap it in an `io::Error`.
#[derive(Debug, thiserror::Error)]
pub enum ArchiveError {
    #[error("the file is empty")]
    Empty,
    #[error("it is not a tar, zip or cpio archive")]
    UnknownFormat,
    #[error("it is in the {0} format, which rdrv does not unpack")]
    UnsupportedFormat(&'static str),
    #[error("`{name}` is compressed with zip's method {method}, which rdrv does not unpack")]
    UnsupportedMethod { name: String, method: u16 },
    #[error("`{0}` is encrypted")]
    Encrypted(String),
    #[error("it is one volume of several")]
    MultiVolume,
    #[error("it is compressed more than {0} times over")]
    Nested(usize),
    #[error("it is cut off")]
    Truncated,
    #[error("it has a damaged {0}")]
    Damaged(&'static str),
    #[error("`{0}` does not have the size that the archive states")]
    WrongSize(TreePath),
    #[error("`{0}` is a hard link to nothing in the archive")]
    DanglingHardLink(TreePath),
    #[error("`{0}` is a non-empty folder, which a later file or link would replace")]
    ReplacesFolder(TreePath),
    #[error("`strip = {0}` leaves nothing of it")]
    StripLeavesNothing(usize),
    #[error("`strip = {strip}` would drop `{name}`, which is not a folder")]
    StripDropsFile { strip: usize, name: String },
    #[error("`strip = {strip}` would put both `{first}` and `{second}` at `{path}`")]
    StripCollision { strip: usize, first: String, second: String, path: TreePath },
}

impl Diagnostic for ArchiveError {
    fn hint(&self) -> Option<String> {
        let hint = match self {
            Self::StripLeavesNothing(_)
            | Self::StripDropsFile { .. }
            | Self::StripCollision { .. } => {
                "lower `strip`; or leave it out, and take one folder with `select(..., under = FOLDER)`"
            }
            Self::UnsupportedFormat(_)
            | Self::UnsupportedMethod { .. }
            | Self::Encrypted(_)
            | Self::MultiVolume
            | Self::Nested(_) => "fetch it without `unpack`, and unpack it in a derivation",
            Self::Empty | Self::UnknownFormat => {
                "check that the address gives the archive itself, and not a web page"
            }
            _ => "the archive itself is at fault: look for another copy of it",
        };
        Some(hint.to_owned())
    }
}

impl From<ArchiveError> for io::Error {
    fn from(error: ArchiveError) -> Self {
        Self::new(io::ErrorKind::InvalidData, error)
    }
}
