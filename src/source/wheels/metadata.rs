//! What a wheel depends on, and its checksum where the index gives none.

use std::collections::BTreeSet;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use pep508_rs::pep440_rs::VersionSpecifiers;
use pep508_rs::{ExtraName, ExtraOperator, MarkerExpression, MarkerValueExtra, Requirement};
use url::Url;

use super::index::Release;
use super::{WheelError, lenient};
use crate::model::{Sha256, Task};
use crate::source::{SourceError, Sources, url as download};
use crate::store::fs::At;

const LARGEST_METADATA: u64 = 16 << 20;

pub struct Examined {
    pub sha256: Sha256,
    pub size: Option<u64>,
    pub metadata: Metadata,
}

/// Empty for a source archive, which may have to be run to tell.
#[derive(Default)]
pub struct Metadata {
    pub requirements: Vec<Requirement<Url>>,
    /// A `Requires-Dist` that cannot be understood. pip and uv pass over such a version.
    pub unreadable: Option<String>,
    pub extras: BTreeSet<ExtraName>,
    /// Not every index repeats this on its pages.
    pub pythons: Option<VersionSpecifiers>,
}

impl Metadata {
    /// `name` is the file's name in its index.
    pub fn of_file(name: &str, file: &Path) -> Result<Self, WheelError> {
        if !is_wheel(name) {
            return Ok(Self::default());
        }
        let text = metadata_in(file).map_err(|error| WheelError::Metadata {
            file: name.to_owned(),
            problem: error.to_string(),
        })?;
        Ok(Self::parse(&text))
    }

    fn parse(text: &str) -> Self {
        let mut metadata = Self::default();
        for line in fields(text, "Requires-Dist") {
            match lenient::requirement(&line) {
                Some(requirement) => metadata.requirements.push(requirement),
                None => metadata.unreadable = Some(line),
            }
        }
        let declared = fields(text, "Provides-Extra").into_iter().filter_map(|it| it.parse().ok());
        // Old wheels name their extras only in markers.
        let terms = metadata.requirements.iter().flat_map(|it| it.marker.to_dnf()).flatten();
        let used = terms.filter_map(|term| match term {
            MarkerExpression::Extra {
                operator: ExtraOperator::Equal,
                name: MarkerValueExtra::Extra(name),
            } => Some(name),
            _ => None,
        });
        metadata.extras = declared.chain(used).collect();
        metadata.pythons =
            fields(text, "Requires-Python").pop().and_then(|it| lenient::specifiers(&it));
        metadata
    }
}

impl Sources<'_> {
    /// Downloads the file only where the index does not tell enough.
    pub(super) fn examine(
        &self,
        release: &Release,
        task: &dyn Task,
    ) -> Result<Arc<Examined>, SourceError> {
        self.indexes.examined.get(release.url.clone(), || {
            task.output(&release.file);
            let (sha256, size, metadata) = match (release.sha256, self.published_metadata(release))
            {
                (Some(sha256), Some(metadata)) => (sha256, None, metadata),
                (stated, _) => {
                    let staging = self.store.stage()?;
                    let (file, sha256) = match stated {
                        Some(it) => (
                            download::checked(
                                self,
                                &staging,
                                it,
                                || Ok(release.url.clone()),
                                task,
                            )?,
                            it,
                        ),
                        None => download::download(self, &staging, &release.url, task)?,
                    };
                    let metadata = Metadata::of_file(&release.file, &file)?;
                    (sha256, Some(file.metadata().at("read", &file)?.len()), metadata)
                }
            };
            Ok(Arc::new(Examined { sha256, size, metadata }))
        })
    }

    fn published_metadata(&self, release: &Release) -> Option<Metadata> {
        if !is_wheel(&release.file) {
            return Some(Metadata::default());
        }
        let claim = release.metadata.as_ref().filter(|_| release.sha256.is_some())?;
        let mut url = release.url.clone();
        url.set_path(&format!("{}.metadata", url.path()));
        // It only saves a download. Mirrors copy the claim that it exists, and then refuse it.
        let (_, text) = crate::net::get_page(self.net, &url).ok()??;
        // A copy that was cut off would lock a set without some dependencies.
        let stated = claim.strip_prefix("sha256=").and_then(|it| it.parse::<Sha256>().ok());
        let is_sound = stated.is_none_or(|it| it == Sha256::of(text.as_bytes()));
        (is_sound && text.contains("Metadata-Version:")).then(|| Metadata::parse(&text))
    }
}

pub fn is_wheel(file: &str) -> bool {
    file.ends_with(".whl")
}

fn metadata_in(wheel: &Path) -> io::Result<String> {
    let mut archive = zip::ZipArchive::new(io::BufReader::new(std::fs::File::open(wheel)?))?;
    for index in 0..archive.len() {
        let member = archive.by_index(index)?;
        let name = String::from_utf8_lossy(member.name_raw()).into_owned();
        if name.strip_suffix(".dist-info/METADATA").is_some_and(|folder| !folder.contains('/')) {
            let mut bytes = Vec::new();
            member.take(LARGEST_METADATA).read_to_end(&mut bytes)?;
            return Ok(String::from_utf8_lossy(&bytes).into_owned());
        }
    }
    Err(io::Error::other("it has no METADATA"))
}

fn fields(metadata: &str, wanted: &str) -> Vec<String> {
    let unfolded = metadata.replace("\r\n", "\n").replace("\n ", " ").replace("\n\t", " ");
    let head = unfolded.lines().take_while(|line| !line.is_empty());
    let named = head
        .filter_map(|it| it.split_once(':'))
        .filter(|(name, _)| name.eq_ignore_ascii_case(wanted));
    named.map(|(_, value)| value.trim().to_owned()).collect()
}
