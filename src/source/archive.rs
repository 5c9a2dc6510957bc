//! Unpacking tar and zip into a tree.
//!
//! A name from an archive goes into a manifest and never reaches the file system, so no archive
//! can write outside its tree.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use tar::EntryType;

use super::SourceError;
use crate::model::limits::{Excess, Tally};
use crate::model::{ByteSize, Entry, Mode, Task, Tree, TreeHash, TreePath};
use crate::store::{Staging, Store, StoreError};

/// The tar reader holds a member's long name and attributes in memory, whatever size they claim.
const LONGEST_HEADERS: u64 = 16 << 20;
const LONGEST_PADDING: u64 = 1 << 30;
/// Files up to this size are hashed before they are written, so that repeats cost no disk.
const SMALL: u64 = 64 << 10;

pub struct Unpacker<'a> {
    pub staging: &'a Staging<'a>,
    /// How many leading folders to drop from each path.
    pub strip: usize,
    pub task: &'a dyn Task,
}

pub enum Member {
    Own(Entry),
    /// Another name of what is at this path.
    HardLink(TreePath),
}

impl Member {
    pub fn put(self, path: TreePath, tree: &mut Tree) -> io::Result<()> {
        let entry = match self {
            Self::Own(entry) => entry,
            Self::HardLink(target) => (tree.get(&target).filter(|it| !it.is_folder()).cloned())
                .ok_or_else(|| {
                    invalid(format!("`{path}` is a hard link to nothing in the archive"))
                })?,
        };
        tree.insert(path, entry).map_err(io::Error::other)
    }
}

/// Tells the archive's faults from the store's.
pub fn failure_of(name: impl ToString) -> impl FnOnce(io::Error) -> SourceError {
    move |error| match StoreError::carried_by(error) {
        Ok(error) => error.into(),
        Err(source) => SourceError::Archive { name: name.to_string(), source },
    }
}

pub fn unpack_file(store: &Store, path: &Path, task: &dyn Task) -> Result<TreeHash, SourceError> {
    let (staging, mut tree) = (store.stage()?, Tree::default());
    Unpacker { staging: &staging, strip: 0, task }
        .file(path, &mut tree)
        .map_err(failure_of(path.display()))?;
    Ok(staging.commit(&tree)?)
}

