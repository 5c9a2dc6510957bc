//! Finding a release's checksum and metadata, with a download only if the index does not give them.

use std::sync::Arc;

use super::index::Release;
use super::metadata::{Metadata, WheelInfo, is_wheel};
use crate::model::{Sha256, Task};
use crate::source::{SourceError, Sources, url as download};
use crate::store::fs::At;

pub(super) fn examine(
    sources: &Sources<'_>,
    release: &Release,
    task: &dyn Task,
) -> Result<Arc<WheelInfo>, SourceError> {
    sources.indexes.examined.get(release.url.clone(), || {
        task.output(&release.file);
        let (sha256, size, metadata) = match (release.sha256, published_metadata(sources, release))
        {
            (Some(sha256), Some(metadata)) => (sha256, None, metadata),
            (stated, _) => {
                let staging = sources.store.stage()?;
                let (file, sha256) = match stated {
                    Some(it) => (
                        download::checked(sources, &staging, it, || Ok(release.url.clone()), task)?,
                        it,
                    ),
                    None => download::download(sources, &staging, &release.url, task)?,
                };
                let metadata = Metadata::of_file(&release.file, &file)?;
                (sha256, Some(file.metadata().at("read", &file)?.len()), metadata)
            }
        };
        Ok(Arc::new(WheelInfo { sha256, size, metadata }))
    })
}

fn published_metadata(sources: &Sources<'_>, release: &Release) -> Option<Metadata> {
    if !is_wheel(&release.file) {
        return Some(Metadata::default());
    }
    let claim = release.metadata.as_ref().filter(|_| release.sha256.is_some())?;
    let mut url = release.url.clone();
    url.set_path(&format!("{}.metadata", url.path()));
    // Errors are ignored, since the wheel itself can be read instead. Some mirrors announce this
    // file and then refuse to serve it.
    let (_, text) = crate::net::get_page(sources.net, &url).ok()??;
    // A copy that was cut off would lock a set without some dependencies.
    let stated = claim.strip_prefix("sha256=").and_then(|it| it.parse::<Sha256>().ok());
    let matches_hash = stated.is_none_or(|it| it == Sha256::of(text.as_bytes()));
    (matches_hash && text.contains("Metadata-Version:")).then(|| Metadata::parse(&text))
}
