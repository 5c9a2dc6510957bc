//! Wrappers around single file operations, and walking a folder.

use std::ffi::OsStr;
use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use nix::fcntl::{AT_FDCWD, AtFlags};
use nix::sys::stat::{UtimensatFlags, fstatat, utimensat};
use nix::sys::statvfs::statvfs;
use nix::sys::time::TimeSpec;

use crate::model::{Blob, BlobHash, FIXED_TIME, Sha256, Sha256Writer, TreePath};
use crate::store::error::StoreError;

pub const FIXED_TIMESPEC: TimeSpec = TimeSpec::new(FIXED_TIME as i64, 0);

pub trait At<T> {
    /// Completes "cannot {action} {path}".
    fn at(self, action: &'static str, path: &Path) -> Result<T, StoreError>;
}

impl<T, E: Into<io::Error>> At<T> for Result<T, E> {
    fn at(self, action: &'static str, path: &Path) -> Result<T, StoreError> {
        self.map_err(|error| {
            StoreError::carried_by(error.into()).unwrap_or_else(|source| StoreError::Io {
                action,
                path: path.to_owned(),
                source,
            })
        })
    }
}

/// A writer whose errors carry its path, which an outer [`At`] does not replace.
pub struct NamedWriter<'a, W> {
    pub writer: W,
    pub path: &'a Path,
}

impl<W: Write> Write for NamedWriter<'_, W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer.write_all(bytes).at("write", self.path)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(self.writer.flush().at("write", self.path)?)
    }
}

/// Turns "not found" into `None`.
pub fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

pub fn read_if_present(path: &Path) -> Result<Option<Vec<u8>>, StoreError> {
    if_present(fs::read(path)).at("read", path)
}

/// The names in a folder, sorted.
pub fn list(folder: &Path) -> Result<Vec<String>, StoreError> {
    let names = fs::read_dir(folder).and_then(|entries| {
        entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    });
    let mut names: Vec<String> = names.at("list", folder)?;
    names.sort();
    Ok(names)
}

/// Visits everything in `root`, each folder before its content, and follows no link. A folder is
/// entered if `visit` returns true.
///
/// walkdir opens a folder before it yields it. Here `visit` comes first, so that it can make
/// readable a folder that a build left with mode 0.
pub fn walk(
    root: &Path,
    mut visit: impl FnMut(&TreePath, &Path, &Metadata) -> Result<bool, StoreError>,
) -> Result<(), StoreError> {
    let mut pending = vec![TreePath::root()];
    while let Some(folder) = pending.pop() {
        let place = root.join(folder.as_path());
        for entry in fs::read_dir(&place).at("list", &place)? {
            let entry = entry.at("list", &place)?;
            let path = folder.join(entry.file_name().as_encoded_bytes());
            let path = path.map_err(|error| StoreError::Tree(error.into()))?;
            let place = entry.path();
            let metadata = entry.metadata().at("read", &place)?;
            if visit(&path, &place, &metadata)? && metadata.is_dir() {
                pending.push(path);
            }
        }
    }
    Ok(())
}

pub fn read_link(path: &Path) -> Result<Box<[u8]>, StoreError> {
    Ok(fs::read_link(path).at("read", path)?.into_os_string().into_encoded_bytes().into())
}

pub fn create_link(target: &[u8], path: &Path) -> Result<(), StoreError> {
    std::os::unix::fs::symlink(OsStr::from_bytes(target), path).at("create", path)
}

/// The bytes that a user may still write on the disk of `path`.
pub fn free_space(path: &Path) -> io::Result<u64> {
    Ok(statvfs(path).map(|disk| disk.blocks_available().saturating_mul(disk.fragment_size()))?)
}

/// Large enough for BLAKE3 to use its widest instructions, and no larger than a small file needs.
pub fn buffer_size(file_size: u64) -> usize {
    file_size.clamp(512, 256 << 10) as usize
}

