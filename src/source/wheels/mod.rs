//! Python wheels from package indexes, for one Python and whatever the host has.

mod catalogue;
mod error;
mod extras;
mod forbidden;
mod index;
mod lenient;
mod metadata;
mod platform;
mod resolve;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

pub use error::WheelError;
pub use index::Indexes;
use pep508_rs::pep440_rs::{Operator, Version, VersionSpecifiers};
use pep508_rs::{ExtraName, PackageName, Requirement, VersionOrUrl};
pub use platform::Platform;
pub use resolve::resolve;
use serde::{Deserialize, Serialize};
use url::Url;

use super::{SourceError, Sources};
use crate::model::{Mode, Sha256, Source, Task, Tree, TreeHash, WheelExtra, WheelFile};
use crate::runtime::parallel_map;
use crate::store::Staging;

/// Which files satisfy a list of requirements? Its keys are names, in which `*` stands for anything.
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

    fn index_of(&self, name: &PackageName) -> Option<&Url> {
        closest(&self.indexes, name).or(self.index.as_ref())
    }

    fn override_of(&self, name: &PackageName) -> Option<VersionSpecifiers> {
        closest(&self.overrides, name)?.parse().ok()
    }

    /// Only the recipe can ask for pre-releases: what a wheel asks for would depend on the order of the search.
    fn names_prerelease(&self, name: &PackageName) -> bool {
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

    fn takes_sdist(&self, name: &PackageName) -> bool {
        self.sdists.iter().any(|pattern| matches(pattern, name.as_ref()))
    }

    fn is_provided(&self, name: &PackageName) -> bool {
        self.provided.iter().any(|pattern| matches(pattern, name.as_ref()))
    }

    fn is_extra_provided(&self, name: &PackageName, extra: &ExtraName) -> bool {
        let mut of_extras = self.provided.iter().filter(|pattern| pattern.ends_with(']'));
        self.is_provided(name) || of_extras.any(|it| matches(it, &format!("{name}[{extra}]")))
    }
}

/// The value of the pattern that spells out most of the name.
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

/// The versions that can be installed, oldest first.
pub fn versions(
    sources: &Sources<'_>,
    index: Option<&Url>,
    name: &PackageName,
    (platform, with_sdists): (Platform, bool),
    task: &dyn Task,
) -> Result<Vec<Version>, SourceError> {
    let releases = sources.releases(index, name, platform, with_sdists, task)?;
    let mut versions: Vec<_> =
        releases.into_iter().filter(|it| !it.is_yanked).map(|it| it.version).collect();
    versions.sort_by_cached_key(index::order);
    Ok(versions)
}

pub fn fetch(
    sources: &Sources<'_>,
    files: &BTreeMap<String, WheelFile>,
    extras: &[WheelExtra],
    task: &dyn Task,
) -> Result<TreeHash, SourceError> {
    let staging = sources.store.stage()?;
    extras::check(sources, &staging, extras, task)?;
    let blobs = parallel_map(&Vec::from_iter(files), |&(name, wheel)| {
        let file = download(sources, &staging, name, wheel, task)?;
        Ok::<_, SourceError>(staging.adopt(file, Mode::FILE)?)
    });
    let mut tree = Tree::default();
    for (name, blob) in files.keys().zip(blobs) {
        tree.add_file(name, blob?)?;
    }
    Ok(staging.commit(&tree)?)
}

/// The lock holds no file's address, so the index is asked for it again.
fn download(
    sources: &Sources<'_>,
    staging: &Staging<'_>,
    name: &str,
    wheel: &WheelFile,
    task: &dyn Task,
) -> Result<PathBuf, SourceError> {
    let address = || {
        let page = sources.project_page(wheel.index.as_ref(), &wheel.project, task)?;
        let link = page.iter().find(|link| link.name() == name);
        Ok(link.ok_or_else(|| WheelError::Gone(name.to_owned()))?.url.clone())
    };
    super::url::checked(sources, staging, wheel.sha256, address, task)
}
