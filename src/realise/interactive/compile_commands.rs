//! Turning a sandbox's `compile_commands.json` into one whose paths an editor on this machine can open.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::model::{Entry, Tree, TreePath};
use crate::source::own_outputs::{is_marked, mark_as_output};
use crate::store::fs;
use crate::store::{StoreError, TempFile};

const FILE: &str = "compile_commands.json";

#[derive(Deserialize, Serialize)]
pub struct Command {
    directory: String,
    file: String,
    #[serde(default)]
    arguments: Vec<String>,
    /// The other form of `arguments`.
    #[serde(default, skip_serializing)]
    command: String,
}

/// `None` if the build has written none, or has been stopped while writing it.
pub fn read(build_folder: &Path) -> Result<Option<Vec<Command>>, StoreError> {
    let text = fs::read_if_present(&build_folder.join(FILE))?;
    Ok(text.and_then(|it| serde_json::from_slice(&it).ok()))
}

/// False if `folder` has such a file that rdrv did not write. The mark also keeps the file, with
/// this machine's paths, out of `local` sources.
pub fn write(folder: &Path, text: &[u8]) -> Result<bool, StoreError> {
    let path = folder.join(FILE);
    if path.symlink_metadata().is_ok() && !is_marked(&path) {
        return Ok(false);
    }
    let file = TempFile::of(&path)?;
    mark_as_output(&file.file);
    file.finish_with(text).map(|()| true)
}

/// The part of a base that a language server reads: headers, and the files by which clang finds GCC and ROCm.
pub fn headers(base: &Tree) -> Tree {
    base.filter(|path, entry| match entry {
        // An absolute link would lead to this machine's own files.
        Entry::Symlink(target) => !target.starts_with(b"/"),
        Entry::File(_) => {
            path.names().any(|it| it == b"include")
                || [&b".bc"[..], b"crtbegin.o", b"/hip/version"]
                    .iter()
                    .any(|it| path.as_bytes().ends_with(it))
        }
        _ => false,
    })
}

pub struct PathMap<'a> {
    /// Each folder of the sandbox with its folder on this machine. The first that matches counts.
    pub mounts: &'a [(&'a Path, &'a Path)],
    pub base: &'a Tree,
    /// A copy of [`headers`].
    pub headers: &'a Path,
}

impl PathMap<'_> {
    pub fn translate(&self, commands: Vec<Command>) -> Vec<u8> {
        let translate = |Command { directory, file, arguments, command }| {
            let mut words = arguments.into_iter().chain(shlex::split(&command).unwrap_or_default());
            let start =
                words.next().into_iter().chain([format!("--sysroot={}", self.headers.display())]);
            let arguments = start.chain(words.map(|it| self.argument(it))).collect();
            Command { directory: self.path(&directory), file: self.path(&file), arguments, command }
        };
        let commands = Vec::from_iter(commands.into_iter().map(translate));
        serde_json::to_vec_pretty(&commands).expect("a command holds only text")
    }

    /// A path may follow an option, as in `-I/src` and `--rocm-path=/opt/rocm`.
    fn argument(&self, word: String) -> String {
        match word.find('/').map(|at| word.split_at(at)) {
            Some((option, path))
                if option.is_empty()
                    || option.starts_with('-')
                        && !option.starts_with("-D")
                        && !option.ends_with('.') =>
            {
                format!("{option}{}", self.path(path))
            }
            _ => word,
        }
    }

    fn path(&self, inside: &str) -> String {
        let mounted = self.mounts.iter().find_map(|(mount, host)| {
            Some((*host, Path::new(inside).strip_prefix(mount).ok()?.to_owned()))
        });
        let in_base = || {
            let path = self.base.resolve(&TreePath::parse(inside.strip_prefix('/')?).ok()?)?;
            self.base.get(&path).map(|_| (self.headers, path.as_path().to_owned()))
        };
        let on_host = mounted.or_else(in_base).map(|(folder, rest)| folder.join(rest));
        on_host.map_or(inside.to_owned(), |it| it.components().as_path().display().to_string())
    }
}
