//! What a recipe asks of apt.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Repository;
use crate::model::DebPin;

/// Pinned packages by name.
pub type Packages = BTreeMap<String, DebPin>;

/// A request for Debian packages. The lock holds it, with the pins that answer it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Question {
    /// The suite of Debian's own mirror. Empty if that mirror is not used.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub suite: String,
    /// Names, or apt patterns such as `?essential`.
    pub packages: Vec<String>,
    /// For each other suite, the packages to take from it. `src:NAME` means all that are built
    /// from one source.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub prefer: BTreeMap<String, Vec<String>>,
    /// Packages to treat as installed, each with a version.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub provided: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub repositories: Vec<Repository>,
}

impl Question {
    /// The first word that apt could take for an option or for another line of a file.
    pub fn malformed_word(&self) -> Option<&String> {
        let is_made_of = |word: &str, signs: &str| {
            word.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '?' && signs.contains(c))
                && word.chars().all(|c| c.is_ascii_alphanumeric() || signs.contains(c))
        };
        let mut suites = self.prefer.keys().chain(Some(&self.suite).filter(|it| !it.is_empty()));
        let mut places =
            self.repositories.iter().flat_map(|it| it.components.iter().chain([&it.suite]));
        let provided = self.provided.iter().flat_map(|(name, version)| [name, version]);
        let mut names = self.prefer.values().flatten().chain(provided);
        suites
            .find(|suite| !is_made_of(suite, "-."))
            .or_else(|| places.find(|it| !is_made_of(&format!("x{it}"), "-._/") || it.is_empty()))
            .or_else(|| names.find(|name| !is_made_of(name, "+-.:~*")))
            .or_else(|| self.packages.iter().find(|name| !is_made_of(name, "+-.:~=/?(),^$*|!")))
    }

    pub(super) fn suites(&self) -> Vec<String> {
        let all = self.prefer.keys().chain([&self.suite]).filter(|it| !it.is_empty());
        Vec::from_iter(std::collections::BTreeSet::from_iter(all.cloned()))
    }
}
