//! Turning the members of any archive format into a tree: names, limits and staging.

use std::collections::{HashMap, HashSet};
use std::io::{self, Read};

use super::ArchiveError;
use crate::model::limits::LimitCounter;
use crate::model::{Attributes, Entry, FileAttributes, Mode, Task, Tree, TreeError, TreePath};
use crate::store::Staging;

/// Files up to this size are hashed before they are written, so that repeats cost no disk.
const SMALL: u64 = 64 << 10;
/// The bytes written between two checks for cancellation.
const CHUNK: u64 = 16 << 20;
/// Linux cannot make a link with a longer target.
pub const MAX_LINK_TARGET: u64 = 4095;

/// A member as its format describes it.
pub enum Item<'a> {
    Folder(Mode),
    File {
        mode: Mode,
        size: u64,
        content: &'a mut dyn Read,
    },
    Symlink(Vec<u8>),
    /// A hard link to the member with this name.
    HardLink(Vec<u8>),
    /// A device, a pipe or a socket.
    Special,
}

pub enum Member {
    Entry(Entry),
    /// A hard link to the entry at this path.
    HardLink(TreePath),
    /// A device, pipe or socket. A tree cannot hold it, but it still replaces an earlier member.
    Special,
}

pub struct NamedMember {
    pub path: TreePath,
    pub member: Member,
    pub stated: FileAttributes,
}

impl Member {
    pub fn put(self, path: TreePath, tree: &mut Tree) -> io::Result<()> {
        match self.entry(&path, tree)? {
            Some(entry) => tree.insert(path, entry),
            None => {
                // Create the parent folders only.
                tree.insert(path.clone(), Entry::Folder(Mode::FOLDER)).map(|()| tree.remove(&path))
            }
        }
        .map_err(io::Error::other)
    }

    fn entry(&self, path: &TreePath, tree: &Tree) -> Result<Option<Entry>, ArchiveError> {
        match self {
            Self::Entry(entry) => Ok(Some(entry.clone())),
            Self::Special => Ok(None),
            Self::HardLink(target) => match tree.get(target).filter(|it| !it.is_folder()) {
                None => Err(ArchiveError::DanglingHardLink(path.clone())),
                entry => Ok(entry.cloned()),
            },
        }
    }
}

/// The attributes of the members that have been unpacked so far.
#[derive(Default)]
pub struct StatedAttributes {
    pub table: Attributes,
    links: u32,
}

impl StatedAttributes {
    pub fn put(&mut self, path: &TreePath, member: &Member, stated: FileAttributes) {
        let attributes = match member {
            Member::HardLink(target) => {
                let file = self.table.entry(target.clone());
                file.link.get_or_insert(self.links);
                self.links += 1;
                file.clone()
            }
            _ => stated,
        };
        self.table.set(path.clone(), attributes);
    }
}

pub struct Members<'a> {
    staging: &'a Staging<'a>,
    strip: usize,
    task: &'a dyn Task,
    tally: LimitCounter,
    /// Each member, and the prefix that `strip` removed.
    list: Vec<(NamedMember, TreePath)>,
    /// What the archive states of the member that is added next.
    pub stated: FileAttributes,
    special: HashSet<TreePath>,
    /// The first file whose whole name `strip` removed.
    dropped: Option<String>,
}

impl<'a> Members<'a> {
    pub fn new(staging: &'a Staging<'a>, strip: usize, task: &'a dyn Task) -> Self {
        let (tally, list, stated, special, dropped) = Default::default();
        Self { staging, strip, task, tally, list, stated, special, dropped }
    }

    /// Counts data that is read and not kept.
    pub fn count_bytes(&mut self, size: u64) -> io::Result<()> {
        self.task.check_cancelled()?;
        Ok(self.tally.add_bytes(size)?)
    }