/// The hash and size of a file.
pub fn hash_file(path: &Path) -> Result<(BlobHash, u64), StoreError> {
    let hash = || {
        let mut file = File::open(path)?;
        let mut buffer = vec![0; buffer_size(file.metadata()?.len())];
        let mut hasher = blake3::Hasher::new();
        loop {
            match file.read(&mut buffer)? {
                0 => return io::Result::Ok((hasher.finalize().into(), hasher.count())),
                count => hasher.update(&buffer[..count]),
            };
        }
    };
    hash().at("read", path)
}

pub fn sha256_file(path: &Path) -> Result<Sha256, StoreError> {
    let file = File::open(path).at("open", path)?;
    let mut hasher = Sha256Writer::new(io::sink());
    io::copy(&mut io::BufReader::with_capacity(buffer_size(u64::MAX), file), &mut hasher)
        .at("read", path)?;
    Ok(hasher.finish().1)
}

/// Whether a file still has the size and the time that the store gave it. Any ordinary edit
/// changes one of them, and this costs no read.
pub fn looks_intact(metadata: &Metadata, blob: &Blob) -> bool {
    metadata.is_file() && metadata.len() == blob.size && metadata.mtime() == i64::from(FIXED_TIME)
}

/// A hash of a file's inode number, size, mtime and ctime. Zero if `stat` fails.
///
/// No program can change a file and keep its ctime, so the same stamp means the same content.
pub type Stamp = u64;

/// `path` is relative to `folder`, or absolute.
pub fn stamp_at(folder: impl AsFd, path: &Path) -> Stamp {
    fstatat(folder, path, AtFlags::AT_SYMLINK_NOFOLLOW).map_or(0, |it| {
        let fields =
            [it.st_ino.cast_signed(), it.st_size, it.st_mtime, it.st_ctime, it.st_ctime_nsec];
        BlobHash::of(fields.map(i64::to_le_bytes).as_flattened()).number()
    })
}

pub fn stamp(path: &Path) -> Stamp {
    stamp_at(AT_FDCWD, path)
}

/// Creates a folder with exactly this mode, whatever the umask.
pub fn create_folder(path: &Path, mode: u32) -> Result<(), StoreError> {
    fs::create_dir(path).at("create", path)?;
    set_mode(path, mode)
}

pub fn set_mode(path: &Path, mode: u32) -> Result<(), StoreError> {
    fs::set_permissions(path, Permissions::from_mode(mode)).at("set the mode of", path)
}

pub fn set_fixed_time(path: &Path) -> Result<(), StoreError> {
    set_time(path, FIXED_TIMESPEC)
}

pub fn set_time(path: &Path, time: TimeSpec) -> Result<(), StoreError> {
    utimensat(AT_FDCWD, path, &time, &time, UtimensatFlags::NoFollowSymlink)
        .at("set the time of", path)
}

pub fn open_lock_file(path: &Path) -> Result<File, StoreError> {
    File::options().read(true).write(true).create(true).truncate(false).open(path).at("open", path)
}

/// Removes a file or a folder, if it exists, even if a build has taken away its permissions.
pub fn remove(path: &Path) -> Result<(), StoreError> {
    let attempt = || match fs::symlink_metadata(path) {
        Ok(metadata) if metadata.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(error) => Err(error),
    };
    match attempt() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied && path.is_dir() => {
            set_mode(path, 0o700)?;
            walk(path, |_, place, metadata| make_accessible(place, metadata).map(|()| true))?;
            attempt().at("remove", path)
        }
        result => result.at("remove", path),
    }
}

/// Gives a folder's owner back the rights to list and change it.
pub fn make_accessible(place: &Path, metadata: &Metadata) -> Result<(), StoreError> {
    if metadata.is_dir() && metadata.mode() & 0o700 != 0o700 {
        set_mode(place, 0o700)
    } else {
        Ok(())
    }
}
