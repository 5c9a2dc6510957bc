//! Whether a project uses `@rdrv`. That decides which tracks it has, so it must be known before any
//! recipe runs.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::layout::SHIPPED;

/// What `load(name)` in the file `from` means, for a name that is a path.
pub fn beside(from: &Path, name: &str) -> PathBuf {
    let mut path = from.parent().map(Path::to_owned).unwrap_or_default();
    for part in Path::new(name).components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if path.file_name().is_some() => drop(path.pop()),
            part => path.push(part),
        }
    }
    path
}

/// Whether one of `files`, or a file of their project that they lead to, loads from `@rdrv`.
pub fn reach_shipped(mut files: Vec<PathBuf>, read: impl Fn(&Path) -> Option<String>) -> bool {
    static LOAD: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?m)^load(?-u:\s)*\((?-u:\s)*["']([^"'\n]+)"#).expect("the pattern is valid")
    });
    let (mut seen, prefix) = (BTreeSet::from_iter(files.clone()), format!("@{SHIPPED}//"));
    while let Some(file) = files.pop() {
        for load in LOAD.captures_iter(&read(&file).unwrap_or_default()) {
            match &load[1] {
                name if name.starts_with(&prefix) => return true,
                name if name.starts_with('@') => {}
                name => {
                    files.extend(Some(beside(&file, name)).filter(|it| seen.insert(it.clone())))
                }
            }
        }
    }
    false
}
