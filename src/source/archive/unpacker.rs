//! Detecting an archive's format, and running the reader for it.

use std::fs::File;
use std::io::{self, BufRead, Read};
use std::path::Path;

use super::input::Input;
use super::members::Members;
use super::tar::Ending;
use super::{ArchiveError, NamedMember, compression, cpio, tar, zip};
use crate::model::limits::{LimitExceeded, MAX_BYTES};
use crate::model::{Attributes, Task, Tree, TreeHash};
use crate::source::SourceError;
use crate::store::StoreError;
use crate::store::fs::At;
use crate::store::{Staging, Store};

/// Formats that are recognised only to be named in an error, by their first bytes.
const UNSUPPORTED: [(&[u8], &str); 10] = [
    (b"7z\xbc\xaf\x27\x1c", "7z"),
    (b"Rar!\x1a\x07", "RAR"),
    (b"!<arch>\n", "ar or deb"),
    (b"\xed\xab\xee\xdb", "RPM"),
    (b"xar!", "xar"),
    (b"MSCF", "CAB"),
    (b"hsqs", "SquashFS"),
    (b"\x89LZO", "lzop"),
    (b"LRZI", "lrzip"),
    (b"\xc7\x71", "binary cpio"),
];

pub struct Unpacker<'a> {
    pub staging: &'a Staging<'a>,
    /// How many leading names to drop from each path, as `tar --strip-components` counts them.
    pub strip: usize,
    pub task: &'a dyn Task,
}

pub fn unpack_file(store: &Store, path: &Path, task: &dyn Task) -> Result<TreeHash, SourceError> {
    let (staging, mut tree) = (store.stage()?, Tree::default());
    Unpacker { staging: &staging, strip: 0, task }
        .file(path, &mut tree)
        .map_err(unpack_error(path.display()))?;
    Ok(staging.commit(&tree)?)
}

impl Unpacker<'_> {
    /// The format is told from the content, not from the name.
    pub fn file(&self, path: &Path, tree: &mut Tree) -> io::Result<()> {
        let mut input = Input::new(File::open(path)?);
        if input.peek(1)?.is_empty() {
            return Err(ArchiveError::Empty.into());
        }
        let is_compressed = compression::is_compressed(&mut input)?;
        let (mut input, mut members) = (compression::decompress(input)?, self.members());
        let start = input.peek(tar::BLOCK)?;
        // Leading zeros are an empty tar file, unless a zip file follows them.
        if tar::is_end(start) && !is_compressed && zip::is_zip(File::open(path)?) {
            zip::read(File::open(path)?, &mut members)?;
        } else if tar::is_start(start) {
            tar::read(input, Ending::WholeBlock, &mut members)?;
        } else if cpio::is_start(start) {
            cpio::read(input, &mut members)?;
        } else if let Some(error) = unsupported(start) {
            return Err(error.into());
        } else if !is_compressed {
            // A zip file is read from its end, and may start with anything.
            zip::read(File::open(path)?, &mut members)?;
        } else if start.starts_with(b"PK") {
            zip::read(self.spool(input)?, &mut members)?;
        } else {
            return Err(ArchiveError::UnknownFormat.into());
        }
        members.add_to(tree).map(drop)
    }

    pub fn tar(&self, stream: impl BufRead, tree: &mut Tree) -> io::Result<Attributes> {
        self.read_tar(stream, Ending::WholeBlock)?.add_to(tree)
    }

    /// The members of an image's layer, in order.
    pub fn layer(&self, stream: impl BufRead) -> io::Result<Vec<NamedMember>> {
        Ok(self.read_tar(stream, Ending::LastByte)?.into_list())
    }

    fn read_tar(&self, stream: impl BufRead, ending: Ending) -> io::Result<Members<'_>> {
        let (mut input, mut members) =
            (compression::decompress(Input::new(stream))?, self.members());
        let start = input.peek(tar::BLOCK)?;
        if !tar::is_start(start) {
            return Err(unsupported(start).unwrap_or(ArchiveError::UnknownFormat).into());
        }
        tar::read(input, ending, &mut members).map(|()| members)
    }

    fn members(&self) -> Members<'_> {
        Members::new(self.staging, self.strip, self.task)
    }

    /// Copies a stream to a temporary file, for a format that needs to seek.
    fn spool(&self, mut input: Input<'_>) -> io::Result<File> {
        let (path, mut size) = (self.staging.fresh_path(), 0);
        let mut file = File::create_new(&path).at("create", &path)?;
        while let count @ 1.. = io::copy(&mut input.by_ref().take(16 << 20), &mut file)? {
            self.task.check_cancelled()?;
            size += count;
            if size > MAX_BYTES {
                return Err(LimitExceeded::Bytes.into());
            }
        }
        File::open(&path)
    }
}

fn unsupported(start: &[u8]) -> Option<ArchiveError> {
    let known = UNSUPPORTED.iter().find(|(magic, _)| start.starts_with(magic));
    known.map(|(_, name)| ArchiveError::UnsupportedFormat(name))
}

/// Converts an unpacking error, blaming the store or the archive `name` as appropriate.
pub fn unpack_error(name: impl ToString) -> impl FnOnce(io::Error) -> SourceError {
    move |error| match StoreError::carried_by(error) {
        Ok(error) => error.into(),
        Err(source) => SourceError::Archive { name: name.to_string(), source },
    }
}
