use crate::model::{Cancelled, Diagnostic, Location, did_you_mean};
use crate::source::SourceError;
use crate::store::StoreError;

#[derive(Debug, thiserror::Error)]
pub enum RecipeError {
    /// Something that the user typed or wrote is wrong.
    #[error(transparent)]
    Input(#[from] InputError),
    #[error("cannot lock `{name}`")]
    Unanswered { name: String, locations: Vec<Location>, source: Box<SourceError> },
    #[error("cannot get `{name}`")]
    Unavailable { name: String, locations: Vec<Location>, source: Box<SourceError> },
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// An error in a recipe, a setting, the lock or an argument, with its hint and its locations.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct InputError {
    message: String,
    hint: String,
    locations: Vec<Location>,
    /// Set if the evaluation was cut short, and nothing is wrong with the input.
    #[source]
    cancelled: Option<Cancelled>,
    /// Whether the recipe itself has called `fail`.
    pub is_refusal: bool,
}

impl From<Cancelled> for InputError {
    fn from(cancelled: Cancelled) -> Self {
        Self { cancelled: Some(cancelled), ..Self::new(cancelled, "allow more time") }
    }
}

impl InputError {
    pub fn new(message: impl ToString, hint: impl ToString) -> Self {
        let (message, hint) = (message.to_string(), hint.to_string());
        Self { message, hint, locations: Vec::new(), cancelled: None, is_refusal: false }
    }

    pub fn unknown<S: AsRef<str>>(kind: &str, typed: &str, known: &[S]) -> Self {
        Self::new(
            format!("unknown {kind} `{typed}`"),
            did_you_mean(typed, &format!("{kind}s"), known),
        )
    }

    /// For a file that may hold passwords. A typo can keep the usual redaction from recognising an
    /// address, so this hides every quoted text that has `@` or `?`.
    pub fn without_secrets(mut self) -> Self {
        let hide = |text: &str| {
            let pieces = text.split_inclusive(['"', '\'', '`']);
            String::from_iter(pieces.map(|piece| match piece.contains(['@', '?']) {
                true => format!("***{}", &piece[piece.trim_end_matches(['"', '\'', '`']).len()..]),
                false => piece.to_owned(),
            }))
        };
        self.message = hide(&self.message);
        for Location { text, .. } in &mut self.locations {
            // A quote in the password itself would leave a part of it showing.
            if let Some(start) = text.find(['"', '\'', '=']).filter(|_| text.contains(['@', '?'])) {
                text.replace_range(start + 1.., "***");
            }
            *text = hide(text);
        }
        self
    }

    pub fn refusal(message: impl ToString, hint: &str) -> Self {
        Self { is_refusal: true, ..Self::new(message, hint) }
    }

    pub fn with_remark(self, remark: String) -> Self {
        Self { message: format!("{}, {remark}", self.message), ..self }
    }

    /// Adds `location` only if the error has no location yet.
    pub fn or_at(self, location: Option<Location>) -> Self {
        if self.locations.is_empty() { self.at(location) } else { self }
    }

    pub fn at(mut self, locations: impl IntoIterator<Item = Location>) -> Self {
        self.locations.extend(locations);
        self
    }
}

impl RecipeError {
    /// Adds `location` only if the error has no location yet.
    pub(super) fn or_at(self, location: Option<Location>) -> Self {
        match self {
            Self::Input(error) => error.or_at(location).into(),
            Self::Unavailable { name, locations, source } if locations.is_empty() => {
                Self::Unavailable { name, locations: Vec::from_iter(location), source }
            }
            other => other,
        }
    }
}

impl Diagnostic for RecipeError {
    fn hint(&self) -> Option<String> {
        match self {
            Self::Input(error) => Some(error.hint.clone()),
            Self::Unanswered { source, .. } | Self::Unavailable { source, .. } => source.hint(),
            Self::Store(error) => error.hint(),
        }
    }

    fn locations(&self) -> &[Location] {
        match self {
            Self::Input(InputError { locations, .. })
            | Self::Unanswered { locations, .. }
            | Self::Unavailable { locations, .. } => locations,
            Self::Store(_) => &[],
        }
    }

    fn is_bad_input(&self) -> bool {
        match self {
            Self::Input(_) => true,
            Self::Unanswered { source, .. } | Self::Unavailable { source, .. } => {
                source.is_bad_input()
            }
            Self::Store(error) => error.is_bad_input(),
        }
    }
}
