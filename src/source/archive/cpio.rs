//! Reading cpio archives with headers in text: POSIX's `odc`, and `newc` with or without checksums.

use std::collections::HashMap;
use std::io::{self, Read};

use nix::libc::{S_IFDIR, S_IFLNK, S_IFMT, S_IFREG};

use super::ArchiveError;
use super::fields::{number, until_nul};
use super::input::Input;
use super::members::{Item, MAX_LINK_TARGET, Members};
use crate::model::Mode;

const ODC: &[u8] = b"070707";
const NEWC: [&[u8]; 2] = [b"070701", b"070702"];
const TRAILER: &[u8] = b"TRAILER!!!";
const MAX_NAME: u64 = 64 << 10;

struct Header {
    name: Vec<u8>,
    /// The device and the inode, which the names of one file share.
    identity: (u64, u64),
    mode: u32,
    links: u64,
    size: u64,
    padding: u64,
}

pub fn is_start(start: &[u8]) -> bool {
    start.starts_with(ODC) || NEWC.iter().any(|magic| start.starts_with(magic))
}

pub fn read(mut input: Input<'_>, members: &mut Members<'_>) -> io::Result<()> {
    let mut names: HashMap<_, Vec<Vec<u8>>> = HashMap::new();
    loop {
        let Header { name, identity, mode, links, size, padding } = read_header(&mut input)?;
        if name == TRAILER {
            return input.finish().map(drop);
        }
        let (kind, mode) = (mode & S_IFMT, Mode::new(mode));
        let mut content = input.by_ref().take(size);
        let others = (kind == S_IFREG && links > 1).then(|| names.entry(identity).or_default());
        let item = match (kind, others.as_ref().and_then(|it| it.first())) {
            (S_IFREG, Some(first)) if size == 0 => Item::HardLink(first.clone()),
            (S_IFREG, _) => Item::File { mode, size, content: &mut content },
            (S_IFDIR, _) => Item::Folder(mode),
            (S_IFLNK, _) => {
                let mut target = Vec::new();
                content.by_ref().take(MAX_LINK_TARGET + 1).read_to_end(&mut target)?;
                Item::Symlink(target)
            }
            _ => Item::Special,
        };
        members.add(&name, item)?;
        if let Some(others) = others {
            // `newc` stores the content with only one of a file's names, usually the last.
            if size > 0 {
                for other in others.drain(..) {
                    members.add(&other, Item::HardLink(name.clone()))?;
                }
            }
            others.push(name);
        }
        let unread = content.limit();
        members.count_bytes(unread)?;
        input.skip(unread + padding)?;
    }
}

fn read_header(input: &mut Input<'_>) -> io::Result<Header> {
    let damaged = || ArchiveError::Damaged("cpio header");
    let magic = input.read_vec(6)?;
    let is_odc = magic == ODC;
    let (widths, radix, alignment): (&[u64], _, u64) = match is_odc {
        true => (&[6, 6, 6, 6, 6, 6, 6, 11, 6, 11], 8, 1),
        false if is_start(&magic) => (&[8; 13], 16, 4),
        false => return Err(damaged().into()),
    };
    let fields =
        widths.iter().map(|&it| Ok(number(&input.read_vec(it)?, radix).ok_or_else(damaged)?));
    let (identity, mode, links, size, name_size) = match fields.collect::<io::Result<Vec<_>>>()?[..]
    {
        [device, inode, mode, _, _, links, _, _, name_size, size] => {
            ((device, inode), mode, links, size, name_size)
        }
        [inode, mode, _, _, links, _, size, major, minor, _, _, name_size, _] => {
            ((major << 32 | minor, inode), mode, links, size, name_size)
        }
        _ => return Err(damaged().into()),
    };
    if name_size > MAX_NAME {
        return Err(damaged().into());
    }
    let name = until_nul(&input.read_vec(name_size)?).to_vec();
    let padding = |size: u64| size.next_multiple_of(alignment) - size;
    input.skip(padding(6 + widths.iter().sum::<u64>() + name_size))?;
    Ok(Header { name, identity, mode: mode as u32, links, size, padding: padding(size) })
}