    /// A file's content may be left unread.
    pub fn add(&mut self, name: &[u8], item: Item<'_>) -> io::Result<()> {
        self.count_bytes(if let Item::File { size, .. } = item { size } else { 0 })?;
        let (stripped, path) = self.split(name)?;
        if path.is_root() {
            // macOS packs a folder's attributes as `._FOLDER` beside the folder, so stripping may
            // drop those.
            let is_lost = !matches!(item, Item::Folder(_) | Item::Special)
                && !stripped.name().starts_with(b"._");
            if is_lost && stripped.is_root() {
                return Err(io::Error::other(TreeError::RootNotFolder));
            }
            if is_lost {
                self.dropped.get_or_insert_with(|| stripped.to_string());
            }
            return Ok(());
        }
        self.tally.add(&path, matches!(item, Item::Folder(_)))?;
        self.tally.add_name(stripped.as_bytes())?;
        let member = match item {
            Item::Folder(mode) => Member::Entry(Entry::Folder(mode)),
            Item::File { mode, size, content } => {
                Member::Entry(self.stage(&path, content, size, mode)?)
            }
            Item::Symlink(target) if target.len() as u64 > MAX_LINK_TARGET => {
                return Err(io::Error::other(TreeError::BadLink(path)));
            }
            Item::Symlink(target) => {
                self.tally.add_name(&target)?;
                Member::Entry(Entry::Symlink(target.into()))
            }
            Item::HardLink(target) => {
                self.tally.add_name(&target)?;
                let (_, target) = self.split(&target)?;
                match self.special.contains(&target) {
                    true => Member::Special,
                    false => Member::HardLink(target),
                }
            }
            Item::Special => Member::Special,
        };
        match member {
            Member::Special => self.special.insert(path.clone()),
            _ => self.special.remove(&path),
        };
        let stated = std::mem::take(&mut self.stated);
        self.tally.add_name(&stated.capability)?;
        self.list.push((NamedMember { path, member, stated }, stripped));
        Ok(())
    }

    pub fn into_list(self) -> Vec<NamedMember> {
        self.list.into_iter().map(|(member, _)| member).collect()
    }

    /// A later member replaces an earlier one of the same name, as when files are appended to a
    /// tar file. Any other loss of a file is an error.
    pub fn add_to(self, tree: &mut Tree) -> io::Result<Attributes> {
        let (strip, mut attributes) = (self.strip, StatedAttributes::default());
        if strip > 0 && self.list.is_empty() {
            return Err(ArchiveError::StripLeavesNothing(strip).into());
        }
        if let Some(name) = self.dropped {
            return Err(ArchiveError::StripDropsFile { strip, name }.into());
        }
        let mut origins: HashMap<TreePath, TreePath> = HashMap::new();
        for (NamedMember { path, member, stated }, stripped) in self.list {
            let (old, new) = (tree.get(&path), member.entry(&path, tree)?);
            let is_folder = new.as_ref().is_some_and(Entry::is_folder);
            if !is_folder && tree.below(&path).next().is_some() {
                return Err(ArchiveError::ReplacesFolder(path).into());
            }
            if strip > 0
                && let Some(earlier) = origins.insert(path.clone(), stripped.clone())
                && earlier != stripped
                && old.is_some_and(|old| !old.is_folder() && Some(old) != new.as_ref())
            {
                let [first, second] = [earlier, stripped].map(|top| format!("{top}/{path}"));
                return Err(ArchiveError::StripCollision { strip, first, second, path }.into());
            }
            attributes.put(&path, &member, stated);
            member.put(path, tree)?;
        }
        Ok(attributes.table)
    }

    /// Splits a name into the prefix that `strip` removes, and the rest. As in tar, `.` counts as a
    /// folder.
    fn split(&self, name: &[u8]) -> io::Result<(TreePath, TreePath)> {
        let whole = TreePath::parse(name).map_err(io::Error::other)?;
        let names = name.split(|&byte| byte == b'/').filter(|name| !name.is_empty());
        let stripped: Vec<_> = names.take(self.strip).filter(|it| *it != b".").collect();
        let top = TreePath::parse(stripped.join(&b'/')).map_err(io::Error::other)?;
        Ok((top, whole.skip(stripped.len())))
    }

    fn stage(
        &self,
        path: &TreePath,
        content: &mut dyn Read,
        size: u64,
        mode: Mode,
    ) -> io::Result<Entry> {
        let Self { staging, task, .. } = self;
        // Reading one extra byte detects overlong content, and makes zip check its CRC.
        let mut content = content.take(size.saturating_add(1));
        let blob = if size <= SMALL {
            let mut bytes = Vec::with_capacity(size as usize + 1);
            content.read_to_end(&mut bytes)?;
            staging.add_bytes(&bytes, mode)?
        } else {
            let mut writer = staging.writer(mode)?;
            while io::copy(&mut content.by_ref().take(CHUNK), &mut writer)? > 0 {
                task.check_cancelled()?;
            }
            writer.finish()?
        };
        match blob.size == size {
            true => Ok(Entry::File(blob)),
            false => Err(ArchiveError::WrongSize(path.clone()).into()),
        }
    }
}