impl Unpacker<'_> {
    /// The format is told from the content, not from the name.
    pub fn file(&self, path: &Path, tree: &mut Tree) -> io::Result<()> {
        let mut file = BufReader::new(File::open(path)?);
        match file.fill_buf()? {
            [] => Err(invalid("the file is empty")),
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => self.zip(file, tree),
            _ => self.tar(file, tree),
        }?;
        match self.strip > 0 && tree.iter().next().is_none() {
            true => Err(invalid(format!("`strip = {}` leaves nothing of it", self.strip))),
            false => Ok(()),
        }
    }

    pub fn tar(&self, stream: impl BufRead, tree: &mut Tree) -> io::Result<()> {
        self.members(stream)?.into_iter().try_for_each(|(path, member)| member.put(path, tree))
    }

    /// What a tar file holds, in its order.
    pub fn members(&self, stream: impl BufRead) -> io::Result<Vec<(TreePath, Member)>> {
        let (mut members, mut tally) = (Vec::new(), Tally::default());
        let ration = Cell::new(Ration::of(0, LONGEST_HEADERS));
        let mut archive = tar::Archive::new(Rationed(decompressed(stream)?, &ration));
        for member in archive.entries()? {
            self.task.go_on()?;
            let mut member = member?;
            let kind = member.header().entry_type();
            tally.add_bytes(member.size())?;
            let is_attributes = kind.is_pax_global_extensions() || kind.is_pax_local_extensions();
            ration.set(Ration::of(if is_attributes { 0 } else { member.size() }, LONGEST_HEADERS));
            if kind == EntryType::XGlobalHeader {
                continue;
            }
            let is_sparse =
                |field: tar::PaxExtension<'_>| field.key_bytes().starts_with(b"GNU.sparse.");
            if member.pax_extensions()?.is_some_and(|fields| fields.flatten().any(is_sparse)) {
                return Err(invalid(
                    "it holds a sparse file in pax form; pack it without `--sparse`",
                ));
            }
            let Some(path) = self.path(&member.path_bytes())? else { continue };
            tally.add(&path, kind.is_dir())?;
            let mode = Mode::new(member.header().mode()?);
            let target = member.link_name_bytes().unwrap_or_default().into_owned();
            tally.add_name(&target)?;
            let entry = match kind {
                EntryType::Directory => Entry::Folder(mode),
                EntryType::Symlink => Entry::Symlink(target.into()),
                EntryType::Link => {
                    members.push((path, Member::HardLink(self.path(&target)?.unwrap_or_default())));
                    continue;
                }
                // A root file system's `/dev` comes from the sandbox.
                EntryType::Char | EntryType::Block | EntryType::Fifo => continue,
                _ => {
                    let size = member.size();
                    self.content(&path, &mut member, size, mode)?
                }
            };
            members.push((path, Member::Own(entry)));
        }
        // The compressor's own checksum comes after the end of the archive.
        ration.set(Ration::of(0, LONGEST_PADDING));
        io::copy(&mut archive.into_inner(), &mut io::sink()).map(|_| members)
    }

    fn zip(&self, file: BufReader<File>, tree: &mut Tree) -> io::Result<()> {
        let (mut archive, mut tally) = (zip::ZipArchive::new(file)?, Tally::default());
        for index in 0..archive.len() {
            self.task.go_on()?;
            let mut member = archive.by_index(index)?;
            // Some Windows programs write backslashes, against the specification.
            let name: Vec<u8> =
                member.name_raw().iter().map(|&b| if b == b'\\' { b'/' } else { b }).collect();
            let Some(path) = self.path(&name)? else { continue };
            tally.add(&path, name.ends_with(b"/"))?;
            tally.add_bytes(member.size())?;
            let entry = if name.ends_with(b"/") {
                Entry::Folder(Mode::FOLDER)
            } else if member.is_symlink() {
                let mut target = Vec::new();
                member.by_ref().take(4096).read_to_end(&mut target)?;
                tally.add_name(&target)?;
                Entry::Symlink(target.into())
            } else {
                let (size, mode) = (member.size(), Mode::portable(member.unix_mode().unwrap_or(0)));
                self.content(&path, &mut member, size, mode)?
            };
            tree.insert(path, entry).map_err(io::Error::other)?;
        }
        Ok(())
    }

    /// `None` for what is stripped away whole.
    fn path(&self, name: &[u8]) -> io::Result<Option<TreePath>> {
        let path = TreePath::parse(name).map_err(io::Error::other)?.skip(self.strip);
        Ok((!path.is_root()).then_some(path))
    }

    fn content(
        &self,
        path: &TreePath,
        from: &mut dyn Read,
        size: u64,
        mode: Mode,
    ) -> io::Result<Entry> {
        let mut from = from.take(size.saturating_add(1));
        let blob = if size <= SMALL {
            let mut content = Vec::with_capacity(size as usize + 1);
            from.read_to_end(&mut content)?;
            self.staging.add_bytes(&content, mode)?
        } else {
            let mut writer = self.staging.writer(mode)?;
            io::copy(&mut from, &mut writer)?;
            writer.finish()?
        };
        match blob.size == size {
            true => Ok(Entry::File(blob)),
            false => {
                Err(invalid(format!("`{path}` does not have the size that the archive states")))
            }
        }
    }
}

/// Fails once it has given what its cell allows: some content, and some bytes beside that.
struct Rationed<'a, R>(R, &'a Cell<Ration>);

#[derive(Clone, Copy)]
struct Ration {
    left: u64,
    spare: u64,
}

impl Ration {
    fn of(content: u64, spare: u64) -> Self {
        Self { left: content.saturating_add(spare), spare }
    }
}

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (count, Ration { left, spare }) = (self.0.read(buffer)?, self.1.get());
        let left = left.checked_sub(count as u64).ok_or(Excess::Headers(ByteSize(spare)))?;
        self.1.set(Ration { left, spare });
        Ok(count)
    }
}

fn decompressed<'a>(mut stream: impl BufRead + 'a) -> io::Result<Box<dyn Read + 'a>> {
    Ok(match stream.fill_buf()? {
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(stream)),
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => {
            Box::new(liblzma::bufread::XzDecoder::new_multi_decoder(stream))
        }
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            Box::new(zstd::Decoder::with_buffer(stream)?)
        }
        [b'B', b'Z', b'h', b'1'..=b'9', ..] => {
            Box::new(bzip2::bufread::MultiBzDecoder::new(stream))
        }
        _ => Box::new(stream),
    })
}

fn invalid(message: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, message.into())
}
