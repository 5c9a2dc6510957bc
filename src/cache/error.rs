use super::format::{FORMAT, Flaw};
use crate::model::{Cancelled, Diagnostic};
use crate::net::NetError;
use crate::store::StoreError;

#[derive(Debug, thiserror::Error)]
pub enum CacheError {
    /// The cache's storage failed, even if that is a folder.
    #[error(transparent)]
    Backend(NetError),
    #[error(transparent)]
    Flaw(#[from] Flaw),
    #[error("it has format {0}, and this rdrv reads format {FORMAT}")]
    NewerFormat(u32),
    #[error("what it serves is not an rdrv cache")]
    NotACache,
    #[error("it failed a moment ago, and is not asked again yet")]
    Down,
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

impl CacheError {
    /// Whether the cache is failing for now, so that the same request may succeed later.
    pub(super) fn is_outage(&self) -> bool {
        matches!(self, Self::Down) || matches!(self, Self::Backend(error) if error.is_outage())
    }

    pub(super) fn is_timeout(&self) -> bool {
        matches!(self, Self::Backend(NetError::Timeout { .. }))
    }

    pub(super) fn is_cancelled(&self) -> bool {
        matches!(self, Self::Store(StoreError::Cancelled(_)))
    }
}

impl From<NetError> for CacheError {
    fn from(error: NetError) -> Self {
        if error.is_cancelled() { Cancelled.into() } else { Self::Backend(error) }
    }
}

impl From<Cancelled> for CacheError {
    fn from(cancelled: Cancelled) -> Self {
        Self::Store(cancelled.into())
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
            Self::Flaw(_) | Self::Down => None,
        }
    }
}
