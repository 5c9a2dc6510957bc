//! Keeping stale Python bytecode out of trees.
//!
//! Python trusts a `.pyc` whose header has the size and the mtime of its source. In a tree every
//! file has one mtime, so an edit that keeps the size would go unnoticed. Bytecode that names that
//! mtime is therefore dropped. Hash-based bytecode, which pip and `compileall` write under
//! `SOURCE_DATE_EPOCH`, is kept.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::model::{Entry, FIXED_TIME, PATCHED_TIME, Tree, TreePath};
use crate::store::Store;

/// For a file that a build has written at `place`, and that would become `path` of its output.
pub fn could_go_stale(path: &TreePath, place: &Path) -> bool {
    source_of(path).is_some() && File::open(place).is_ok_and(names_a_fixed_time)
}

/// Removes from `top` the bytecode that it has inherited from `below` for a source that it has
/// replaced. Such bytecode comes from a source, or from a record of an earlier rdrv.
pub fn drop_outdated(store: &Store, below: &Tree, top: &mut Tree) {
    let is_outdated = |(path, entry): &(&TreePath, &Entry)| {
        let (Entry::File(blob), Some(source)) = (entry, source_of(path)) else { return false };
        top.get(path) == Some(entry)
            && below.get(&source).is_some_and(|old| top.get(&source).is_some_and(|new| new != old))
            && store.blobs.open_unchecked(blob).is_ok_and(names_a_fixed_time)
    };
    for path in Vec::from_iter(below.iter().filter(is_outdated).map(|(path, _)| path.clone())) {
        top.remove(&path);
    }
}

/// `a/b.py` for `a/__pycache__/b.cpython-312.pyc`.
fn source_of(path: &TreePath) -> Option<TreePath> {
    let stem = path.name().strip_suffix(b".pyc")?.split(|&byte| byte == b'.').next()?;
    let folder = Some(path.parent()).filter(|it| it.name() == b"__pycache__")?;
    folder.parent().join([stem, b".py"].concat()).ok()
}

/// PEP 552: a magic number, flags that are zero unless it is hash-based, and the source's mtime.
fn names_a_fixed_time(mut file: File) -> bool {
    let mut header = [[0; 4]; 3];
    file.read_exact(header.as_flattened_mut()).is_ok()
        && matches!(header.map(u32::from_le_bytes), [_, 0, FIXED_TIME | PATCHED_TIME])
}
