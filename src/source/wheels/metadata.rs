//! Parsing a wheel's `METADATA`.

use std::collections::BTreeSet;
use std::io::{self, Read};
use std::path::Path;

use pep508_rs::pep440_rs::VersionSpecifiers;
use pep508_rs::{ExtraName, ExtraOperator, MarkerExpression, MarkerValueExtra, Requirement};
use url::Url;

use super::{WheelError, lenient};
use crate::model::Sha256;

const MAX_METADATA: u64 = 16 << 20;

pub struct WheelInfo {
    pub sha256: Sha256,
    pub size: Option<u64>,
    pub metadata: Metadata,
}

/// Empty for an sdist, whose dependencies may be known only by running it.
#[derive(Default)]
pub struct Metadata {
    pub requirements: Vec<Requirement<Url>>,
    /// A `Requires-Dist` that cannot be understood. pip and uv pass over such a version.
    pub unreadable: Option<String>,
    pub extras: BTreeSet<ExtraName>,
    /// `Requires-Python`, which not every index repeats on its pages.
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

    pub(super) fn parse(text: &str) -> Self {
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
            member.take(MAX_METADATA).read_to_end(&mut bytes)?;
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
