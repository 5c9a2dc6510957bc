use super::index::FORMAT;
use crate::cache::ReleaseError;
use crate::model::Diagnostic;
use crate::recipe::RecipeError;
use crate::store::StoreError;

#[derive(Debug, thiserror::Error)]
pub enum BundleError {
    #[error("{what} has format {found}, and this rdrv reads format {FORMAT}")]
    NewerFormat { what: String, found: u32 },
    #[error("{0} holds a graph that this rdrv cannot read")]
    Unreadable(String),
    #[error("`{0}` exists already")]
    AlreadyExists(String),
    #[error(transparent)]
    Recipe(#[from] RecipeError),
    #[error(transparent)]
    Release(#[from] ReleaseError),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Diagnostic for BundleError {
    fn hint(&self) -> Option<String> {
        match self {
            Self::NewerFormat { .. } | Self::Unreadable(_) => Some("upgrade rdrv".to_owned()),
            Self::AlreadyExists(_) => Some("name a new or empty folder".to_owned()),
            Self::Recipe(error) => error.hint(),
            Self::Release(error) => error.hint(),
            Self::Store(error) => error.hint(),
        }
    }

    fn is_bad_input(&self) -> bool {
        match self {
            Self::Recipe(error) => error.is_bad_input(),
            Self::Release(error) => error.is_bad_input(),
            Self::Store(error) => error.is_bad_input(),
            _ => true,
        }
    }
}
