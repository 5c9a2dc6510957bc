//! What a recipe asks of package indexes, and the pins that answer it.

use std::collections::{BTreeMap, BTreeSet};

use pep508_rs::pep440_rs::{Operator, Version, VersionSpecifiers};
use pep508_rs::{ExtraName, PackageName, Requirement, VersionOrUrl};
use serde::{Deserialize, Serialize};
use url::Url;

use super::Platform;
use crate::model::{Sha256, Source, WheelExtra, WheelFile};

/// A request for wheels. The lock holds it, with the pins that answer it. The package names in
/// `indexes`, `overrides`, `sdists` and `provided` are patterns, in which `*` matches anything.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Question {
    #[serde(flatten)]
    pub platform: Platform,
    pub requirements: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub index: Option<Url>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub indexes: BTreeMap<String, Url>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub overrides: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub sdists: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub provided: BTreeSet<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pin {
    pub name: PackageName,
    pub version: Version,
    pub file: String,
    pub sha256: Sha256,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub size: Option<u64>,
}

impl Question {
    pub fn new(platform: Platform) -> Self {
        let (requirements, index, indexes, overrides, sdists, provided) = Default::default();
        Self { platform, requirements, index, indexes, overrides, sdists, provided }
    }

    /// `below` are the pins of the sets that this one goes on.
    pub fn source(&self, (pins, below): (Vec<Pin>, Vec<Pin>)) -> Source {
        Source::Wheels {
            files: pins.iter().map(|pin| self.wheel_file(pin)).collect(),
            extras: self.extras_to_check(&Vec::from_iter(pins.iter().chain(&below))),
        }
    }

    fn wheel_file(&self, Pin { name, file, sha256, size, .. }: &Pin) -> (String, WheelFile) {
        let (project, index) = (name.to_string(), self.index_of(name).cloned());
        (file.clone(), WheelFile { sha256: *sha256, size: *size, project, index })
    }

    pub(super) fn index_of(&self, name: &PackageName) -> Option<&Url> {
        closest(&self.indexes, name).or(self.index.as_ref())
    }

    pub(super) fn override_of(&self, name: &PackageName) -> Option<VersionSpecifiers> {
        closest(&self.overrides, name)?.parse().ok()
    }

    /// Whether the recipe asks for a pre-release of `name`. A wheel's own requirements do not
    /// count, because the result would then depend on the order of the search.
    pub(super) fn names_prerelease(&self, name: &PackageName) -> bool {
        let own = self.requirements.iter().filter_map(|line| {
            match line.parse::<Requirement<Url>>().ok()? {
                Requirement {
                    name: named,
                    version_or_url: Some(VersionOrUrl::VersionSpecifier(it)),
                    ..
                } if named == *name => Some(it),
                _ => None,
            }
        });
        let mut specifiers = own.chain(self.override_of(name)).flatten();
        specifiers.any(|it| it.any_prerelease() && *it.operator() != Operator::NotEqual)
    }

    pub(super) fn takes_sdist(&self, name: &PackageName) -> bool {
        self.sdists.iter().any(|pattern| matches(pattern, name.as_ref()))
    }

    pub(super) fn is_provided(&self, name: &PackageName) -> bool {
        self.provided.iter().any(|pattern| matches(pattern, name.as_ref()))
    }

    pub(super) fn is_extra_provided(&self, name: &PackageName, extra: &ExtraName) -> bool {
        let mut of_extras = self.provided.iter().filter(|pattern| pattern.ends_with(']'));
        self.is_provided(name) || of_extras.any(|it| matches(it, &format!("{name}[{extra}]")))
    }

    /// The extras that the recipe asks for, except those listed in `provided`.
    pub(super) fn requested_extras(&self) -> Vec<(PackageName, ExtraName)> {
        let with_extras = self.requirements.iter().filter(|line| line.contains('['));
        let mut extras = Vec::new();
        for requirement in with_extras.filter_map(|line| line.parse::<Requirement<Url>>().ok()) {
            if requirement.evaluate_markers(&self.platform.markers(), &[]) {
                let Requirement { name, extras: named, .. } = requirement;
                extras.extend(named.into_iter().map(|extra| (name.clone(), extra)));
            }
        }
        extras.retain(|(name, extra)| !self.is_extra_provided(name, extra));
        extras
    }

    /// `pins` are those of the set and of the sets below it.
    fn extras_to_check(&self, pins: &[&Pin]) -> Vec<WheelExtra> {
        let with_wheel = |(name, extra): (PackageName, ExtraName)| {
            let pin = pins.iter().find(|pin| pin.name == name)?;
            let (file, wheel) = self.wheel_file(pin);
            Some(WheelExtra { extra: extra.to_string(), file, wheel })
        };
        self.requested_extras().into_iter().filter_map(with_wheel).collect()
    }
}

/// The value of the most specific pattern that matches `name`.
fn closest<'a, T>(by_pattern: &'a BTreeMap<String, T>, name: &PackageName) -> Option<&'a T> {
    let fitting = by_pattern.iter().filter(|(pattern, _)| matches(pattern, name.as_ref()));
    let literal = |pattern: &str| pattern.len() - pattern.matches('*').count();
    fitting
        .max_by_key(|(pattern, _)| (literal(pattern), !pattern.contains('*')))
        .map(|(_, value)| value)
}

fn matches(pattern: &str, name: &str) -> bool {
    let Some((start, pattern)) = pattern.split_once('*') else { return pattern == name };
    name.strip_prefix(start)
        .is_some_and(|rest| (0..=rest.len()).any(|at| matches(pattern, &rest[at..])))
}
