//! Turning trees of the store into git's objects and files. No `.gitignore`, filter or setting for
//! line ends takes part, so every byte stays as it is.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::fs::Metadata;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use git2::{FileMode, Index, IndexEntry, IndexTime, ObjectType, Oid, Repository};
use rayon::prelude::*;

use super::error::CheckoutError;
use super::mail::Mail;
use super::repository::BRANCH;
use crate::model::{Blob, Entry, FIXED_TIME, Mode, Task, Tree, TreePath};
use crate::store::Store;
use crate::store::fs::{self, At};

const OWN_IDENTITY: &str = "rdrv <>";

/// Writes a line of commits, and at last the files of the newest.
pub struct HistoryWriter<'a> {
    repository: &'a Repository,
    store: &'a Store,
    task: &'a dyn Task,
    /// The newest commit, its tree, and that tree as git's index.
    head: Option<Oid>,
    tree: Tree,
    index: Index,
}

impl<'a> HistoryWriter<'a> {
    pub fn new(
        repository: &'a Repository,
        store: &'a Store,
        task: &'a dyn Task,
    ) -> Result<Self, CheckoutError> {
        Ok(Self {
            repository,
            store,
            task,
            head: None,
            tree: Tree::default(),
            index: Index::new()?,
        })
    }

    /// `mail` gives the author, the date and the message. What it lacks is rdrv's own.
    pub fn commit(&mut self, tree: Tree, mail: &Mail) -> Result<Oid, CheckoutError> {
        self.stage(tree)?;
        let tree = self.index.write_tree_to(self.repository)?;
        // Written as text, since libgit2 refuses a signature that has no e-mail address.
        let text = commit_text(tree, self.head, mail);
        Ok(*self.head.insert(self.repository.odb()?.write(ObjectType::Commit, text.as_bytes())?))
    }

    /// Points the branch at the newest commit, and writes its files and index into `folder`.
    pub fn check_out(self, folder: &Path) -> Result<(), CheckoutError> {
        let Self { repository, store, task, head, tree, index: staged } = self;
        if let Some(head) = head {
            repository.reference(BRANCH, head, true, "rdrv checkout")?;
        }
        // Empty folders too: git does not keep them, but a build may expect them.
        for (path, entry) in tree.iter().filter(|(path, _)| !is_in_dot_git(path)) {
            task.check_cancelled()?;
            let place = folder.join(path.as_path());
            store.blobs.copy_entry(entry, &place)?;
            if let Entry::File(blob) = entry {
                fs::set_mode(&place, Mode::portable(blob.mode.bits()).bits())?;
            }
        }
        let mut index = repository.index()?;
        for entry in staged.iter() {
            let path = folder.join(OsStr::from_bytes(&entry.path));
            index.add(&with_metadata(entry, &path.symlink_metadata().at("read", &path)?))?;
        }
        Ok(index.write()?)
    }

    /// Brings the index from the previous tree to `new`.
    fn stage(&mut self, new: Tree) -> Result<(), CheckoutError> {
        for (path, _) in leaves_not_in(&self.tree, &new) {
            self.index.remove(path.as_path(), 0)?;
        }
        let added = Vec::from_iter(leaves_not_in(&new, &self.tree));
        let blobs = self.write_blobs(&added)?;
        for (path, entry) in added {
            let (id, mode) = match entry {
                Entry::File(blob) if Mode::portable(blob.mode.bits()) == Mode::FILE => {
                    (blobs[blob], FileMode::Blob)
                }
                Entry::File(blob) => (blobs[blob], FileMode::BlobExecutable),
                Entry::Symlink(target) => (self.repository.blob(target)?, FileMode::Link),
                Entry::Folder(_) => continue,
            };
            self.index.add(&index_entry(path, id, mode))?;
        }
        self.tree = new;
        Ok(())
    }

    fn write_blobs(
        &self,
        entries: &[(&TreePath, &Entry)],
    ) -> Result<HashMap<Blob, Oid>, CheckoutError> {
        let (store, task, objects) = (self.store, self.task, self.repository.odb()?);
        let folder = self.repository.path();
        let write = |blob: Blob| {
            task.check_cancelled()?;
            let size = usize::try_from(blob.size).unwrap_or(usize::MAX);
            let mut writer = objects.writer(size, ObjectType::Blob)?;
            store.blobs.copy_to(&blob, &mut writer).at("write in", folder)?;
            Ok((blob, writer.finalize()?))
        };
        let blobs = entries.iter().filter_map(|(_, entry)| match entry {
            Entry::File(blob) => Some(*blob),
            _ => None,
        });
        HashSet::<Blob>::from_iter(blobs).into_par_iter().map(write).collect()
    }
}

/// The files and links of `tree` that `other` lacks, or has with another content or mode.
fn leaves_not_in<'t>(
    tree: &'t Tree,
    other: &Tree,
) -> impl Iterator<Item = (&'t TreePath, &'t Entry)> {
    tree.iter().filter(|(path, entry)| {
        !entry.is_folder() && !is_in_dot_git(path) && other.get(path) != Some(entry)
    })
}

/// A source's own `.git` must not become the checkout's hooks and configuration.
fn is_in_dot_git(path: &TreePath) -> bool {
    path.names().any(|name| name.eq_ignore_ascii_case(b".git"))
}

fn commit_text(tree: Oid, parent: Option<Oid>, mail: &Mail) -> String {
    let plain = |text: &str| text.replace(['<', '>', '\n', '\0'], "");
    let author = mail.author.as_ref().map_or(OWN_IDENTITY.to_owned(), |(name, email)| {
        format!("{} <{}>", plain(name), plain(email))
    });
    let (seconds, offset) = mail.date.unwrap_or((FIXED_TIME.into(), 0));
    let zone = format!("{:+05}", offset / 60 * 100 + offset % 60);
    let parent = parent.map(|id| format!("parent {id}\n")).unwrap_or_default();
    let message = format!("{}\n\n{}", mail.subject.as_deref().unwrap_or_default(), mail.body);
    format!(
        "tree {tree}\n{parent}author {author} {seconds} {zone}\n\
         committer {OWN_IDENTITY} {FIXED_TIME} +0000\n\n{}\n",
        message.replace('\0', "").trim_end()
    )
}

fn index_entry(path: &TreePath, id: Oid, mode: FileMode) -> IndexEntry {
    let never = IndexTime::new(0, 0);
    IndexEntry {
        ctime: never,
        mtime: never,
        dev: 0,
        ino: 0,
        mode: mode.into(),
        uid: 0,
        gid: 0,
        file_size: 0,
        id,
        flags: 0,
        flags_extended: 0,
        path: path.as_bytes().to_vec(),
    }
}

/// Lets git see that the file is unchanged without reading it. git keeps the low 32 bits of each.
fn with_metadata(entry: IndexEntry, file: &Metadata) -> IndexEntry {
    IndexEntry {
        ctime: IndexTime::new(file.ctime() as i32, file.ctime_nsec() as u32),
        mtime: IndexTime::new(file.mtime() as i32, file.mtime_nsec() as u32),
        dev: file.dev() as u32,
        ino: file.ino() as u32,
        uid: file.uid(),
        gid: file.gid(),
        file_size: file.len() as u32,
        ..entry
    }
}
