//! Debian's snapshot archive, which keeps every file that has ever been on a mirror.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;
use url::Url;

use crate::model::{DebPin, Task};
use crate::net::NetError;
use crate::source::{SourceError, Sources};
use crate::store::Staging;

const ARCHIVE: &str = "https://snapshot.debian.org";

#[derive(Deserialize)]
struct Listing {
    /// The names that each file has had on mirrors, by the file's SHA-1.
    fileinfo: BTreeMap<String, Vec<Place>>,
}

#[derive(Deserialize)]
struct Place {
    name: String,
}

/// Downloads a pinned file. `None` if the archive does not list the file.
pub fn download(
    sources: &Sources<'_>,
    staging: &Staging<'_>,
    package: &str,
    pin: &DebPin,
    task: &dyn Task,
) -> Result<Option<PathBuf>, SourceError> {
    let archive = sources.apt.config.snapshot.as_deref().unwrap_or(ARCHIVE).trim_end_matches('/');
    let url = |path: String| {
        Url::parse(&format!("{archive}/{path}"))
            .map_err(|_| NetError::BadMirror(ARCHIVE.to_owned()))
    };
    let (kind, files) = if pin.path.name().ends_with(b".deb") {
        ("binary", "binfiles")
    } else {
        ("package", "srcfiles")
    };
    let page = url(format!("mr/{kind}/{package}/{}/{files}?fileinfo=1", pin.version))?;
    let Some((_, text)) = crate::net::get_page(sources.net, &page)? else { return Ok(None) };
    let listing = serde_json::from_str::<Listing>(&text)
        .map_err(|_| NetError::bad_response(&page, "is not a list of files"))?;
    let has_our_name =
        |places: &[Place]| places.iter().any(|it| it.name.as_bytes() == pin.path.name());
    let found = listing.fileinfo.iter().find(|(_, places)| has_our_name(places));
    let fetch = |(sha1, _)| {
        crate::source::url::checked(
            sources,
            staging,
            pin.sha256,
            || Ok(url(format!("file/{sha1}"))?),
            task,
        )
    };
    found.map(fetch).transpose()
}
