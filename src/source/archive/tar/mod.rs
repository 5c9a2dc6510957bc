//! Reading tar files: v7, ustar, pax, and GNU's two formats.
//!
//! The `tar` crate is not used here, since it misreads archives that the tools agree on: pax's
//! sparse files, a line end in a long name, and a size in the header of a folder or link.

mod header;
mod metadata;
mod pax;
mod sparse;

use std::io::{self, BufRead, Read};

pub use self::header::BLOCK;
use self::header::Header;
use self::metadata::MeteredInput;
use self::pax::Records;
use self::sparse::Map;
use super::ArchiveError;
use super::fields::until_nul;
use super::input::Input;
use super::members::{Item, Members};
use crate::model::{FileAttributes, Mode};

/// Where an archive that lacks its end marker may stop.
#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    /// After its last file's padding, as GNU tar and bsdtar demand.
    WholeBlock,
    /// After its last file's last byte, as Go's reader allows, and so every container engine.
    LastByte,
}

/// Whether these first bytes are those of a tar file, which may hold no members.
pub fn is_start(block: &[u8]) -> bool {
    is_end(block) || Header::parse(block).is_some()
}

pub fn is_end(block: &[u8]) -> bool {
    block.iter().all(|&byte| byte == 0)
}

pub fn read(input: Input<'_>, ending: Ending, members: &mut Members<'_>) -> io::Result<()> {
    let mut reader = Reader { stream: MeteredInput { input, metadata_size: 0 } };
    let is_empty = is_end(reader.stream.input.peek(BLOCK)?);
    while let Some((header, extensions)) = reader.next_member()? {
        let stored = reader.read_member(&header, extensions, members)?;
        match ending {
            Ending::WholeBlock => reader.stream.input.skip(padding(stored))?,
            Ending::LastByte => _ = reader.stream.input.skip_up_to(padding(stored))?,
        }
    }
    match reader.stream.input.finish()? {
        // Other formats start with zeros too, such as a disk's image.
        false if is_empty => Err(ArchiveError::UnknownFormat.into()),
        _ => Ok(()),
    }
}

fn padding(size: u64) -> u64 {
    size.wrapping_neg() % BLOCK as u64
}

/// Other tools read on past an id that makes no sense, so here it counts as root's.
fn attributes(header: &Header, records: &Records) -> Result<FileAttributes, ArchiveError> {
    let id = |key, field: Option<u64>| {
        records.number(key).ok().flatten().or(field).and_then(|it| it.try_into().ok()).unwrap_or(0)
    };
    let capability = records.all(pax::CAPABILITY).last().unwrap_or_default();
    let (uid, gid) = (id("uid", header.uid()), id("gid", header.gid()));
    Ok(FileAttributes::stated(uid, gid, header.mode()?, capability))
}

/// The extended headers that precede a member's own header.
#[derive(Default)]
struct Extensions {
    records: Option<Records>,
    long_name: Option<Vec<u8>>,
    long_target: Option<Vec<u8>>,
}

struct Reader<'a> {
    stream: MeteredInput<'a>,
}

impl Reader<'_> {
    fn next_member(&mut self) -> io::Result<Option<(Header, Extensions)>> {
        self.stream.metadata_size = 0;
        let (mut extensions, mut is_announced) = (Extensions::default(), false);
        loop {
            let block = self.stream.input.peek(BLOCK)?;
            let header = match Header::parse(block) {
                Some(header) => header,
                None if is_end(block) && !is_announced => return Ok(None),
                None if is_end(block) || block.len() < BLOCK => {
                    return Err(ArchiveError::Truncated.into());
                }
                None => return Err(ArchiveError::Damaged("tar header").into()),
            };
            self.stream.input.consume(BLOCK);
            self.stream.metadata_size += BLOCK as u64;
            if !b"xXLKgV".contains(&header.kind()) {
                return Ok(Some((header, extensions)));
            }
            let size = header.size()?;
            let data = self.stream.metadata(size)?;
            self.stream.input.skip(padding(size))?;
            match header.kind() {
                b'x' | b'X' => extensions.records = Some(Records::parse(&data)?),
                b'L' => extensions.long_name = Some(until_nul(&data).to_vec()),
                b'K' => extensions.long_target = Some(until_nul(&data).to_vec()),
                // A global header or a volume label has no effect on the tree.
                _ => continue,
            }
            is_announced = true;
        }
    }

    /// pax lets a hard link carry its file's data again. Other formats may only state the size.
    fn is_at_data(&mut self, is_pax: bool) -> io::Result<bool> {
        let block = self.stream.input.peek(BLOCK)?;
        Ok(Header::parse(block).is_none() && (is_pax || !is_end(block)))
    }

    /// Reads up to the member's padding, and returns the size of its data.
    fn read_member(
        &mut self,
        header: &Header,
        Extensions { records, long_name, long_target }: Extensions,
        members: &mut Members<'_>,
    ) -> io::Result<u64> {
        let (is_pax, records) = (records.is_some(), records.unwrap_or_default());
        let record = |key| records.text(key).map(<[u8]>::to_vec);
        let name = record("GNU.sparse.name").or_else(|| record("path")).or(long_name);
        let name = name.unwrap_or_else(|| header.name());
        let target = record("linkpath").or(long_target).unwrap_or_else(|| header.link_target());
        let mode = Mode::new(header.mode()?);
        members.stated = attributes(header, &records)?;
        let mut stored = records.number("size")?.map_or_else(|| header.size(), Ok)?;
        if header.kind() == b'1' && stored > 0 && self.is_at_data(is_pax)? {
            let content = &mut self.stream.input.by_ref().take(stored);
            members.add(&target, Item::File { mode, size: stored, content })?;
            let unread = content.limit();
            members.add(&name, Item::HardLink(target))?;
            return self.stream.input.skip(unread).map(|()| stored);
        }
        // These kinds have no data, whatever size the header states.
        let without_data = match header.kind() {
            b'1' => Some(Item::HardLink(target)),
            b'2' => Some(Item::Symlink(target)),
            // A root file system's `/dev` comes from the sandbox.
            b'3' | b'4' | b'6' => Some(Item::Special),
            b'5' => Some(Item::Folder(mode)),
            b'M' => return Err(ArchiveError::MultiVolume.into()),
            _ => None,
        };
        if let Some(item) = without_data {
            return members.add(&name, item).map(|()| 0);
        }
        let map = Map::read(&mut self.stream, header, &records, &mut stored)?;
        let mut data = self.stream.input.by_ref().take(stored);
        match map {
            // An incremental archive stores a folder with a list of its names. v7 marks a folder
            // only with a slash.
            _ if header.kind() == b'D' || name.ends_with(b"/") => {
                members.add(&name, Item::Folder(mode))?;
            }
            Some(map) => {
                let (size, content) = (map.size, &mut map.expand(&mut data));
                members.add(&name, Item::File { mode, size, content })?;
            }
            // POSIX says to treat an unknown type as a regular file.
            None => members.add(&name, Item::File { mode, size: stored, content: &mut data })?,
        }
        let unread = data.limit();
        members.count_bytes(unread)?;
        self.stream.input.skip(unread).map(|()| stored)
    }
}
