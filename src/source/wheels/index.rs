//! Reading a package index: the "simple" API of PEP 503, which every index serves.

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::{Arc, LazyLock};

use pep508_rs::PackageName;
use pep508_rs::pep440_rs::Version;
use regex::Regex;
use url::Url;

use super::forbidden::project_links;
use super::{Platform, WheelError, lenient};
use crate::model::{Sha256, Task};
use crate::net::Link;
use crate::source::oci::tool_image;
use crate::source::tool::{Output, Tools};
use crate::source::{SourceError, Sources};

const PYTHON_IMAGE: &str = "python:3-slim";
const SDIST_ENDINGS: [&str; 6] = [".tar.gz", ".zip", ".tar.bz2", ".tar.xz", ".tgz", ".tar"];

/// The file to take of one version.
#[derive(Clone)]
pub struct Release {
    pub version: Version,
    pub file: String,
    pub url: Url,
    pub sha256: Option<Sha256>,
    pub is_yanked: bool,
    /// Set if the index serves `METADATA` as a separate file (PEP 658): that file's hash, or
    /// `true`.
    pub metadata: Option<String>,
}

impl Release {
    pub fn of(link: &Link, version: Version) -> Self {
        let mut url = link.url.clone();
        url.set_fragment(None);
        let value = |name: &str| link.attributes.get(name).filter(|value| *value != "false");
        Self {
            version,
            file: link.name(),
            url,
            sha256: link.url.fragment().and_then(|it| it.strip_prefix("sha256=")?.parse().ok()),
            is_yanked: value("data-yanked").is_some(),
            metadata: value("data-core-metadata").or(value("data-dist-info-metadata")).cloned(),
        }
    }
}

/// PEP 440's order, but that a ROCm version in the local part compares as a version, and other
/// numbers there as numbers. As text, `+rocm10.1` would come before `+rocm7.2`.
pub fn order(version: &Version) -> impl Ord + use<> {
    static ROCM: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"rocm(\d+(\.\d+)*((a|b|rc)\d+)?(\.dev\d+)?)").expect("the pattern is valid")
    });
    let text = version.to_string();
    let local = text.split_once('+').map_or("", |(_, local)| local);
    let rocm = ROCM.captures(local).and_then(|found| found[1].parse::<Version>().ok());
    let runs = local.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    let runs = runs.map(|run| (if run[0].is_ascii_digit() { run.len() } else { 0 }, run.to_vec()));
    (version.clone().without_local(), rocm, runs.collect::<Vec<_>>())
}

pub(super) fn project_page(
    sources: &Sources<'_>,
    index: Option<&Url>,
    project: &str,
    task: &dyn Task,
) -> Result<Arc<Vec<Link>>, SourceError> {
    let mut page = index.map_or_else(|| default_index(sources, task), |index| Ok(index.clone()))?;
    page.set_path(&format!("{}/{project}/", page.path().trim_end_matches('/')));
    Ok(sources
        .indexes
        .pages
        .get(page.clone(), || project_links(sources.net, &page).map(Arc::new))?)
}

/// For each version the file that fits best, in PEP 440's order.
pub(super) fn releases(
    sources: &Sources<'_>,
    index: Option<&Url>,
    project: &PackageName,
    platform: Platform,
    with_sdists: bool,
    task: &dyn Task,
) -> Result<Vec<Release>, SourceError> {
    let (mut best, python) = (BTreeMap::new(), platform.python_version());
    for link in project_page(sources, index, project.as_ref(), task)?.iter() {
        let required = link.attributes.get("data-requires-python");
        let required = required.and_then(|it| lenient::specifiers(it));
        let Some((version, fit)) = read_name(&link.name(), project, platform) else { continue };
        if (fit.is_some() || with_sdists) && required.is_none_or(|it| it.contains(&python)) {
            let release = Release::of(link, version.clone());
            let rank = (!release.is_yanked, fit, build_number(&release.file), release.file.clone());
            if best.get(&version).is_none_or(|(known, _)| *known < rank) {
                best.insert(version, (rank, release));
            }
        }
    }
    Ok(best.into_values().map(|(_, release)| release).collect())
}

