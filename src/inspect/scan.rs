//! Reading the start of every file, once.

use std::convert::Infallible;
use std::io::Read;
use std::sync::Arc;

use rayon::prelude::*;

use super::files::{Files, MOUNT, Node, PACKAGES};
use super::{Finding, Subject};
use crate::gpu::{self, ArchPattern, Binary, FormatError, HostCode};
use crate::model::{Cancelled, Task, TreePath};
use crate::runtime::Memo;

/// These folders hold no code that is ever loaded.
const SKIPPED: [&[u8]; 4] = [b"dev", b"proc", b"sys", b"usr/lib/debug"];

pub struct Scanned {
    /// The path with all symlinks resolved.
    pub path: TreePath,
    pub size: u64,
    pub content: Result<Binary, FormatError>,
}

impl Scanned {
    pub fn host(&self) -> Option<&HostCode> {
        match &self.content {
            Ok(Binary::Host(host)) => Some(host),
            _ => None,
        }
    }

    /// A library is for all arches unless its own name says otherwise.
    pub fn named_arches(&self) -> Vec<ArchPattern> {
        if self.host().is_some() {
            gpu::named_arches(&self.path.skip(self.path.names().count() - 1))
        } else {
            named_arches_of(&self.path)
        }
    }

    pub fn name(&self) -> String {
        String::from_utf8_lossy(self.path.name()).into_owned()
    }
}

pub struct Scan<'a> {
    pub subject: &'a Subject<'a>,
    /// The binaries, kernel files and venv markers in the scope, sorted by path.
    pub files: Vec<Arc<Scanned>>,
    pub links: Vec<TreePath>,
    pub unreadable: Vec<Finding>,
    outside: Memo<TreePath, Arc<Scanned>>,
}

impl<'a> Scan<'a> {
    pub fn of(subject: &'a Subject<'a>, task: &dyn Task) -> Result<Self, Cancelled> {
        let (files, links, unreadable, outside) = Default::default();
        let mut scan = Self { subject, files, links, unreadable, outside };
        let (mut files, mut pending) = (Vec::new(), vec![subject.scope.clone()]);
        while let Some(path) = pending.pop() {
            task.check_cancelled()?;
            match if path.is_root() { Some(Node::Folder) } else { subject.files.node(&path) } {
                Some(Node::Folder) if SKIPPED.contains(&path.as_bytes()) => {}
                Some(Node::Folder) => match subject.files.list(&path) {
                    Ok(inside) => pending.extend(inside.into_iter().rev()),
                    Err(error) => scan.unreadable.push(scan.finding(&path, FormatError::Io(error))),
                },
                Some(Node::File { size }) => files.push((path, size)),
                Some(Node::Link(_)) => scan.links.push(path),
                None => {}
            }
        }
        let is_relevant = |file: &Scanned| {
            !matches!(file.content, Ok(Binary::Other))
                || gpu::is_kernel_file(&file.path)
                || file.path.name() == b"pyvenv.cfg"
        };
        let read = files
            .into_par_iter()
            .filter(|_| task.check_cancelled().is_ok())
            .map(|(path, size)| read(subject.files, path, size));
        scan.files = read.filter(is_relevant).map(Arc::new).collect();
        task.check_cancelled().map(|()| scan)
    }

    pub fn all(&self) -> &dyn Files {
        self.subject.files
    }

    /// What `Files::find` found, if it is a file. It may lie outside the scope.
    pub fn file(&self, found: Option<(TreePath, Node)>) -> Option<Arc<Scanned>> {
        let (path, Node::File { size }) = found? else { return None };
        if let Ok(place) = self.files.binary_search_by(|it| it.path.cmp(&path)) {
            return Some(Arc::clone(&self.files[place]));
        }
        self.outside
            .get(path.clone(), || Ok::<_, Infallible>(Arc::new(read(self.all(), path, size))))
            .ok()
    }

    /// The start of a small file. `None` if it is absent or cannot be read.
    pub fn content(&self, path: &[u8]) -> Option<Vec<u8>> {
        self.start_of(path, 4 << 20)
    }

    pub fn start_of(&self, path: &[u8], most: u64) -> Option<Vec<u8>> {
        let (path, Node::File { .. }) = self.all().find(path)? else { return None };
        let mut bytes = Vec::new();
        self.all().open(&path).ok()?.take(most).read_to_end(&mut bytes).ok().map(|_| bytes)
    }

    pub fn finding(&self, path: &TreePath, cause: impl ToString) -> Finding {
        Finding { component: None, file: shown(path), cause: cause.to_string() }
    }
}

/// The arches in a kernel file's name, or else in a nearby folder's. Folders further up, such as
/// `_rocm_sdk_libraries_gfx120X_all`, are ignored.
pub fn named_arches_of(path: &TreePath) -> Vec<ArchPattern> {
    let folders = path
        .names()
        .rev()
        .skip(1)
        .take(3)
        .filter(|it| it.starts_with(b"gfx") || it.starts_with(b"amd-gfx"));
    let names =
        std::iter::once(path.name()).chain(folders).filter_map(|it| TreePath::parse(it).ok());
    names.map(|it| gpu::named_arches(&it)).find(|it| !it.is_empty()).unwrap_or_default()
}

fn read(files: &dyn Files, path: TreePath, size: u64) -> Scanned {
    let content =
        files.open(&path).map_err(FormatError::Io).and_then(|mut it| gpu::read(&mut it, size));
    Scanned { path, size, content }
}

/// A path for messages: relative to the root file system, or to the top of a wheel.
pub fn shown(path: &TreePath) -> String {
    match Vec::from_iter(path.names().take(2))[..] {
        [mount, packages] if (mount, packages) == (MOUNT.as_bytes(), PACKAGES.as_bytes()) => {
            path.skip(2).to_string()
        }
        [mount, ..] if mount == MOUNT.as_bytes() => format!("/{}", path.skip(1)),
        _ => format!("/{path}"),
    }
}
