//! A tree's canonical bytes, whose BLAKE3 is its hash. `docs/formats.md` gives the format.

use super::entry::Entries;
use crate::model::{Blob, Entry, Mode, TreePath};

pub const HEADER: &[u8] = b"rdrv tree 1\0";
/// Written in place of a path. No real path starts with a slash.
const REPLACED: &[u8] = b"/replaced";

#[derive(Debug, thiserror::Error)]
#[error("the manifest is damaged")]
pub struct DamagedManifest;

pub fn encode(entries: &Entries, replaced: Option<&Entries>) -> Vec<u8> {
    let mut bytes = HEADER.to_vec();
    encode_entries(entries, &mut bytes);
    if let Some(replaced) = replaced {
        bytes.extend_from_slice(REPLACED);
        bytes.push(0);
        encode_entries(replaced, &mut bytes);
    }
    bytes
}

fn encode_entries(entries: &Entries, bytes: &mut Vec<u8>) {
    for (path, entry) in entries {
        bytes.extend_from_slice(path.as_bytes());
        bytes.push(0);
        match entry {
            Entry::Folder(mode) => bytes.extend(format!("d {mode}").bytes()),
            Entry::File(Blob { hash, size, mode }) => {
                bytes.extend(format!("f {mode} {size} {hash}").bytes());
            }
            Entry::Symlink(target) => bytes.extend(b"l ".iter().chain(target)),
        }
        bytes.push(0);
    }
}

/// The entries, and for a capture the entries that it replaced.
pub fn decode(bytes: &[u8]) -> Option<(Entries, Option<Entries>)> {
    let mut fields = bytes.strip_prefix(HEADER)?.split_inclusive(|&byte| byte == 0);
    let mut entries = Vec::new();
    let mut replaced = None;
    while let Some(field) = fields.next() {
        let field = field.strip_suffix(b"\0")?;
        if field == REPLACED && replaced.is_none() {
            replaced = Some(Vec::new());
            continue;
        }
        let path = TreePath::parse(field).ok().filter(|path| path.as_bytes() == field)?;
        let entry = decode_entry(fields.next()?.strip_suffix(b"\0")?)?;
        let list: &mut Vec<(TreePath, Entry)> = replaced.as_mut().unwrap_or(&mut entries);
        if path.is_root() || list.last().is_some_and(|(previous, _)| *previous >= path) {
            return None;
        }
        list.push((path, entry));
    }
    has_every_parent(&entries)
        .then(|| (entries.into_iter().collect(), replaced.map(Entries::from_iter)))
}

fn has_every_parent(sorted: &[(TreePath, Entry)]) -> bool {
    let mut open_folders: Vec<&TreePath> = Vec::new();
    sorted.iter().all(|(path, entry)| {
        while open_folders.pop_if(|folder| !path.starts_with(folder)).is_some() {}
        let has_parent = open_folders.len() + 1 == path.names().count();
        if entry.is_folder() {
            open_folders.push(path);
        }
        has_parent
    })
}

fn decode_entry(field: &[u8]) -> Option<Entry> {
    if let Some(target) = field.strip_prefix(b"l ") {
        return (!target.is_empty()).then(|| Entry::Symlink(target.into()));
    }
    let mut words = std::str::from_utf8(field).ok()?.split(' ');
    let kind = words.next()?;
    let mode = Mode::new(u32::from_str_radix(words.next()?, 8).ok()?);
    match (kind, words.next(), words.next(), words.next()) {
        ("d", None, ..) => Some(Entry::Folder(mode)),
        ("f", Some(size), Some(hash), None) => {
            Some(Entry::File(Blob { hash: hash.parse().ok()?, size: size.parse().ok()?, mode }))
        }
        _ => None,
    }
}
