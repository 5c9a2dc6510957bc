use super::signing::PublicKey;
use crate::model::{ByteSize, Cancelled, Diagnostic};
use crate::net::NetError;
use crate::store::StoreError;

#[derive(Debug, thiserror::Error)]
pub enum CacheError {
    /// The cache's storage failed, a folder's included.
    #[error(transparent)]
    Backend(#[from] NetError),
    #[error(transparent)]
    Flaw(#[from] Flaw),
    #[error("it has format {0}, and this rdrv reads format {known}", known = super::FORMAT)]
    NewerFormat(u32),
    #[error("what it serves is not an rdrv cache")]
    NotACache,
    #[error("it has failed earlier in this run")]
    GivenUp,
    #[error("another `rdrv gc` is at work on it")]
    BeingSwept,
    #[error("it answers too slowly for `gc` to stay safe beside a push")]
    TooSlow,
    #[error("its server does not list its folders")]
    Unlistable,
    /// The local store failed, which no other cache can help.
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// Why one entry of a cache cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum Flaw {
    #[error("it is not a record")]
    Malformed,
    #[error("it is unsigned")]
    Unsigned,
    #[error("it is signed by {0}, which is not trusted (see `--trust`)")]
    Untrusted(PublicKey),
    #[error("its signature does not match, so it has been altered")]
    Altered,
    #[error("it is the record of another key")]
    OtherKey,
    #[error("`{0}` is missing")]
    Missing(String),
    #[error("`{0}` does not match its hash, so it has been altered or damaged")]
    Damaged(String),
    #[error("`{0}` is not a tree, or has a path that leads out of it")]
    Unsafe(String),
    #[error("`{0}` stands for more than {1}, which is the limit")]
    TooLarge(String, ByteSize),
}

impl From<Cancelled> for CacheError {
    fn from(interrupted: Cancelled) -> Self {
        Self::Store(interrupted.into())
    }
}

impl Diagnostic for CacheError {
    fn hint(&self) -> Option<String> {
        match self {
            Self::Backend(error) => error.hint(),
            Self::Store(error) => error.hint(),
            Self::NewerFormat(_) => Some("upgrade rdrv".to_owned()),
            Self::Unlistable => Some("allow PROPFIND, or switch index pages on".to_owned()),
            Self::NotACache => Some("check the address".to_owned()),
            Self::BeingSwept | Self::TooSlow => Some("try again in a few minutes".to_owned()),
            Self::Flaw(_) | Self::GivenUp => None,
        }
    }
}
