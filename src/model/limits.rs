//! How much a source may hold. A ROCm image of 60 GB has a tenth of the entries, or fewer.

use std::collections::HashSet;

use super::{ByteSize, Diagnostic, TreePath};

pub const MOST_ENTRIES: u64 = 2_000_000;
pub const MOST_BYTES: u64 = 1 << 40;
/// Of all paths together, which are held in memory.
pub const MOST_NAME_BYTES: u64 = 512 << 20;
pub const DEEPEST_PATH: usize = 256;
pub const DEEPEST_SUBMODULE: usize = 32;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Excess {
    #[error("it holds more than {MOST_ENTRIES} files, links and folders")]
    Entries,
    #[error("it holds more than {}", ByteSize(MOST_BYTES))]
    Bytes,
    #[error("its list of names is longer than {}", ByteSize(MOST_NAME_BYTES))]
    Names,
    #[error("`{0:.60}...` lies more than {DEEPEST_PATH} folders deep")]
    Depth(TreePath),
    #[error("its submodules nest more than {DEEPEST_SUBMODULE} deep")]
    Submodules,
    #[error("it has more than {0} of headers or padding in one place")]
    Headers(ByteSize),
}

impl Diagnostic for Excess {
    fn hint(&self) -> Option<String> {
        Some("rdrv refuses sources past this limit; check that it is the one you meant".to_owned())
    }
}

/// Counts a source's entries as they are read, before any room is given to them.
#[derive(Default)]
pub struct Tally {
    entries: u64,
    bytes: u64,
    name_bytes: u64,
    folders: HashSet<TreePath>,
}

impl Tally {
    /// Counts the folders above it too, which an archive need not list.
    pub fn add(&mut self, path: &TreePath, is_folder: bool) -> Result<(), Excess> {
        if path.names().nth(DEEPEST_PATH).is_some() {
            return Err(Excess::Depth(path.clone()));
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

    pub fn add_bytes(&mut self, bytes: u64) -> Result<(), Excess> {
        self.bytes = self.bytes.saturating_add(bytes);
        if self.bytes > MOST_BYTES { Err(Excess::Bytes) } else { Ok(()) }
    }

    /// For a link's target.
    pub fn add_name(&mut self, name: &[u8]) -> Result<(), Excess> {
        self.name_bytes += name.len() as u64;
        if self.name_bytes > MOST_NAME_BYTES { Err(Excess::Names) } else { Ok(()) }
    }

    fn count(&mut self, path: &TreePath) -> Result<(), Excess> {
        self.entries += 1;
        if self.entries > MOST_ENTRIES {
            Err(Excess::Entries)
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
        let mut tally = Tally { entries: MOST_ENTRIES - 4, ..Tally::default() };
        for (name, is_folder) in [("a", true), ("a/b/one", false), ("a/b/two", false)] {
            assert_eq!(tally.add(&path(name), is_folder), Ok(()));
        }
        assert_eq!(tally.add(&path("a/b/three"), false), Err(Excess::Entries));
    }

    #[test]
    fn each_limit_may_be_reached_and_not_passed() {
        let mut tally = Tally::default();
        assert_eq!(tally.add_bytes(MOST_BYTES), Ok(()));
        assert_eq!(tally.add_bytes(u64::MAX), Err(Excess::Bytes));
        assert_eq!(tally.add(&path(&"a/".repeat(DEEPEST_PATH)), true), Ok(()));
        let deeper = path(&"a/".repeat(DEEPEST_PATH + 1));
        assert_eq!(tally.add(&deeper, true), Err(Excess::Depth(deeper)));
        tally.name_bytes = MOST_NAME_BYTES - 1;
        assert_eq!(tally.add(&path("b"), false), Ok(()));
        assert_eq!(tally.add(&path("c"), false), Err(Excess::Names));
    }
}
