//! One file from an address.

use std::path::PathBuf;

use reqwest::header::HeaderMap;
use url::Url;

use super::{SourceError, Sources, archive};
use crate::model::{Entry, Mode, Sha256, Task, Tree, TreeHash, UrlLayout};
use crate::net::shown;
use crate::store::Staging;

/// The checksum of what the address serves now. The file is kept for `fetch`.
pub fn resolve(sources: &Sources<'_>, url: &Url, task: &dyn Task) -> Result<Sha256, SourceError> {
    Ok(download(sources, &sources.store.stage()?, url, task)?.1)
}

pub fn fetch(
    sources: &Sources<'_>,
    url: &Url,
    expected: Sha256,
    layout: &UrlLayout,
    task: &dyn Task,
) -> Result<TreeHash, SourceError> {
    let staging = sources.store.stage()?;
    let file = checked(sources, &staging, expected, || Ok(url.clone()), task)?;
    let mut tree = Tree::default();
    match layout {
        UrlLayout::File { name } => {
            tree.insert(name.clone(), Entry::File(staging.adopt(file, Mode::FILE)?))?
        }
        UrlLayout::Unpacked { strip } => {
            let unpacker = archive::Unpacker { staging: &staging, strip: *strip as usize, task };
            unpacker.file(&file, &mut tree).map_err(archive::unpack_error(shown(url)))?;
        }
    }
    Ok(staging.commit(&tree)?)
}

/// The file with this checksum: from an earlier download, or else from the address.
pub(super) fn checked(
    sources: &Sources<'_>,
    staging: &Staging<'_>,
    expected: Sha256,
    address: impl FnOnce() -> Result<Url, SourceError>,
    task: &dyn Task,
) -> Result<PathBuf, SourceError> {
    if let Some(file) = staging.earlier_download(expected)? {
        return Ok(file);
    }
    let url = address()?;
    match download_expecting(sources, staging, &url, Some(expected), task)? {
        (file, actual) if actual == expected => Ok(file),
        (_, actual) => Err(SourceError::Checksum { name: shown(&url), expected, actual }),
    }
}

/// For a file whose checksum is not known yet.
pub(super) fn download(
    sources: &Sources<'_>,
    staging: &Staging<'_>,
    url: &Url,
    task: &dyn Task,
) -> Result<(PathBuf, Sha256), SourceError> {
    download_expecting(sources, staging, url, None, task)
}

fn download_expecting(
    sources: &Sources<'_>,
    staging: &Staging<'_>,
    url: &Url,
    expected: Option<Sha256>,
    task: &dyn Task,
) -> Result<(PathBuf, Sha256), SourceError> {
    let file = staging.fresh_path();
    let sha256 = crate::net::download(sources.net, url, &HeaderMap::new(), expected, &file, task)?;
    staging.keep_download(&file, sha256)?;
    Ok((file, sha256))
}
