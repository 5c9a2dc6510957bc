//! Reading tar files: v7, ustar, pax, and GNU's two formats.
//!
//! The `tar` crate is not used here, since it misreads archives that the tools agree on: pax's
//! sparse files, a line end in a long name, and a size in the header of a folder or link.

mod header;
mod pax;
mod sparse;

use std::io::{self, BufRead, Read};

use self::header::Header;
use self::pax::Records;
use self::sparse::Map;
use super::input::Input;
use super::members::{Item, Members};
use super::{ArchiveError, until_nul};
use crate::model::limits::LimitExceeded;
use crate::model::{ByteSize, Mode};

pub const BLOCK: usize = 512;
/// Of one member. Its long name, its attributes and its sparse map are held in memory.
const MAX_METADATA: u64 = 16 << 20;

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
    let mut reader = Reader { input, metadata_size: 0 };
    let is_empty = is_end(reader.input.peek(BLOCK)?);
    while let Some((header, extensions)) = reader.next_member()? {
        let stored = reader.read_member(&header, extensions, members)?;
        match ending {
            Ending::WholeBlock => reader.input.skip(padding(stored))?,
            Ending::LastByte => _ = reader.input.skip_up_to(padding(stored))?,
        }
    }
    match reader.input.finish()? {
        // Other formats start with zeros too, such as a disk's image.
        false if is_empty => Err(ArchiveError::UnknownFormat.into()),
        _ => Ok(()),
    }
}

fn padding(size: u64) -> u64 {
    size.wrapping_neg() % BLOCK as u64
}

/// What the headers before a member's own say of it.
#[derive(Default)]
struct Extensions {
    records: Option<Records>,
    long_name: Option<Vec<u8>>,
    long_target: Option<Vec<u8>>,
}

struct Reader<'a> {
    input: Input<'a>,
    /// Of the current member, so far.
    metadata_size: u64,
}

impl Reader<'_> {
    fn next_member(&mut self) -> io::Result<Option<(Header, Extensions)>> {
        self.metadata_size = 0;
        let (mut extensions, mut is_announced) = (Extensions::default(), false);
        loop {
            let block = self.input.peek(BLOCK)?;
            let header = match Header::parse(block) {
                Some(header) => header,
                None if is_end(block) && !is_announced => return Ok(None),
                None if is_end(block) || block.len() < BLOCK => {
                    return Err(ArchiveError::Truncated.into());
                }
                None => return Err(ArchiveError::Damaged("tar header").into()),
            };
            self.input.consume(BLOCK);
            self.metadata_size += BLOCK as u64;
            if !b"xXLKgV".contains(&header.kind()) {
                return Ok(Some((header, extensions)));
            }
            let size = header.size()?;
            let data = self.metadata(size)?;
            self.input.skip(padding(size))?;
            match header.kind() {
                b'x' | b'X' => extensions.records = Some(Records::parse(&data)?),
                b'L' => extensions.long_name = Some(until_nul(&data).to_vec()),
                b'K' => extensions.long_target = Some(until_nul(&data).to_vec()),
                // A global header or a volume's label says nothing that a tree holds.
                _ => continue,
            }
            is_announced = true;
        }
    }

    fn metadata(&mut self, size: u64) -> io::Result<Vec<u8>> {
        self.metadata_size = self.metadata_size.saturating_add(size);
        if self.metadata_size > MAX_METADATA {
            return Err(LimitExceeded::Headers(ByteSize(MAX_METADATA)).into());
        }
        self.input.read_vec(size)
    }

    /// pax lets a hard link carry its file's data again. Other formats may only state the size.
    fn is_at_data(&mut self, is_pax: bool) -> io::Result<bool> {
        let block = self.input.peek(BLOCK)?;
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
        let mut stored = records.number("size")?.map_or_else(|| header.size(), Ok)?;
        if header.kind() == b'1' && stored > 0 && self.is_at_data(is_pax)? {
            let content = &mut self.input.by_ref().take(stored);
            members.add(&target, Item::File { mode, size: stored, content })?;
            let unread = content.limit();
            members.add(&name, Item::HardLink(target))?;
            return self.input.skip(unread).map(|()| stored);
        }
        // No data follows these, whatever size they state.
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
        let map = Map::read(self, header, &records, &mut stored)?;
        let mut data = self.input.by_ref().take(stored);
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
            // POSIX has a member of an unknown type taken as a file.
            None => members.add(&name, Item::File { mode, size: stored, content: &mut data })?,
        }
        let unread = data.limit();
        members.count_bytes(unread)?;
        self.input.skip(unread).map(|()| stored)
    }
}
