//! Fetching a pinned source of any kind.

use super::{SourceError, Sources, debian, git, local, oci, url, wheels};
use crate::model::{Source, Task, TreeHash};

pub fn fetch(
    sources: &Sources<'_>,
    source: &Source,
    task: &dyn Task,
) -> Result<TreeHash, SourceError> {
    match source {
        Source::Local { snapshot, .. } => local::fetch(sources.store, snapshot, task),
        Source::Url { sha256, layout, url } => url::fetch(sources, url, *sha256, layout, task),
        Source::Debs { packages } => debian::fetch(sources, packages, task),
        Source::DebianTarball { package, tarball } => {
            debian::fetch_tarball(sources, package, tarball, task)
        }
        Source::Git { commit, paths, submodules, lfs, remote } => {
            let options = git::Options { submodules: *submodules, lfs: *lfs };
            git::fetch(sources, remote, commit, paths.as_deref(), options, task)
        }
        Source::Oci { digest, part, repository } => {
            oci::fetch(sources, (repository, *digest), *part, task)
        }
        Source::Wheels { files, extras } => wheels::fetch(sources, files, extras, task),
        Source::Sdist { archive, file, .. } => wheels::fetch_sdist(sources, file, archive, task),
        Source::Recipes { tree, version } => {
            Err(SourceError::NoRecipes { version: version.clone(), tree: *tree })
        }
        Source::Bundled { tree, .. } => {
            let release = sources.release.expect("only a release's graph has bundled sources");
            Ok(release.unpack(*tree, task).map(|()| *tree)?)
        }
    }
}

/// Fetches a source that evaluation needs, before any step runs.
pub fn fetch_now(
    sources: &Sources<'_>,
    source: &Source,
    name: &str,
    task: &dyn Task,
) -> Result<TreeHash, SourceError> {
    sources.fetch_once(source, name, || fetch(sources, source, task))
}
