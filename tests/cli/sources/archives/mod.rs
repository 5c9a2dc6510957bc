//! Downloads, and the archives in them.

mod differential;
mod encodings;
mod generate;
mod redirects;
mod tar_files;
mod zip_files;

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::support::{Project, Run, sh};

/// Everything below a folder: each path with its kind, mode and content.
fn contents(folder: &Path) -> BTreeMap<PathBuf, String> {
    let (mut all, mut pending) = (BTreeMap::new(), vec![folder.to_owned()]);
    while let Some(next) = pending.pop() {
        for path in next.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            let metadata = path.symlink_metadata().unwrap();
            // A tree holds no setuid or setgid bit, and no pipe.
            let mode = metadata.permissions().mode() & 0o1777;
            let description = if metadata.is_dir() {
                pending.push(path.clone());
                format!("/ {mode:o}")
            } else if metadata.is_symlink() {
                format!(
                    " -> {}",
                    path.read_link().unwrap().as_os_str().as_encoded_bytes().escape_ascii()
                )
            } else if metadata.is_file() {
                match std::fs::read(&path).unwrap() {
                    bytes if bytes.len() < 20 => format!(" {mode:o} {}", bytes.escape_ascii()),
                    bytes => format!(" {mode:o} {}", blake3::hash(&bytes)),
                }
            } else {
                continue;
            };
            all.insert(path.strip_prefix(folder).unwrap().to_owned(), description);
        }
    }
    all
}

fn unpack(archive: &[u8], strip: usize) -> (Project, Run) {
    let project = Project::unpacking(&format!(", strip = {strip}"));
    project.write("archive", archive);
    let run = project.rdrv("realise it");
    (project, run)
}

#[track_caller]
fn assert_unpacks(archive: &[u8], strip: usize, expected: &[&str]) {
    let (project, run) = unpack(archive, strip);
    run.succeeds();
    let tree = contents(&project.root.join("result/it"));
    let lines = tree.iter().map(|(path, description)| {
        format!("{}{description}", path.as_os_str().as_encoded_bytes().escape_ascii())
    });
    assert_eq!(Vec::from_iter(lines), expected);
}

#[track_caller]
fn assert_refused(archive: &[u8], strip: usize, problem: &str) {
    let (project, run) = unpack(archive, strip);
    run.exits(1).says(&[problem]);
    assert!(!project.has("result/it"));
}

/// What a script prints when it is given `input`, in an empty folder.
#[track_caller]
fn piped(input: &[u8], script: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("in"), input).unwrap();
    sh(folder.path(), &format!("umask 022; ({script}) < in > out"));
    std::fs::read(folder.path().join("out")).unwrap()
}
