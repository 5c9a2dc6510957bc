//! Finding versions that fit together, with PubGrub.
//!
//! pip cannot do this for us: it reads markers for the Python that runs it, and looks for every
//! name in every index.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::Bound;

use pep508_rs::pep440_rs::{Operator, Version, VersionSpecifiers};
use pep508_rs::{ExtraName, MarkerEnvironment, PackageName, Requirement, VersionOrUrl};
use pubgrub::{
    DefaultStringReporter, Dependencies, DependencyProvider, PackageResolutionStatistics,
    PubGrubError, Ranges, Reporter,
};
use url::Url;

use super::catalogue::Catalogue;
use super::index::order;
use super::metadata::is_wheel;
use super::{Pin, Question, WheelError};
use crate::model::Task;
use crate::runtime::{Memo, parallel_map};
use crate::source::tool::indented;
use crate::source::{SourceError, Sources};

/// PubGrub's reports call the question a package with a version. These replacements hide that.
const REWORDED: [(&str, &str); 3] = [
    ("dependencies of <root> at version 0 are unavailable", "the set"),
    ("<root> 0", "the set"),
    (" are unavailable needs", " cannot be met: it needs"),
];

/// The files to install on top of `installed`, whose versions stay.
pub fn resolve(
    sources: &Sources<'_>,
    question: &Question,
    installed: &[Pin],
    task: &dyn Task,
) -> Result<Vec<Pin>, SourceError> {
    let catalogue = Catalogue { sources, question, installed, task, releases: Memo::default() };
    let solver = Solver { catalogue, markers: question.platform.markers() };
    let solution = pubgrub::resolve(&solver, Package::Root, Version::new([0])).map_err(
        |error| match error {
            PubGrubError::NoSolution(mut tree) => {
                tree.collapse_no_versions();
                let mut report = DefaultStringReporter::report(&tree);
                for (theirs, ours) in REWORDED {
                    report = report.replace(theirs, ours);
                }
                WheelError::Unsatisfiable(indented(report.lines())).into()
            }
            PubGrubError::ErrorRetrievingDependencies { source, .. }
            | PubGrubError::ErrorChoosingVersion { source, .. }
            | PubGrubError::ErrorInShouldCancel(source) => source,
        },
    )?;
    let catalogue = &solver.catalogue;
    let chosen = solution.iter().filter_map(|(package, version)| match package {
        Package::Project(name, None) if catalogue.installed(name).is_none() => {
            Some((name, version))
        }
        _ => None,
    });
    BTreeMap::from_iter(chosen)
        .into_iter()
        .map(|(name, version)| catalogue.pin(name, version))
        .collect()
}

/// An extra is a package of its own, which depends on the plain one of the same version.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Package {
    Root,
    Project(PackageName, Option<ExtraName>),
}

impl fmt::Display for Package {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Root => f.write_str("<root>"),
            Self::Project(name, None) => write!(f, "{name}"),
            Self::Project(name, Some(extra)) => write!(f, "{name}[{extra}]"),
        }
    }
}

struct Solver<'a> {
    catalogue: Catalogue<'a>,
    markers: MarkerEnvironment,
}