/// Asks pip, since it alone knows all the places that its configuration can be in.
fn default_index(sources: &Sources<'_>, task: &dyn Task) -> Result<Url, SourceError> {
    let pip = |words: &[&str]| {
        let mut python = Command::new("python3");
        python.args(["-m", "pip"]).args(words).env("COLUMNS", "1000");
        python
    };
    let address_in = |output: Output| {
        let text = output.text();
        let line = text.lines().find(|line| line.contains("--index-url <")).unwrap_or(&text);
        line.split([' ', ')', '\n']).find(|word| word.contains("://"))?.parse().ok()
    };
    let (help, mut tick) = (["download", "--help"], || Ok(task.check_cancelled()?));
    sources.indexes.default.get((), || {
        // pip's help also shows the address, but masks a password, so the configuration is asked
        // first.
        let on_host = [&["config", "get", "global.index-url"][..], &help].into_iter();
        let mut answers = on_host.filter_map(|it| Tools::run(&mut pip(it), b"", &mut tick).ok());
        if let Some(url) = sources.indexes.named.clone().or_else(|| answers.find_map(address_in)) {
            return Ok(url);
        }
        let output = sources.tools.run_in(
            sources.store,
            tool_image(sources, PYTHON_IMAGE, task)?,
            &pip(&help),
            &[],
            &mut tick,
        )?;
        Ok(address_in(output).ok_or(WheelError::NoIndex)?)
    })
}

/// The versions that can be installed, oldest first.
pub fn versions(
    sources: &Sources<'_>,
    index: Option<&Url>,
    name: &PackageName,
    (platform, with_sdists): (Platform, bool),
    task: &dyn Task,
) -> Result<Vec<Version>, SourceError> {
    let releases = releases(sources, index, name, platform, with_sdists, task)?;
    let mut versions: Vec<_> =
        releases.into_iter().filter(|it| !it.is_yanked).map(|it| it.version).collect();
    versions.sort_by_cached_key(order);
    Ok(versions)
}

/// The version in a file's name, and for a wheel how well its tags fit. `None` for an unusable
/// file.
fn read_name(
    file: &str,
    project: &PackageName,
    platform: Platform,
) -> Option<(Version, Option<super::platform::Fit>)> {
    let Some(stem) = file.strip_suffix(".whl") else {
        return Some((sdist_version(file, project)?, None));
    };
    match stem.split('-').collect::<Vec<_>>()[..] {
        [name, version, ref build @ .., pythons, abis, systems]
            if !file.contains('/') && (build.is_empty() || build_number(file).is_some()) =>
        {
            Some((version_of(project, name, version)?, Some(platform.fit(pythons, abis, systems)?)))
        }
        _ => None,
    }
}

/// The version in the name of a source archive of `project`.
pub(super) fn sdist_version(file: &str, project: &PackageName) -> Option<Version> {
    let stem = SDIST_ENDINGS.iter().find_map(|ending| file.strip_suffix(ending))?;
    // In an old name both parts may hold dashes, as in `my-tool-1.0-beta`.
    stem.match_indices('-').find_map(|(at, _)| version_of(project, &stem[..at], &stem[at + 1..]))
}

fn version_of(project: &PackageName, name: &str, version: &str) -> Option<Version> {
    version.parse().ok().filter(|_| name.parse().is_ok_and(|it: PackageName| it == *project))
}

/// A rebuilt wheel has a build tag after its version.
fn build_number(file: &str) -> Option<u64> {
    let [_, _, tag, _, _, _] = file.split('-').collect::<Vec<_>>()[..] else { return None };
    tag.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rocm_versions_compare_as_numbers() {
        let oldest_first = [
            "2.11.0+rocm10.1.0",
            "2.12.0a0+rocm10.1.0",
            "2.12.0",
            "2.12.0+rocm7.2.0",
            "2.12.0+gitf0.rocm7.14.0",
            "2.12.0+devrocm7.15.0.dev0.ab12",
            "2.12.0+rocm7.15.0a20260728",
            "2.12.0+rocm10.1.0a20260807",
            "2.12.0+rocm10.1.0rc1",
            "2.12.0+git0a.rocm10.1.0",
        ];
        assert!(oldest_first.map(|it| order(&it.parse().unwrap())).is_sorted_by(|a, b| a < b));
    }
}
