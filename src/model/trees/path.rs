//! Paths inside a tree.

use std::cmp::Ordering;
use std::ffi::OsStr;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// Linux's `NAME_MAX` and `PATH_MAX`: nothing longer could be checked out.
const MAX_NAME_LENGTH: usize = 255;
const MAX_PATH_LENGTH: usize = 4095;

/// A relative path that cannot leave its tree: names joined by `/`, none of them empty, `.` or
/// `..`. The empty path is the root.
///
/// Paths sort name by name, so a folder is directly followed by everything in it.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct TreePath(Box<[u8]>);

#[derive(Debug, thiserror::Error)]
#[error("the path `{path}` {problem}")]
pub struct InvalidPath {
    path: String,
    problem: &'static str,
}

impl TreePath {
    pub fn root() -> Self {
        Self::default()
    }

    /// Reads a path as archives and people write it: `/usr/`, `./usr` and `usr` are the same.
    pub fn parse(text: impl AsRef<[u8]>) -> Result<Self, InvalidPath> {
        let text = text.as_ref();
        let refuse = |problem| {
            let path = String::from_utf8_lossy(text).into_owned();
            Err(InvalidPath { path, problem })
        };
        let mut path = Vec::with_capacity(text.len());
        for name in text.split(|&byte| byte == b'/') {
            match name {
                b"" | b"." => continue,
                b".." => return refuse("holds `..`"),
                _ if name.contains(&0) => return refuse("holds a NUL byte"),
                _ if name.len() > MAX_NAME_LENGTH => {
                    return refuse("holds a name that is too long");
                }
                _ if path.is_empty() => {}
                _ => path.push(b'/'),
            }
            path.extend_from_slice(name);
        }
        if path.len() > MAX_PATH_LENGTH {
            return refuse("is too long");
        }
        Ok(Self(path.into()))
    }

    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn as_path(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.0))
    }

    pub fn names(&self) -> impl DoubleEndedIterator<Item = &[u8]> {
        self.0.split(|&byte| byte == b'/').filter(|name| !name.is_empty())
    }

    /// The last name; empty for the root.
    pub fn name(&self) -> &[u8] {
        self.names().next_back().unwrap_or_default()
    }

    /// The folder that holds this path. The root is its own parent.
    pub fn parent(&self) -> Self {
        let end = self.0.iter().rposition(|&byte| byte == b'/').unwrap_or(0);
        Self(self.0[..end].into())
    }

    /// The folders that hold this path, innermost first, without the root.
    pub fn ancestors(&self) -> impl Iterator<Item = Self> + use<> {
        std::iter::successors(Some(self.parent()), |path| Some(path.parent()))
            .take_while(|path| !path.is_root())
    }

    /// This path, and then its [`ancestors`](Self::ancestors).
    pub fn and_ancestors(&self) -> impl Iterator<Item = Self> + use<> {
        std::iter::once(self.clone()).chain(self.ancestors())
    }

    pub fn join(&self, rest: impl AsRef<[u8]>) -> Result<Self, InvalidPath> {
        Self::parse([&self.0, rest.as_ref()].join(&b'/'))
    }

    /// Whether this is `folder` or lies in it.
    pub fn starts_with(&self, folder: &Self) -> bool {
        self.bytes_below(folder).is_some()
    }

    pub fn strip_prefix(&self, folder: &Self) -> Option<Self> {
        self.bytes_below(folder).map(|rest| Self(rest.into()))
    }

    /// Drops the first `count` names, as `tar --strip-components` and `patch -p` do.
    pub fn skip(&self, count: usize) -> Self {
        Self(self.names().skip(count).collect::<Vec<_>>().join(&b'/').into())
    }

    /// Resolves `path`, which may hold `..`, from the root. `link` gives the target of a path that
    /// is a link. Returns the final path and the links followed; `None` for a loop.
    pub fn follow(
        path: &[u8],
        link: impl Fn(&Self) -> Option<Box<[u8]>>,
    ) -> Option<(Self, Vec<Self>)> {
        const MAX_LINKS: usize = 40;
        let names =
            |path: &[u8]| Vec::from_iter(path.rsplit(|&byte| byte == b'/').map(<[u8]>::to_vec));
        let (mut pending, mut at, mut links) = (names(path), Self::root(), Vec::new());
        while let Some(name) = pending.pop() {
            let next = if name == b".." { at.parent() } else { at.join(name).ok()? };
            match link(&next) {
                Some(_) if links.len() == MAX_LINKS => return None,
                Some(target) => {
                    links.push(next);
                    if target.starts_with(b"/") {
                        at = Self::root();
                    }
                    pending.extend(names(&target));
                }
                None => at = next,
            }
        }
        Some((at, links))
    }

    fn bytes_below(&self, folder: &Self) -> Option<&[u8]> {
        let rest = self.0.strip_prefix(&*folder.0)?;
        if folder.is_root() || rest.is_empty() { Some(rest) } else { rest.strip_prefix(b"/") }
    }
}

impl Ord for TreePath {
    fn cmp(&self, other: &Self) -> Ordering {
        let rank = |byte: u8| if byte == b'/' { 0 } else { byte };
        match self.0.iter().zip(&other.0).find(|(ours, theirs)| ours != theirs) {
            Some((&ours, &theirs)) => rank(ours).cmp(&rank(theirs)),
            None => self.0.len().cmp(&other.0.len()),
        }
    }
}

impl PartialOrd for TreePath {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for TreePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&String::from_utf8_lossy(&self.0))
    }
}

impl fmt::Debug for TreePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_path().fmt(f)
    }
}

/// Only paths from recipes are serialised, and those are text.
impl serde::Serialize for TreePath {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("/{self}"))
    }
}

impl<'de> serde::Deserialize<'de> for TreePath {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn path(text: &str) -> TreePath {
        TreePath::parse(text).unwrap()
    }

    #[test]
    fn spellings_of_one_path_are_equal() {
        for text in ["/usr/lib/", "./usr//lib", "usr/./lib"] {
            assert_eq!(path(text).as_bytes(), b"usr/lib");
        }
    }

    #[test]
    fn a_path_cannot_leave_its_tree() {
        for text in ["..", "a/../../b", "a\0b", &"x".repeat(256), &"x/".repeat(2049)] {
            assert!(TreePath::parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_folder_is_followed_by_its_content() {
        let mut paths = ["a.b", "a/b", "a-b", "a"].map(path);
        paths.sort();
        assert_eq!(paths, ["a", "a/b", "a-b", "a.b"].map(path));
    }

    #[test]
    fn a_prefix_is_made_of_whole_names() {
        assert!(!path("lib64/x").starts_with(&path("lib")));
        assert_eq!(path("lib/x").strip_prefix(&path("lib")), Some(path("x")));
        assert_eq!(path("lib").strip_prefix(&TreePath::root()), Some(path("lib")));
    }
}
