//! Downloading pinned files of an apt repository.

use std::path::PathBuf;
use std::process::Command;

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode};
use rayon::prelude::*;

use super::apt::{APT_HELPER, complaints};
use super::{AptError, Packages, file_name, snapshot};
use crate::model::{DebPin, Mode, Task, Tree, TreeHash};
use crate::source::{SourceError, Sources};
use crate::store::{Staging, fs};

const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'#').add(b'%').add(b'+').add(b'?').add(b'~');

/// How apt's transports say that a file is not there, as opposed to their having failed.
const ABSENCE: [&str; 4] = [" 404 ", " 410 ", "File not found", "No such file"];

pub struct Wanted<'a> {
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
    let wanted: Vec<_> = packages.iter().map(|(package, pin)| Wanted { package, pin }).collect();
    let files = obtain(sources, &staging, &wanted, task)?.into_par_iter().with_max_len(1);
    let blobs = files.map(|file| staging.adopt(file, Mode::FILE)).collect::<Result<Vec<_>, _>>()?;
    let mut tree = Tree::default();
    for (Wanted { package, pin }, blob) in wanted.iter().zip(blobs) {
        tree.add_file(&file_name(package, pin), blob)?;
    }
    Ok(staging.commit(&tree)?)
}

/// Each file from an earlier download, else from its mirror, else from the snapshot archive.
pub fn obtain(
    sources: &Sources<'_>,
    staging: &Staging<'_>,
    wanted: &[Wanted<'_>],
    task: &dyn Task,
) -> Result<Vec<PathBuf>, SourceError> {
    let from_snapshot = |it: &Wanted<'_>| {
        let has_asked_snapshot = it.pin.archive.is_none();
        let found = if has_asked_snapshot {
            snapshot::download(sources, staging, it, task)
        } else {
            Ok(None)
        };
        let file = String::from_utf8_lossy(it.pin.path.name()).into_owned();
        match found {
            Ok(Some(found)) => Ok(found),
            Err(SourceError::Store(error)) => Err(error.into()),
            failed => {
                Err(AptError::Gone { file, has_asked_snapshot, source: failed.err().map(Box::new) }
                    .into())
            }
        }
    };
    let files = from_mirror(sources, staging, wanted, task)?;
    wanted.iter().zip(files).map(|(it, file)| file.map_or_else(|| from_snapshot(it), Ok)).collect()
}

/// With `None` for each that its mirror says it does not have.
fn from_mirror(
    sources: &Sources<'_>,
    staging: &Staging<'_>,
    wanted: &[Wanted<'_>],
    task: &dyn Task,
) -> Result<Vec<Option<PathBuf>>, SourceError> {
    let earlier = wanted.par_iter().map(|it| staging.earlier_download(it.pin.sha256));
    let mut files = earlier.collect::<Result<Vec<_>, _>>()?;
    let (mut command, mut addresses, mut pending) =
        (Command::new(APT_HELPER), Vec::new(), Vec::new());
    command.args(["-o", "Acquire::Retries=3", "download-file"]);
    for (Wanted { package, pin }, slot) in
        wanted.iter().zip(&mut files).filter(|(_, it)| it.is_none())
    {
        sources.net.require_online(format_args!("`{package}` {}", pin.version))?;
        let (address, file) =
            (sources.address_of(pin.archive.as_ref(), task)?, staging.fresh_path());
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
    let output = sources.run_apt(&mut command, &addresses, task, &mut || {
        let mut lacking = 0;
        for (pin, file, slot) in pending.iter_mut().filter(|(.., slot)| slot.is_none()) {
            let size = file.metadata().map_or(0, |metadata| metadata.len());
            if size == pin.size && fs::sha256_file(file).is_ok_and(|sum| sum == pin.sha256) {
                staging.keep_download(file, pin.sha256)?;
                **slot = Some(file.clone());
            }
            lacking += pin.size.saturating_sub(size);
        }
        task.bytes(total - lacking, Some(total));
        Ok(task.check_cancelled()?)
    })?;

    let stderr = percent_decode_str(&output.stderr).decode_utf8_lossy();
    for (pin, file, slot) in pending.into_iter().filter(|(.., slot)| slot.is_none()) {
        let name = String::from_utf8_lossy(pin.path.name()).into_owned();
        let is_absent = |line: &str| {
            line.contains(&format!("/{name} ")) && ABSENCE.iter().any(|it| line.contains(it))
        };
        // apt sets a file with a wrong checksum aside.
        let refused = fs::sha256_file(&file.with_extension("FAILED")).ok();
        match refused.or_else(|| fs::sha256_file(&file).ok().filter(|_| output.has_succeeded)) {
            Some(actual) if actual == pin.sha256 => *slot = Some(file),
            Some(actual) => {
                return Err(SourceError::Checksum { name, expected: pin.sha256, actual });
            }
            None if stderr.lines().any(is_absent) => {}
            None => return Err(AptError::Download(complaints(&output)).into()),
        }
    }
    Ok(files)
}
