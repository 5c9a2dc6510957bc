//! Glob patterns over a tree's paths.

use std::sync::{Arc, OnceLock};

use globset::{Glob, GlobBuilder, GlobSet};
use serde::{Deserialize, Serialize};

use crate::model::TreePath;

/// Glob patterns. `*` stays within one name, `**` spans folders, and a pattern that matches a
/// folder matches all that is in it.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(transparent)]
pub struct Patterns {
    texts: Vec<String>,
    #[serde(skip)]
    set: Arc<OnceLock<GlobSet>>,
}

impl Patterns {
    pub fn new(texts: Vec<String>) -> Result<Self, globset::Error> {
        let (globs, set) = (globs(&texts)?, Arc::<OnceLock<_>>::default());
        // Compiling is slow, and most runs match nothing. Short ASCII patterns always compile.
        let all = texts.concat();
        if all.len() > 4096 || all.matches('{').count() > 32 || !all.is_ascii() {
            let _ = set.set(GlobSet::new(globs)?);
        }
        Ok(Self { texts, set })
    }

    pub fn texts(&self) -> &[String] {
        &self.texts
    }

    pub fn matches(&self, path: &TreePath) -> bool {
        !self.texts.is_empty() && path.as_path().ancestors().any(|path| self.set().is_match(path))
    }

    fn set(&self) -> &GlobSet {
        self.set.get_or_init(|| {
            globs(&self.texts).and_then(GlobSet::new).expect("`new` has checked them")
        })
    }

    pub fn first_unmatched<'a>(
        &self,
        paths: impl Iterator<Item = &'a TreePath>,
    ) -> Option<&String> {
        let mut unmatched: Vec<usize> = (0..self.texts.len()).collect();
        for path in paths {
            if unmatched.is_empty() {
                break;
            }
            let matched = self.set().matches(path.as_path());
            unmatched.retain(|index| !matched.contains(index));
        }
        self.texts.get(*unmatched.first()?)
    }
}

fn globs(texts: &[String]) -> Result<Vec<Glob>, globset::Error> {
    let glob = |text: &String| {
        let relative = text.trim_start_matches("./").trim_matches('/');
        let relative = if matches!(relative, "" | ".") { "*" } else { relative };
        GlobBuilder::new(relative).literal_separator(true).build()
    };
    texts.iter().map(glob).collect()
}

impl<'de> Deserialize<'de> for Patterns {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::new(Vec::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn what_cannot_be_compiled_is_refused_at_once() {
        let nested = |depth| vec![format!("{}a{}", "{b,".repeat(depth), "}".repeat(depth))];
        assert!(Patterns::new(nested(32)).unwrap().matches(&TreePath::parse("a").unwrap()));
        assert!(Patterns::new(nested(300)).is_err());
        assert!(!Patterns::new(vec!["?*".repeat(2048)]).unwrap().matches(&TreePath::root()));
    }

    proptest! {
        #![proptest_config(crate::model::seeded())]

        #[test]
        fn what_is_accepted_compiles(text in r"[a-c\[\]!^{},*?/\\éÿ€-]{0,8}") {
            if let Ok(patterns) = Patterns::new(vec![text]) {
                patterns.set();
            }
        }
    }
}
