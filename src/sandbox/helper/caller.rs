//! Reading the arguments of a suspended system call, and finding the files that they name.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{OFlag, OpenHow, ResolveFlag, open, openat2};
use nix::libc;
use nix::sys::stat::{Mode, SFlag, fstat};
use rustix::fs::{AtFlags, StatxFlags, statx};
use walkdir::WalkDir;

const HANDLE: OFlag = OFlag::O_PATH.union(OFlag::O_CLOEXEC);
const MAX_PATH: usize = 4096;

/// How a call names its file.
#[derive(Clone, Copy)]
pub enum Target {
    Descriptor(i32),
    Path { folder: i32, address: u64, flags: i32 },
}

/// A call that gives a file a new name: a rename or a hard link. Paths are from the sandbox's root.
pub struct Renaming {
    pub source: OwnedFd,
    pub from: PathBuf,
    pub to: PathBuf,
    /// What is at `to` now.
    pub replaced: Option<OwnedFd>,
    pub crosses_mounts: bool,
}

impl Renaming {
    /// Takes the first arguments of `renameat` and `linkat`. `None` if the source or the new folder is missing.
    pub fn read(
        caller: &Caller,
        [from_folder, from, to_folder, to]: [u64; 4],
        flags: i32,
    ) -> Option<Self> {
        let source = Target::Path { folder: from_folder as i32, address: from, flags };
        let (source, to) = (caller.open(source).ok()?, caller.path(to).ok()?);
        let open =
            |path: &Path| caller.open_at(to_folder as i32, path, libc::AT_SYMLINK_NOFOLLOW).ok();
        let folder = open(&to.parent()?.join("."))?;
        Some(Self {
            from: place_of(&source).ok()?,
            replaced: open(&to),
            to: place_of(&folder).ok()?.join(to.file_name()?),
            crosses_mounts: mount_of(&source) != mount_of(&folder),
            source,
        })
    }

    /// A move that copies lasts while its source is in the old place.
    pub fn is_pending(&self) -> bool {
        place_of(&self.source).is_ok_and(|now| now == self.from)
    }
}

/// The file's path in the sandbox.
pub fn place_of(file: &OwnedFd) -> io::Result<PathBuf> {
    fs::read_link(own_link(file))
}

/// A path by which the helper reaches the file.
pub fn own_link(file: &OwnedFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

pub fn is_kind(file: &OwnedFd, kind: SFlag) -> bool {
    fstat(file).is_ok_and(|it| it.st_mode & SFlag::S_IFMT.bits() == kind.bits())
}

fn mount_of(file: &OwnedFd) -> Option<u64> {
    statx(file, "", AtFlags::EMPTY_PATH, StatxFlags::MNT_ID).ok().map(|it| it.stx_mnt_id)
}

/// Opens all that is inside `folder`. It follows no link.
pub fn files_below(folder: &OwnedFd) -> impl Iterator<Item = OwnedFd> {
    let entries = WalkDir::new(own_link(folder)).min_depth(1).into_iter().flatten();
    entries.filter_map(|it| open(it.path(), HANDLE | OFlag::O_NOFOLLOW, Mode::empty()).ok())
}

/// The thread that has made a call.
pub struct Caller(pub u32);

impl Caller {
    pub fn entry(&self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.0).into()
    }

    pub fn bytes(&self, address: u64, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        File::open(self.entry("mem"))?.read_exact_at(&mut bytes, address).map(|()| bytes)
    }

    /// A string that ends with NUL. The read stops short at memory that is not mapped.
    pub fn text(&self, address: u64) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; MAX_PATH];
        let count = File::open(self.entry("mem"))?.read_at(&mut bytes, address)?;
        bytes.truncate(memchr::memchr(0, &bytes[..count]).ok_or(Errno::ENAMETOOLONG)?);
        Ok(bytes)
    }

    /// Only the first, since a command may name thousands of files. None if they cannot be read.
    pub fn arguments(&self) -> Vec<OsString> {
        let mut line = Vec::new();
        let _ =
            File::open(self.entry("cmdline")).and_then(|it| it.take(512).read_to_end(&mut line));
        line.split(|&it| it == 0).map(|it| OsString::from_vec(it.to_vec())).collect()
    }

    /// A list of strings that ends with a null pointer, as `execve` takes it.
    pub fn list(&self, address: u64) -> io::Result<Vec<OsString>> {
        let (memory, mut list) = (File::open(self.entry("mem"))?, Vec::new());
        loop {
            let mut pointer = [0; 8];
            memory.read_exact_at(&mut pointer, address.wrapping_add(8 * list.len() as u64))?;
            match u64::from_ne_bytes(pointer) {
                0 => return Ok(list),
                pointer => list.push(self.path(pointer)?.into()),
            }
        }
    }

    /// Finds the file as the caller would. No path leads out of the caller's root.
    pub fn open(&self, target: Target) -> io::Result<OwnedFd> {
        match target {
            Target::Descriptor(number) => self.open_entry(&format!("fd/{number}")),
            Target::Path { folder, address, flags } => {
                self.open_at(folder, &self.path(address)?, flags)
            }
        }
    }

    pub fn path(&self, address: u64) -> io::Result<PathBuf> {
        Ok(OsString::from_vec(self.text(address)?).into())
    }

    /// Where a file that is made at `path` will be, once the folders on the way are made too.
    pub fn future_place(&self, path: &Path) -> Option<PathBuf> {
        path.ancestors().skip(1).find_map(|known| {
            let folder = self.open_at(libc::AT_FDCWD, &known.join("."), 0).ok()?;
            Some(place_of(&folder).ok()?.join(path.strip_prefix(known).ok()?))
        })
    }

    fn open_entry(&self, name: &str) -> io::Result<OwnedFd> {
        Ok(open(&self.entry(name), HANDLE, Mode::empty())?)
    }

    pub fn open_at(&self, folder: i32, path: &Path, flags: i32) -> io::Result<OwnedFd> {
        let folder = if folder == libc::AT_FDCWD { "cwd".into() } else { format!("fd/{folder}") };
        if path.as_os_str().is_empty() && flags & libc::AT_EMPTY_PATH != 0 {
            return self.open_entry(&folder);
        }
        let mut path = path.to_owned();
        let own = path.strip_prefix("/proc/self/fd").ok().and_then(Path::to_str);
        if let Some(number) = own.and_then(|it| it.parse().ok()) {
            return self.open(Target::Descriptor(number));
        }
        if path.is_relative() {
            // After `chroot`, both start with the new root's path.
            let (root, folder) =
                (fs::read_link(self.entry("root"))?, fs::read_link(self.entry(&folder))?);
            path = folder.strip_prefix(root).map_err(io::Error::other)?.join(path);
        }
        let follows = flags & libc::AT_SYMLINK_NOFOLLOW == 0;
        let how = OpenHow::new()
            .flags(if follows { HANDLE } else { HANDLE | OFlag::O_NOFOLLOW })
            .resolve(ResolveFlag::RESOLVE_IN_ROOT | ResolveFlag::RESOLVE_NO_MAGICLINKS);
        let root = self.open_entry("root")?;
        loop {
            match openat2(&root, &path, how) {
                // A rename anywhere on the machine has crossed a `..`.
                Err(Errno::EAGAIN) => {}
                opened => return Ok(opened?),
            }
        }
    }
}
