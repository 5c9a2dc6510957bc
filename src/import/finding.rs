//! What the user should know about a line that could not be imported as it is.

use crate::model::Location;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Severity {
    /// The line needs something that a sandbox lacks. The recipe keeps it, and warns until it is fixed.
    NotHermetic,
    /// RockBuilder does not do what the line seems to say, and so neither does the recipe.
    Ineffective,
    /// The line is not needed here, or works a little differently.
    Note,
}

impl Severity {
    pub fn label(self) -> &'static str {
        match self {
            Self::NotHermetic => "not hermetic",
            Self::Ineffective => "no effect",
            Self::Note => "note",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub severity: Severity,
    pub location: Location,
    pub message: String,
}

#[derive(Default)]
pub struct Findings(Vec<Finding>);

impl Findings {
    pub fn add(&mut self, severity: Severity, location: &Location, message: impl ToString) {
        let finding =
            Finding { severity, location: location.clone(), message: message.to_string() };
        if !self.0.contains(&finding) {
            self.0.push(finding);
        }
    }

    pub fn append(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    pub fn sorted(&self) -> Vec<&Finding> {
        let mut all = Vec::from_iter(&self.0);
        all.sort_by_key(|&it| (&it.location.file, it.location.line));
        all
    }
}
