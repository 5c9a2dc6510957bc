//! Why a patch is refused.

use std::fmt::Display;

use crate::model::Diagnostic;
use crate::store::StoreError;

#[derive(Debug, thiserror::Error)]
pub enum PatchError {
    #[error("`{patch}` is not a unified diff: {reason}")]
    Malformed { patch: String, reason: String },
    #[error("`{patch}` does not apply to `{file}`: {reason}")]
    Rejected { patch: String, file: String, reason: String },
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Diagnostic for PatchError {
    fn hint(&self) -> Option<String> {
        match self {
            Self::Malformed { .. } => Some(
                "write it with `git format-patch`, `git diff --binary` or `diff -u`".to_owned(),
            ),
            Self::Rejected { .. } => Some(
                "make the patch again from this version of the source, with one leading folder in \
                 its paths, as in `a/src/main.c`"
                    .to_owned(),
            ),
            Self::Store(error) => error.hint(),
        }
    }
}

/// A fault in a patch's text.
#[derive(Debug)]
pub struct SyntaxError(pub String);

impl SyntaxError {
    pub fn at(line: usize, problem: impl Display) -> Self {
        Self(format!("line {line}: {problem}"))
    }

    pub fn in_file(self, name: &[u8]) -> Self {
        Self(format!("in `{}`, {}", String::from_utf8_lossy(name), self.0))
    }
}

/// Why one attempt at a patch ended.
pub enum Failure {
    Rejected(Rejection),
    Store(StoreError),
}

pub struct Rejection {
    /// How far into the patch the attempt got.
    pub line: usize,
    pub file: String,
    pub reason: String,
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}

pub fn reject(line: usize, file: impl Display, reason: impl Display) -> Failure {
    Failure::Rejected(Rejection { line, file: file.to_string(), reason: reason.to_string() })
}
