//! How much a source may hold. A ROCm image of 60 GB has a tenth of the entries, or fewer.

use std::collections::HashSet;

use super::{ByteSize, Diagnostic, TreePath};

pub const MAX_ENTRIES: u64 = 2_000_000;
pub const MAX_BYTES: u64 = 1 << 40;
/// The length of all paths together, which are held in memory.
pub const MAX_NAME_BYTES: u64 = 512 << 20;
pub const MAX_PATH_DEPTH: usize = 256;
pub const MAX_SUBMODULE_DEPTH: usize = 32;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum LimitExceeded {
    #[error("it holds more than {MAX_ENTRIES} files, links and folders")]
    Entries,
    #[error("it holds more than {}", ByteSize(MAX_BYTES))]
    Bytes,
    #[error("its list of names is longer than {}", ByteSize(MAX_NAME_BYTES))]
    Names,
    #[error("`{0:.60}...` lies more than {MAX_PATH_DEPTH} folders deep")]
    Depth(TreePath),
    #[error("its submodules nest more than {MAX_SUBMODULE_DEPTH} deep")]
    Submodules,
    #[error("it has more than {0} of headers or padding in one place")]
    Headers(ByteSize),
}

impl Diagnostic for LimitExceeded {
    fn hint(&self) -> Option<String> {
        Some(
            "rdrv refuses sources past this limit; check that this is the source you meant"
                .to_owned(),
        )
    }
}

/// Counts a source's entries as they are read, before any memory or disk is spent on them.
#[derive(Default)]
pub struct LimitCounter {
    entries: u64,
    bytes: u64,
    name_bytes: u64,
    folders: HashSet<TreePath>,
}

impl LimitCounter {
    /// Also counts the folders above `path`, which an archive need not list.
    pub fn add(&mut self, path: &TreePath, is_folder: bool) -> Result<(), LimitExceeded> {
        if path.names().nth(MAX_PATH_DEPTH).is_some() {
            return Err(LimitExceeded::Depth(path.clone()));
        }
        self.count(path)?;
        self.folders.extend(is_folder.then(|| path.clone()));
        for folder in path.ancestors() {
            if self.folders.contains(&folder) {
                break;
            }
            self.count(&folder)?;
            self.folders.insert(folder);
        }
        Ok(())
    }

    pub fn add_bytes(&mut self, bytes: u64) -> Result<(), LimitExceeded> {
        self.bytes = self.bytes.saturating_add(bytes);
        if self.bytes > MAX_BYTES { Err(LimitExceeded::Bytes) } else { Ok(()) }
    }

    /// For a link's target.
    pub fn add_name(&mut self, name: &[u8]) -> Result<(), LimitExceeded> {
        self.name_bytes += name.len() as u64;
        if self.name_bytes > MAX_NAME_BYTES { Err(LimitExceeded::Names) } else { Ok(()) }
    }

    fn count(&mut self, path: &TreePath) -> Result<(), LimitExceeded> {
        self.entries += 1;
        if self.entries > MAX_ENTRIES {
            Err(LimitExceeded::Entries)
        } else {
            self.add_name(path.as_bytes())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn path(text: &str) -> TreePath {
        TreePath::parse(text).unwrap()
    }

    #[test]
    fn folders_count_once_whether_listed_or_not() {
        let mut tally = LimitCounter { entries: MAX_ENTRIES - 4, ..LimitCounter::default() };
        for (name, is_folder) in [("a", true), ("a/b/one", false), ("a/b/two", false)] {
            assert_eq!(tally.add(&path(name), is_folder), Ok(()));
        }
        assert_eq!(tally.add(&path("a/b/three"), false), Err(LimitExceeded::Entries));
    }

    #[test]
    fn each_limit_may_be_reached_and_not_passed() {
        let mut tally = LimitCounter::default();
        assert_eq!(tally.add_bytes(MAX_BYTES), Ok(()));
        assert_eq!(tally.add_bytes(u64::MAX), Err(LimitExceeded::Bytes));
        assert_eq!(tally.add(&path(&"a/".repeat(MAX_PATH_DEPTH)), true), Ok(()));
        let deeper = path(&"a/".repeat(MAX_PATH_DEPTH + 1));
        assert_eq!(tally.add(&deeper, true), Err(LimitExceeded::Depth(deeper)));
        tally.name_bytes = MAX_NAME_BYTES - 1;
        assert_eq!(tally.add(&path("b"), false), Ok(()));
        assert_eq!(tally.add(&path("c"), false), Err(LimitExceeded::Names));
    }
}
