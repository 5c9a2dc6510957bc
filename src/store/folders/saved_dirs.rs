//! Saving a build's writable folders as a tree, and restoring them so that Make sees no change.
//!
//! Times, hard links and special files do not fit into a tree, so they go into a table with a row
//! for each entry, in the tree's order.

use std::collections::{BTreeMap, HashMap};
use std::fs::Metadata;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use nix::sys::stat::{self, SFlag, mknod};
use nix::sys::time::TimeSpec;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::model::{Blob, Entry, Mode, SET_ID_BITS, Task, Tree, TreeError, TreePath};
use crate::store::error::StoreError;
use crate::store::fs::{self, At, xattr};
use crate::store::objects::blobs::Blobs;
use crate::store::objects::staging::Staging;

const FOLDERS: &str = "folders";
const TABLE: &str = "times.json";

/// Seconds and nanoseconds of the modification time, the kind, and the setuid and setgid bits.
#[derive(Serialize, Deserialize)]
struct Row(
    i64,
    i64,
    Option<Special>,
    #[serde(default, skip_serializing_if = "Option::is_none")] Option<u32>,
);

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Special {
    /// An overlay's mark for a deleted file. In the tree it is an empty file, as is a pipe.
    Whiteout,
    Pipe,
    /// An overlay's folder that hides the lower folder.
    Opaque,
    /// Another name of the file in this earlier row.
    LinkTo(usize),
}

/// Moves the files out of `folders`, each of which is a name and a path.
pub fn save(staging: &Staging<'_>, folders: &[(&str, PathBuf)]) -> Result<Tree, StoreError> {
    let found = list_all(folders)?;
    let (mut rows, mut first_names) = (Vec::new(), HashMap::new());
    for (index, (place, metadata)) in found.values().enumerate() {
        let special = match metadata.file_type() {
            kind if kind.is_dir() => xattr::is_opaque(place)?.then_some(Special::Opaque),
            kind if kind.is_fifo() => Some(Special::Pipe),
            _ if xattr::is_whiteout(metadata) => Some(Special::Whiteout),
            kind if kind.is_file() => {
                xattr::strip(place)?;
                let first = *first_names.entry(metadata.ino()).or_insert(index);
                (first != index).then_some(Special::LinkTo(first))
            }
            _ => None,
        };
        let set_id = Some(metadata.mode() & SET_ID_BITS).filter(|&it| it != 0);
        rows.push(Row(metadata.mtime(), metadata.mtime_nsec(), special, set_id));
    }
    let entry = |(place, metadata): &(PathBuf, Metadata)| {
        let mode = Mode::new(metadata.mode());
        Ok::<_, StoreError>(match metadata.file_type() {
            kind if kind.is_dir() => Entry::Folder(mode),
            kind if kind.is_symlink() => Entry::Symlink(fs::read_link(place)?),
            kind if kind.is_file() => Entry::File(staging.adopt(place.clone(), mode)?),
            _ => Entry::File(staging.add_bytes(&[], mode)?),
        })
    };
    let entries = found.into_par_iter().map(|(path, found)| Ok((path, entry(&found)?)));
    let mut tree = Tree::default();
    for (path, entry) in entries.collect::<Result<Vec<_>, StoreError>>()? {
        tree.insert(path, entry)?;
    }
    let table = serde_json::to_vec(&rows).at("write", Path::new(TABLE))?;
    tree.add_file(TABLE, staging.add_bytes(&table, Mode::FILE)?)?;
    Ok(tree)
}

