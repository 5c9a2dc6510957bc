//! The files to inspect, wherever they are.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use crate::model::{Entry, Tree, TreePath};
use crate::store::{Store, fs};

/// The folder in which [`Mounted`] shows the inspected files.
pub const MOUNT: &str = ".inspected";
/// The folder below `MOUNT` that holds a wheel's files.
pub const PACKAGES: &str = "site-packages";

pub enum Node {
    Folder,
    File { size: u64 },
    Link(Box<[u8]>),
}

/// A read-only file tree. Except for `find`, methods take paths that hold no symlink.
pub trait Files: Sync {
    fn node(&self, path: &TreePath) -> Option<Node>;

    fn list(&self, folder: &TreePath) -> io::Result<Vec<TreePath>>;

    fn open(&self, path: &TreePath) -> io::Result<File>;

    /// A file's device and inode, if this file tree has hard links.
    fn inode(&self, _path: &TreePath) -> Option<(u64, u64)> {
        None
    }

    /// Follows links as a process with these files as its root would. `None` if nothing is there.
    fn find(&self, path: &[u8]) -> Option<(TreePath, Node)> {
        let link = |path: &TreePath| match self.node(path)? {
            Node::Link(target) => Some(target),
            _ => None,
        };
        let (path, _) = TreePath::follow(path, link)?;
        let node = if path.is_root() { Node::Folder } else { self.node(&path)? };
        Some((path, node))
    }

    /// Finds `rest`, which may hold `..`, from `folder`.
    fn find_in(&self, folder: &TreePath, rest: &str) -> Option<(TreePath, Node)> {
        self.find(&[folder.as_bytes(), rest.as_bytes()].join(&b'/'))
    }

    fn has(&self, path: &str) -> bool {
        self.find(path.as_bytes()).is_some()
    }
}

/// A folder of this machine.
pub struct Folder(pub PathBuf);

impl Files for Folder {
    fn node(&self, path: &TreePath) -> Option<Node> {
        let place = self.0.join(path.as_path());
        match place.symlink_metadata().ok()? {
            it if it.is_dir() => Some(Node::Folder),
            it if it.is_symlink() => fs::read_link(&place).ok().map(Node::Link),
            it => it.is_file().then_some(Node::File { size: it.len() }),
        }
    }

    fn list(&self, folder: &TreePath) -> io::Result<Vec<TreePath>> {
        let entries = std::fs::read_dir(self.0.join(folder.as_path()))?;
        let paths = entries
            .map(|entry| folder.join(entry?.file_name().as_bytes()).map_err(io::Error::other));
        paths.collect::<io::Result<Vec<_>>>().map(|mut paths| {
            paths.sort();
            paths
        })
    }

    fn open(&self, path: &TreePath) -> io::Result<File> {
        File::open(self.0.join(path.as_path()))
    }

    fn inode(&self, path: &TreePath) -> Option<(u64, u64)> {
        self.0.join(path.as_path()).symlink_metadata().ok().map(|it| (it.dev(), it.ino()))
    }
}

pub struct Stored<'a>(pub &'a Store, pub Tree);

impl Files for Stored<'_> {
    fn node(&self, path: &TreePath) -> Option<Node> {
        Some(match self.1.get(path)? {
            Entry::Folder(_) => Node::Folder,
            Entry::File(blob) => Node::File { size: blob.size },
            Entry::Symlink(target) => Node::Link(target.clone()),
        })
    }

    fn list(&self, folder: &TreePath) -> io::Result<Vec<TreePath>> {
        let depth = folder.names().count() + 1;
        Ok(self
            .1
            .below(folder)
            .map(|(path, _)| path)
            .filter(|it| it.names().count() == depth)
            .cloned()
            .collect())
    }

    fn open(&self, path: &TreePath) -> io::Result<File> {
        match self.1.get(path) {
            Some(Entry::File(blob)) => Ok(self.0.blobs.open_unchecked(blob)?),
            _ => Err(io::ErrorKind::NotFound.into()),
        }
    }
}

/// Files in which each wheel appears as a folder, with its content in `PACKAGES`.
pub struct WithWheels<'a> {
    pub files: Box<dyn Files + 'a>,
    pub wheels: BTreeSet<TreePath>,
    /// Has all that is in those folders.
    pub unpacked: Stored<'a>,
}

impl WithWheels<'_> {
    fn side(&self, path: &TreePath) -> &dyn Files {
        let is_in_wheel = path.and_ancestors().any(|it| self.wheels.contains(&it));
        if is_in_wheel { &self.unpacked } else { &*self.files }
    }
}

impl Files for WithWheels<'_> {
    fn node(&self, path: &TreePath) -> Option<Node> {
        self.side(path).node(path)
    }

    fn list(&self, folder: &TreePath) -> io::Result<Vec<TreePath>> {
        self.side(folder).list(folder)
    }

    fn open(&self, path: &TreePath) -> io::Result<File> {
        self.side(path).open(path)
    }

    fn inode(&self, path: &TreePath) -> Option<(u64, u64)> {
        self.side(path).inode(path)
    }
}

/// A root file system, with the inspected files shown in its folder `MOUNT`.
pub struct Mounted<'a> {
    pub root: &'a dyn Files,
    pub inspected: &'a dyn Files,
}

impl Mounted<'_> {
    fn side(&self, path: &TreePath) -> (&dyn Files, TreePath) {
        match path.names().next() == Some(MOUNT.as_bytes()) {
            true => (self.inspected, path.skip(1)),
            false => (self.root, path.clone()),
        }
    }
}

impl Files for Mounted<'_> {
    fn node(&self, path: &TreePath) -> Option<Node> {
        let (files, path) = self.side(path);
        if path.is_root() { Some(Node::Folder) } else { files.node(&path) }
    }

    fn list(&self, folder: &TreePath) -> io::Result<Vec<TreePath>> {
        let (files, inside) = self.side(folder);
        files
            .list(&inside)?
            .iter()
            .map(|it| folder.join(it.name()).map_err(io::Error::other))
            .collect()
    }

    fn open(&self, path: &TreePath) -> io::Result<File> {
        let (files, path) = self.side(path);
        files.open(&path)
    }

    fn inode(&self, path: &TreePath) -> Option<(u64, u64)> {
        let (files, path) = self.side(path);
        files.inode(&path)
    }
}
