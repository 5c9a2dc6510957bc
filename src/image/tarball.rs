//! A tree as a tar stream with nothing in it that varies between machines.

use std::collections::HashMap;
use std::io::{self, Write};

use tar::{EntryType, Header};

use crate::model::{
    Attributes, CAPABILITY_XATTR, Entry, FIXED_TIME, FileAttributes, Mode, Task, Tree, TreePath,
};
use crate::store::Store;

pub struct Tarball<W: Write>(tar::Builder<W>);

impl<W: Write> Tarball<W> {
    pub fn new(to: W) -> Self {
        Self(tar::Builder::new(to))
    }

    /// Each file is checked against its hash as it is read.
    pub fn add_tree(
        &mut self,
        store: &Store,
        (tree, attributes): (&Tree, &Attributes),
        task: &dyn Task,
    ) -> io::Result<()> {
        let (mut done, total, plain) = (0, tree.size(), FileAttributes::default());
        let mut first_names = HashMap::new();
        for (path, entry) in tree.iter() {
            task.check_cancelled()?;
            let own = attributes.get(path).unwrap_or(&plain);
            let header = |kind, mode, size| with_attributes(header(kind, mode, size), mode, own);
            match entry {
                Entry::Folder(mode) => {
                    self.add(header(EntryType::Directory, *mode, 0), path, io::empty())?
                }
                Entry::File(blob) => {
                    if !own.capability.is_empty() {
                        let key = format!("SCHILY.xattr.{CAPABILITY_XATTR}");
                        self.0.append_pax_extensions([(&*key, &*own.capability)])?;
                    }
                    let first = own.link.map(|_| *first_names.entry((own, blob)).or_insert(path));
                    match first.filter(|&first| first != path) {
                        Some(first) => self.add_link(
                            header(EntryType::Link, blob.mode, 0),
                            path,
                            first.as_bytes(),
                        )?,
                        None => {
                            let content = store.blobs.open(blob)?;
                            self.add(
                                header(EntryType::Regular, blob.mode, blob.size),
                                path,
                                content,
                            )?
                        }
                    }
                    done += blob.size;
                    task.bytes(done, Some(total));
                }
                Entry::Symlink(target) => {
                    self.add_link(header(EntryType::Symlink, Mode::new(0o777), 0), path, target)?
                }
            }
        }
        Ok(())
    }

    pub fn add_file(&mut self, path: &TreePath, content: &[u8]) -> io::Result<()> {
        self.add(header(EntryType::Regular, Mode::FILE, content.len() as u64), path, content)
    }

    pub fn finish(self) -> io::Result<W> {
        self.0.into_inner()
    }

    fn add(
        &mut self,
        mut header: Header,
        path: &TreePath,
        content: impl io::Read,
    ) -> io::Result<()> {
        self.0.append_data(&mut header, path.as_path(), content)
    }

    /// The crate's own method tidies the target, turning `a/./b` into `a/b`.
    fn add_link(&mut self, mut link: Header, path: &TreePath, target: &[u8]) -> io::Result<()> {
        if link.set_link_name_literal(target).is_err() {
            let mut long = header(EntryType::GNULongLink, Mode::FILE, target.len() as u64 + 1);
            let name = b"././@LongLink";
            long.as_old_mut().name[..name.len()].copy_from_slice(name);
            long.set_cksum();
            self.0.append(&long, io::Read::chain(target, &[0][..]))?;
            let room = link.as_old().linkname.len();
            link.set_link_name_literal(&target[..room.min(target.len())])?;
        }
        self.add(link, path, io::empty())
    }
}

fn with_attributes(mut header: Header, mode: Mode, attributes: &FileAttributes) -> Header {
    header.set_mode(mode.bits() | attributes.set_id);
    header.set_uid(attributes.uid.unwrap_or(0).into());
    header.set_gid(attributes.gid.unwrap_or(0).into());
    header
}

fn header(kind: EntryType, mode: Mode, size: u64) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode.bits());
    header.set_size(size);
    header.set_mtime(FIXED_TIME.into());
    header.set_uid(0);
    header.set_gid(0);
    header
}
