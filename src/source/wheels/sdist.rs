//! The source archive of one version of a Python project.

use pep508_rs::PackageName;
use pep508_rs::pep440_rs::Version;
use serde::{Deserialize, Serialize};
use url::Url;

use super::WheelError;
use super::fetch::download;
use super::index::{Release, project_page, sdist_version};
use crate::model::{Sha256, Task, Tree, TreeHash, WheelFile};
use crate::source::{SourceError, Sources, archive};

/// As for a wheel, the lock holds no address.
#[derive(Serialize, Deserialize)]
pub struct SdistPin {
    pub file: String,
    pub sha256: Sha256,
}

/// A yanked version is taken, as pip takes one that is asked for exactly.
pub fn resolve_sdist(
    sources: &Sources<'_>,
    index: Option<&Url>,
    (project, version): (&PackageName, &Version),
    task: &dyn Task,
) -> Result<SdistPin, SourceError> {
    let page = project_page(sources, index, project.as_ref(), task)?;
    let links =
        page.iter().filter(|it| sdist_version(&it.name(), project).as_ref() == Some(version));
    let best = links
        .map(|link| Release::of(link, version.clone()))
        .min_by_key(|it| (it.is_yanked, !it.file.ends_with(".tar.gz"), it.file.clone()));
    let Release { file, url, sha256, .. } =
        best.ok_or_else(|| WheelError::NoSdist(format!("{project} {version}")))?;
    let sha256 = sha256.map_or_else(|| crate::source::url::resolve(sources, &url, task), Ok)?;
    Ok(SdistPin { file, sha256 })
}

/// Unpacks it without its one top folder.
pub fn fetch_sdist(
    sources: &Sources<'_>,
    name: &str,
    pin: &WheelFile,
    task: &dyn Task,
) -> Result<TreeHash, SourceError> {
    let (staging, mut tree) = (sources.store.stage()?, Tree::default());
    let file = download(sources, &staging, name, pin, task)?;
    let unpacker = archive::Unpacker { staging: &staging, strip: 1, task };
    unpacker.file(&file, &mut tree).map_err(archive::unpack_error(name.to_owned()))?;
    Ok(staging.commit(&tree)?)
}