/// Everything in the folders except sockets, on which no process listens any more.
fn list_all(
    folders: &[(&str, PathBuf)],
) -> Result<BTreeMap<TreePath, (PathBuf, Metadata)>, StoreError> {
    let mut found = BTreeMap::new();
    for (name, folder) in folders {
        let top = path_in_tree(name)?;
        let mut visit = |path: &TreePath, place: &Path, metadata: &Metadata| {
            fs::make_accessible(place, metadata)?;
            if !metadata.file_type().is_socket() {
                let path = top.join(path.as_bytes()).map_err(TreeError::from)?;
                found.insert(path, (place.to_owned(), metadata.clone()));
            }
            Ok(true)
        };
        visit(&TreePath::root(), folder, &folder.metadata().at("read", folder)?)?;
        fs::walk(folder, visit)?;
    }
    Ok(found)
}

/// Fills the empty `folders` again. Every file is checked against its hash.
pub fn restore(
    blobs: &Blobs,
    tree: &Tree,
    folders: &[(&str, PathBuf)],
    task: &dyn Task,
) -> Result<(), StoreError> {
    let items = items_of(blobs, tree, folders)?.ok_or(StoreError::MalformedWork)?;
    for (place, entry, Row(_, _, special, _)) in &items {
        if entry.is_folder() {
            std::fs::create_dir_all(place).at("create", place)?;
        }
        if let Some(Special::Opaque) = special {
            xattr::set_opaque(place)?;
        }
    }
    items.par_iter().try_for_each(|(place, entry, Row(_, _, special, _))| {
        task.check_cancelled()?;
        let node = |kind| mknod(place, kind, stat::Mode::empty(), 0).at("create", place);
        match (entry, special) {
            (Entry::File(blob), None) => blobs.copy_out(blob, place),
            (Entry::File(_), Some(Special::Whiteout)) => node(SFlag::S_IFCHR),
            (Entry::File(_), Some(Special::Pipe)) => node(SFlag::S_IFIFO),
            (Entry::Symlink(target), _) => fs::create_link(target, place),
            _ => Ok(()),
        }
    })?;
    for (place, entry, Row(_, _, special, _)) in &items {
        if let Some(Special::LinkTo(first)) = special {
            let Some((first, Entry::File(_), _)) = items.get(*first).filter(|it| it.1 == *entry)
            else {
                return Err(StoreError::MalformedWork);
            };
            std::fs::hard_link(first, place).at("create", place)?;
        }
    }
    // Innermost first, since a folder's mode may shut us out of it.
    for (place, entry, Row(seconds, nanoseconds, _, set_id)) in items.iter().rev() {
        fs::set_time(place, TimeSpec::new(*seconds, *nanoseconds))?;
        if let Entry::Folder(mode) | Entry::File(Blob { mode, .. }) = entry {
            fs::set_mode(place, mode.bits() | set_id.unwrap_or(0) & SET_ID_BITS)?;
        }
    }
    Ok(())
}

/// Each entry with its place and its row. `None` if tree, table and folders do not match.
fn items_of<'t>(
    blobs: &Blobs,
    tree: &'t Tree,
    folders: &[(&str, PathBuf)],
) -> Result<Option<Vec<Item<'t>>>, StoreError> {
    let table = tree.file(TABLE).map(|blob| blobs.read(&blob)).transpose()?;
    let rows = table.and_then(|table| serde_json::from_slice::<Vec<Row>>(&table).ok());
    let mut places = BTreeMap::new();
    for (name, folder) in folders {
        let top = path_in_tree(name)?;
        let Some(own @ Entry::Folder(_)) = tree.get(&top) else { return Ok(None) };
        let inside = |path: &TreePath| folder.join(path.skip(2).as_path());
        places.extend(tree.below(&top).map(|(path, entry)| (path.clone(), (inside(path), entry))));
        places.insert(top, (folder.clone(), own));
    }
    Ok(rows.filter(|rows| rows.len() == places.len()).map(|rows| {
        places.into_values().zip(rows).map(|((place, entry), row)| (place, entry, row)).collect()
    }))
}

type Item<'t> = (PathBuf, &'t Entry, Row);

fn path_in_tree(name: &str) -> Result<TreePath, TreeError> {
    Ok(TreePath::parse(format!("{FOLDERS}/{name}"))?)
}
