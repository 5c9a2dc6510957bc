//! Which files a git repository tracks.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use git2::{Index, Repository};

use crate::runtime::{self, CancelToken};

/// The tracked files of the work tree `top`, and all folders above them.
pub fn tracked_paths(top: &Path) -> io::Result<HashSet<PathBuf>> {
    // libgit2 refuses a split or sparse index, and repository extensions that it does not know.
    let files = read_index(top).or_else(|refusal| {
        ask_git(top).map_err(|error| match runtime::check_cancelled() {
            Ok(()) => io::Error::other(format!("{refusal}; `git ls-files`: {error}")),
            Err(cancelled) => cancelled.into(),
        })
    })?;
    let files = files.iter().map(|file| Path::new(OsStr::from_bytes(file)));
    Ok(files.flat_map(Path::ancestors).map(|path| top.join(path)).collect())
}

/// Opening the repository as bare reads none of the user's configuration, and skips the check of
/// its owner, which fails in many CI containers. That check guards against hooks; none runs here.
fn read_index(top: &Path) -> anyhow::Result<Vec<Vec<u8>>> {
    let folder = git_folder(top)?;
    let plain = |error: git2::Error| anyhow::anyhow!("{}", error.message());
    let format = Repository::open_bare(&folder).map_err(plain)?.object_format();
    let index = Index::open_ext(&folder.join("index"), format).map_err(plain)?;
    Ok(index.iter().map(|entry| entry.path).collect())
}

/// In a linked work tree or a submodule, `.git` is a file that names the folder.
fn git_folder(top: &Path) -> io::Result<PathBuf> {
    let dot_git = top.join(".git");
    if dot_git.is_dir() {
        return Ok(dot_git);
    }
    let text = std::fs::read(&dot_git)?;
    let folder = text.trim_ascii_end().strip_prefix(b"gitdir: ");
    let folder = folder.ok_or_else(|| io::Error::other("`.git` does not name a repository"))?;
    Ok(top.join(OsStr::from_bytes(folder)))
}

fn ask_git(top: &Path) -> io::Result<Vec<Vec<u8>>> {
    // Naming both folders skips the check of their owner, so the one hook that could run is off.
    let mut git = Command::new("git");
    git.args(["--git-dir=.git", "--work-tree=.", "-c", "core.fsmonitor=", "ls-files", "-z"])
        .env_remove("GIT_INDEX_FILE")
        .current_dir(top);
    let output = runtime::output(&mut git, b"", CancelToken::Work)??;
    if !output.status.success() {
        return Err(io::Error::other(String::from_utf8_lossy(&output.stderr).trim()));
    }
    Ok(output.stdout.split(|&byte| byte == 0).map(<[u8]>::to_vec).collect())
}
