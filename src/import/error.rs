use crate::model::{Diagnostic, Location};
use crate::recipe::RecipeError;
use crate::store::StoreError;

#[derive(Debug, thiserror::Error)]
pub enum ImportError {
    /// RockBuilder would refuse the files too, or the project cannot take them.
    #[error("{message}")]
    Refused { message: String, hint: String, locations: Vec<Location> },
    #[error(transparent)]
    Text(#[from] RecipeError),
    #[error(transparent)]
    Files(#[from] StoreError),
}

impl ImportError {
    pub(super) fn new(message: impl ToString, hint: impl ToString) -> Self {
        let (message, hint) = (message.to_string(), hint.to_string());
        Self::Refused { message, hint, locations: Vec::new() }
    }

    pub(super) fn at(mut self, places: impl IntoIterator<Item = Location>) -> Self {
        if let Self::Refused { locations, .. } = &mut self {
            locations.extend(places);
        }
        self
    }
}

impl Diagnostic for ImportError {
    fn hint(&self) -> Option<String> {
        match self {
            Self::Refused { hint, .. } => Some(hint.clone()),
            Self::Text(error) => error.hint(),
            Self::Files(error) => error.hint(),
        }
    }

    fn locations(&self) -> &[Location] {
        match self {
            Self::Refused { locations, .. } => locations,
            Self::Text(error) => error.locations(),
            Self::Files(_) => &[],
        }
    }

    fn is_bad_input(&self) -> bool {
        match self {
            Self::Refused { .. } => true,
            Self::Text(error) => error.is_bad_input(),
            Self::Files(error) => error.is_bad_input(),
        }
    }
}
