//! A tree's canonical bytes, whose BLAKE3 is its hash. `docs/formats.md` gives the format.

use super::tree::Entries;
use super::{Blob, Entry, Mode, Tree, TreeHash, TreePath};

const HEADER: &[u8] = b"rdrv tree 1\0";
/// Stands where a path would, and no path starts with a slash.
const REPLACED: &[u8] = b"/replaced";

#[derive(Debug, thiserror::Error)]
#[error("the manifest is damaged")]
pub struct DamagedManifest;

impl Tree {
    pub fn hash(&self) -> TreeHash {
        TreeHash::of(&self.encode())
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = HEADER.to_vec();
        encode_entries(&self.entries, &mut bytes);
        if let Some(replaced) = &self.replaced {
            bytes.extend_from_slice(REPLACED);
            bytes.push(0);
            encode_entries(replaced, &mut bytes);
        }
        bytes
    }

    /// Accepts only a tree that is safe to check out: sorted, and with a folder above each entry.
    pub fn decode(bytes: &[u8]) -> Result<Self, DamagedManifest> {
        decode_tree(bytes).ok_or(DamagedManifest)
    }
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

fn decode_tree(bytes: &[u8]) -> Option<Tree> {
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
    has_every_parent(&entries).then(|| Tree {
        entries: entries.into_iter().collect(),
        replaced: replaced.map(Entries::from_iter),
    })
}

fn has_every_parent(sorted: &[(TreePath, Entry)]) -> bool {
    let mut open_folders: Vec<&TreePath> = Vec::new();
    sorted.iter().all(|(path, entry)| {
        while open_folders.pop_if(|folder| !path.starts_with(folder)).is_some() {}
        let is_held = open_folders.len() + 1 == path.names().count();
        if entry.is_folder() {
            open_folders.push(path);
        }
        is_held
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_format_is_as_documented() {
        let before = Tree::sketch(&["gone -> x"]);
        let tree = Tree::sketch(&["bin/a="]).changes_since(&before, |_| true);
        // The hash is BLAKE3's published vector for empty input.
        let expected = "rdrv tree 1\0bin\0d 755\0bin/a\0\
            f 644 0 af1349b9f5f9a1a6a0404dea36dcc9499bcb25c9adc112b7cc9a93cae41f3262\0\
            /replaced\0gone\0l x\0";
        assert_eq!(String::from_utf8(tree.encode()).unwrap(), expected);
        assert_eq!(Tree::decode(expected.as_bytes()).unwrap(), tree);
    }

    #[test]
    fn manifests_that_could_write_outside_their_tree_are_refused() {
        for body in [
            "../x\0d 755\0",
            "/etc\0d 755\0",
            "a\0l /etc\0a/b\0d 755\0",
            "a\0l /etc\0a\0d 755\0",
            "a/b\0d 755\0",
            "\0l /etc\0",
        ] {
            assert!(Tree::decode(&[HEADER, body.as_bytes()].concat()).is_err(), "{body:?}");
        }
    }

    proptest! {
        #![proptest_config(crate::model::seeded())]

        #[test]
        fn what_decodes_survives_a_round_trip(body in "([ab/.]{0,3}\0(d 755|l a|f 644 1|)\0){0,4}") {
            if let Ok(tree) = Tree::decode(&[HEADER, body.as_bytes()].concat()) {
                prop_assert_eq!(tree.encode(), [HEADER, body.as_bytes()].concat());
            }
        }
    }
}
