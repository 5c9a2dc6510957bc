//! The upstream tarballs of Debian's source packages.

use super::AptError;
use super::apt::error_text;
use super::fetch::{PinnedFile, download_all};
use super::repository::{Archives, field};
use super::state::with_apt_state;
use crate::model::{DebPin, Entry, Reporter, Selection, Task, Tree, TreeHash, TreePath};
use crate::source::archive::{Unpacker, unpack_error};
use crate::source::{SourceError, Sources};

/// `None` if the suite does not list the tarball. Only the signed list decides, so that the lock
/// does not depend on whether a mirror serves the file today.
pub fn resolve_tarball(
    sources: &Sources<'_>,
    (package, suite, component): (&str, &str, Option<&str>),
    task: &dyn Task,
    reporter: &dyn Reporter,
) -> Result<Option<DebPin>, SourceError> {
    let archives = Archives {
        debian_suites: vec![suite.to_owned()],
        is_for_sources: true,
        ..Archives::default()
    };
    with_apt_state(sources, &archives, task, reporter, |state| {
        let versions = state.look_up(&["showsrc", "--only-source", "--", package])?;
        if versions.trim().is_empty() {
            return Ok(None);
        }
        // A suite may list several versions, and this tells which of them apt prefers.
        let preferred = state.run(
            "apt-get",
            &["source", "--print-uris", "--only-source", "--dsc-only", "--", package],
        )?;
        let listed = preferred.text();
        let sum = listed.split_whitespace().find_map(|word| word.strip_prefix("SHA256:"));
        let stanza = sum.and_then(|sum| versions.split("\n\n").find(|stanza| stanza.contains(sum)));
        let stanza = stanza.ok_or_else(|| AptError::Unsatisfiable(error_text(&preferred)))?;
        Ok(tarball_in(stanza, component)?)
    })
}

fn tarball_in(stanza: &str, component: Option<&str>) -> Result<Option<DebPin>, AptError> {
    let files = field(stanza, "Checksums-Sha256").unwrap_or_default();
    let with = |part: &str| files.lines().find(|it| it.contains(part) && !it.ends_with(".asc"));
    let listed = match component {
        // Unpacking a source package replaces `debian/`, so no upstream tarball has that name.
        Some("debian") => with(".debian.tar."),
        Some(component) => with(&format!(".orig-{component}.tar.")),
        // A native package has one tarball, and no `.orig`.
        None => with(".orig.tar.").or_else(|| with(".tar.")),
    };
    let pin = |line: &str| {
        let [sha256, size, name] = Vec::from_iter(line.split_whitespace()).try_into().ok()?;
        Some(DebPin {
            version: field(stanza, "Version")?,
            sha256: sha256.parse().ok()?,
            size: size.parse().ok()?,
            path: TreePath::parse(format!("{}/{name}", field(stanza, "Directory")?)).ok()?,
            archive: None,
        })
    };
    listed.map(|line| pin(line).ok_or_else(|| AptError::Unexpected(line.to_owned()))).transpose()
}

/// Fetches and unpacks a tarball. A single top folder is stripped, as by `dpkg-source`.
pub fn fetch_tarball(
    sources: &Sources<'_>,
    package: &str,
    pin: &DebPin,
    task: &dyn Task,
) -> Result<TreeHash, SourceError> {
    let (staging, mut tree) = (sources.store.stage()?, Tree::default());
    for file in download_all(sources, &staging, &[PinnedFile { package, pin }], task)? {
        Unpacker { staging: &staging, strip: 0, task }
            .file(&file, &mut tree)
            .map_err(unpack_error(&pin.path))?;
    }
    let tops: Vec<_> = tree.iter().filter(|(path, _)| path.parent().is_root()).collect();
    let inner = match tops[..] {
        [(top, Entry::Folder(_))] => {
            Selection { under: top.clone(), ..Selection::default() }.apply(&tree).ok()
        }
        _ => None,
    };
    Ok(staging.commit(inner.as_ref().unwrap_or(&tree))?)
}