impl Solver<'_> {
    fn requirements(
        &self,
        package: &Package,
        version: &Version,
    ) -> Result<Vec<Requirement<Url>>, SourceError> {
        let catalogue = &self.catalogue;
        let (mut all, extra) = match package {
            Package::Root => (
                catalogue.question.requirements.iter().filter_map(|it| it.parse().ok()).collect(),
                None,
            ),
            Package::Project(name, None) if catalogue.installed(name).is_some() => {
                (Vec::new(), None)
            }
            Package::Project(name, extra) => {
                (catalogue.examine(name, version)?.metadata.requirements.clone(), extra.clone())
            }
        };
        let applies = |it: &Requirement<Url>, extras: &[ExtraName]| {
            it.evaluate_markers(&self.markers, extras)
        };
        // An extra has only the requirements that the plain package lacks.
        all.retain(|it| applies(it, extra.as_slice()) && (extra.is_none() || !applies(it, &[])));
        all.retain(|it| !catalogue.question.is_provided(&it.name));
        for Requirement { name, extras, .. } in &mut all {
            extras.retain(|extra| !catalogue.question.is_extra_provided(name, extra));
        }
        Ok(all)
    }

    /// Why this version is unusable, whichever other versions are chosen.
    fn unusable_reason(
        &self,
        package: &Package,
        version: &Version,
    ) -> Result<Option<String>, SourceError> {
        let (catalogue, question) = (&self.catalogue, self.catalogue.question);
        let Package::Project(name, extra) = package else { return Ok(None) };
        if extra.is_none() && catalogue.installed(name).is_some() {
            return Ok(None);
        }
        let metadata = &catalogue.examine(name, version)?.metadata;
        if let Some(line) = &metadata.unreadable {
            return Ok(Some(format!("needs `{line}`, which is not a requirement")));
        }
        Ok(match extra {
            None => (metadata.pythons.as_ref())
                .filter(|it| !it.contains(&question.platform.python_version()))
                .map(|pythons| format!("needs Python {pythons}")),
            // A recipe that lists an sdist also lists the sdist's dependencies. So an extra of an
            // sdist is an error only if the recipe itself asks for that extra.
            Some(extra) if !is_wheel(&catalogue.release(name, version)?.file) => {
                let is_own = question.requested_extras().contains(&(name.clone(), extra.clone()));
                is_own.then(|| {
                    format!("needs the extra `{extra}` of a source archive, which is not followed")
                })
            }
            Some(extra) => (!metadata.extras.contains(extra))
                .then(|| format!("needs the extra `{extra}`, which that version lacks")),
        })
    }

    /// The versions that satisfy a requirement, as ranges of the published versions: `==2.14.0`
    /// also matches `2.14.0+rocm10.0.0`, which no abstract range can express. The inner error says
    /// why none does.
    fn allowed(
        &self,
        requirement: &Requirement<Url>,
    ) -> Result<Result<Ranges<Version>, String>, SourceError> {
        let (name, question) = (&requirement.name, self.catalogue.question);
        let specifiers = match (question.override_of(name), &requirement.version_or_url) {
            (Some(specifiers), _) => specifiers,
            (None, Some(VersionOrUrl::VersionSpecifier(specifiers))) => specifiers.clone(),
            (None, None) => VersionSpecifiers::empty(),
            (None, Some(VersionOrUrl::Url(_))) => {
                return Ok(Err(format!("needs {name} from an address, and only indexes are used")));
            }
        };
        let is_exact = specifiers
            .iter()
            .any(|it| matches!(it.operator(), Operator::Equal | Operator::ExactEqual));
        let fits = |(version, is_yanked): &(Version, bool)| {
            specifiers.contains(version) && (is_exact || !is_yanked)
        };
        let versions = self.catalogue.versions(name)?;
        let runs = versions.chunk_by(|a, b| fits(a) == fits(b)).filter(|run| fits(&run[0]));
        let bound = |it: Option<&(Version, bool)>| {
            it.map_or(Bound::Unbounded, |(version, _)| Bound::Included(version.clone()))
        };
        let ranges: Ranges<_> = runs.map(|run| (bound(run.first()), bound(run.last()))).collect();
        let lack = match self.catalogue.installed(name) {
            Some(pin) => format!("the set below has {}", pin.version),
            None => format!("its index has no such wheel for Python {}", question.platform.python),
        };
        Ok(if ranges.is_empty() {
            Err(format!("needs {name}{specifiers}, and {lack}"))
        } else {
            Ok(ranges)
        })
    }
}

impl DependencyProvider for Solver<'_> {
    type P = Package;
    type V = Version;
    type VS = Ranges<Version>;
    type Priority = (bool, u32, Reverse<Package>);
    type M = String;
    type Err = SourceError;

    fn prioritize(
        &self,
        package: &Package,
        range: &Self::VS,
        statistics: &PackageResolutionStatistics,
    ) -> Self::Priority {
        (range.as_singleton().is_some(), statistics.conflict_count(), Reverse(package.clone()))
    }

    fn choose_version(
        &self,
        package: &Package,
        range: &Self::VS,
    ) -> Result<Option<Version>, SourceError> {
        let Package::Project(name, _) = package else { return Ok(range.as_singleton().cloned()) };
        let (likes_prereleases, all) =
            (self.catalogue.question.names_prerelease(name), self.catalogue.versions(name)?);
        let versions = all.iter().map(|(version, _)| version).filter(|it| range.contains(it));
        Ok(versions
            .max_by_key(|it| (likes_prereleases || !it.any_prerelease(), order(it)))
            .cloned())
    }

    fn get_dependencies(
        &self,
        package: &Package,
        version: &Version,
    ) -> Result<Dependencies<Package, Self::VS, String>, SourceError> {
        if let Some(reason) = self.unusable_reason(package, version)? {
            return Ok(Dependencies::Unavailable(reason));
        }
        let (requirements, catalogue) = (self.requirements(package, version)?, &self.catalogue);
        parallel_map(&requirements, |it| catalogue.versions(&it.name).map(drop))
            .into_iter()
            .collect::<Result<(), _>>()?;
        let mut dependencies = BTreeMap::new();
        if let Package::Project(name, Some(_)) = package {
            dependencies
                .insert(Package::Project(name.clone(), None), Ranges::singleton(version.clone()));
        }
        for requirement in &requirements {
            let allowed = match self.allowed(requirement)? {
                Ok(allowed) => allowed,
                Err(reason) => return Ok(Dependencies::Unavailable(reason)),
            };
            for extra in requirement.extras.iter().cloned().map(Some).chain([None]) {
                let needed = Package::Project(requirement.name.clone(), extra);
                let range = dependencies.entry(needed).or_insert_with(Ranges::full);
                *range = range.intersection(&allowed);
            }
        }
        dependencies.remove(package);
        Ok(Dependencies::Available(dependencies.into_iter().collect()))
    }

    fn should_cancel(&self) -> Result<(), SourceError> {
        Ok(self.catalogue.task.check_cancelled()?)
    }
}
