//! Downloading pinned files of an apt repository.

use std::path::PathBuf;
use std::process::Command;

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode};
use rayon::prelude::*;

use super::apt::{address_of, error_text, run_apt};
use super::config::APT_HELPER;
use super::{AptError, Packages, snapshot};
use crate::model::{DebPin, Mode, Task, Tree, TreeHash};
use crate::source::{SourceError, Sources};
use crate::store::{Staging, fs};

const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'#').add(b'%').add(b'+').add(b'?').add(b'~');

/// How apt's transports say that a file is not there, as opposed to their having failed.
const NOT_FOUND_MESSAGES: [&str; 4] = [" 404 ", " 410 ", "File not found", "No such file"];

pub struct PinnedFile<'a> {
    pub package: &'a str,
    pub pin: &'a DebPin,
}

/// A tree with one `.deb` file for each package.
pub fn fetch(
    sources: &Sources<'_>,
    packages: &Packages,
    task: &dyn Task,
) -> Result<TreeHash, SourceError> {
    let staging = sources.store.stage()?;
    let wanted: Vec<_> =
        packages.iter().map(|(package, pin)| PinnedFile { package, pin }).collect();
    let files = download_all(sources, &staging, &wanted, task)?.into_par_iter().with_max_len(1);
    let blobs = files.map(|file| staging.adopt(file, Mode::FILE)).collect::<Result<Vec<_>, _>>()?;
    let mut tree = Tree::default();
    for (PinnedFile { package, pin }, blob) in wanted.iter().zip(blobs) {
        tree.add_file(&file_name(package, pin), blob)?;
    }
    Ok(staging.commit(&tree)?)
}

/// Takes each file from an earlier download, else from its mirror, else from the snapshot archive.
pub fn download_all(
    sources: &Sources<'_>,
    staging: &Staging<'_>,
    wanted: &[PinnedFile<'_>],
    task: &dyn Task,
) -> Result<Vec<PathBuf>, SourceError> {
    let from_snapshot = |it: &PinnedFile<'_>| {
        let has_asked_snapshot = it.pin.archive.is_none();
        let found = if has_asked_snapshot {
            snapshot::download(sources, staging, it.package, it.pin, task)
        } else {
            Ok(None)
        };
        let file = String::from_utf8_lossy(it.pin.path.name()).into_owned();
        match found {
            Ok(Some(found)) => Ok(found),
            Err(SourceError::Store(error)) => Err(error.into()),
            failed => Err(AptError::Gone {
                file,
                has_asked_snapshot,
                source: failed.err().map(Into::into),
            }
            .into()),
        }
    };
    let files = from_mirror(sources, staging, wanted, task)?;
    wanted.iter().zip(files).map(|(it, file)| file.map_or_else(|| from_snapshot(it), Ok)).collect()
}

/// Gives `None` for each file that its mirror reports as not found.
fn from_mirror(
    sources: &Sources<'_>,
    staging: &Staging<'_>,
    wanted: &[PinnedFile<'_>],
    task: &dyn Task,
) -> Result<Vec<Option<PathBuf>>, SourceError> {
    let earlier = wanted.par_iter().map(|it| staging.earlier_download(it.pin.sha256));
    let mut files = earlier.collect::<Result<Vec<_>, _>>()?;
    let (mut command, mut addresses, mut pending) =
        (Command::new(APT_HELPER), Vec::new(), Vec::new());
    command.args(["-o", "Acquire::Retries=3", "download-file"]);
    for (PinnedFile { package, pin }, slot) in
        wanted.iter().zip(&mut files).filter(|(_, it)| it.is_none())
    {
        sources.net.require_online(format_args!("`{package}` {}", pin.version))?;
        let (address, file) =
            (address_of(sources, pin.archive.as_ref(), task)?, staging.fresh_path());
        command.arg(format!("{address}/{}", percent_encode(pin.path.as_bytes(), ESCAPED)));
        command.arg(&file).arg(format!("SHA256:{}", pin.sha256));
        addresses.extend((!addresses.contains(&address)).then_some(address));
        pending.push((*pin, file, slot));
    }
    if pending.is_empty() {
        return Ok(files);
    }

    // Each file is checked and kept as soon as it is whole, so that no failure loses it.
    let total: u64 = pending.iter().map(|(pin, ..)| pin.size).sum();
    let output = run_apt(sources, &mut command, &addresses, task, &mut || {
        let mut remaining = 0;
        for (pin, file, slot) in pending.iter_mut().filter(|(.., slot)| slot.is_none()) {
            let size = file.metadata().map_or(0, |metadata| metadata.len());
            if size == pin.size && fs::sha256_file(file).is_ok_and(|sum| sum == pin.sha256) {
                staging.keep_download(file, pin.sha256)?;
                **slot = Some(file.clone());
            }
            remaining += pin.size.saturating_sub(size);
        }
        task.bytes(total - remaining, Some(total));
        Ok(task.check_cancelled()?)
    })?;

    let stderr = percent_decode_str(&output.stderr).decode_utf8_lossy();
    for (pin, file, slot) in pending.into_iter().filter(|(.., slot)| slot.is_none()) {
        let name = String::from_utf8_lossy(pin.path.name()).into_owned();
        let is_absent = |line: &str| {
            line.contains(&format!("/{name} "))
                && NOT_FOUND_MESSAGES.iter().any(|it| line.contains(it))
        };
        // apt renames a file with a wrong checksum to `*.FAILED`.
        let refused = fs::sha256_file(&file.with_extension("FAILED")).ok();
        match refused.or_else(|| fs::sha256_file(&file).ok().filter(|_| output.has_succeeded)) {
            Some(actual) if actual == pin.sha256 => *slot = Some(file),
            Some(actual) => {
                return Err(SourceError::Checksum { name, expected: pin.sha256, actual });
            }
            None if stderr.lines().any(is_absent) => {}
            None => return Err(AptError::Download(error_text(&output)).into()),
        }
    }
    Ok(files)
}

/// A package's file name in a tree of packages. apt reads a colon as an architecture.
fn file_name(name: &str, pin: &DebPin) -> String {
    format!("{name}_{}.deb", pin.version.replace(':', "%3a"))
}
