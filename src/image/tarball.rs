//! A tree as a tar stream with nothing in it that varies between machines.

use std::io::{self, Write};

use tar::{EntryType, Header};

use crate::model::{Entry, FIXED_TIME, Mode, Task, Tree, TreePath};
use crate::store::Store;

pub struct Tarball<W: Write>(tar::Builder<W>);

impl<W: Write> Tarball<W> {
    pub fn new(to: W) -> Self {
        Self(tar::Builder::new(to))
    }

    /// Each file is checked against its hash as it is read.
    pub fn add_tree(&mut self, store: &Store, tree: &Tree, task: &dyn Task) -> io::Result<()> {
        let (mut done, total) = (0, tree.size());
        for (path, entry) in tree.iter() {
            task.check_cancelled()?;
            match entry {
                Entry::Folder(mode) => {
                    self.add(header(EntryType::Directory, *mode, 0), path, io::empty())?
                }
                Entry::File(blob) => {
                    self.add(
                        header(EntryType::Regular, blob.mode, blob.size),
                        path,
                        store.blobs.open(blob)?,
                    )?;
                    done += blob.size;
                    task.bytes(done, Some(total));
                }
                Entry::Symlink(target) => self.add_symlink(path, target)?,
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
    fn add_symlink(&mut self, path: &TreePath, target: &[u8]) -> io::Result<()> {
        let mut link = header(EntryType::Symlink, Mode::new(0o777), 0);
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
