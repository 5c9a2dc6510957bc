//! Reading zip files. The `zip` crate decodes them; what their attributes mean is decided here.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek};

use nix::libc::{S_IFDIR, S_IFLNK, S_IFMT};
use zip::read::ZipFileEntry;
use zip::result::ZipError;
use zip::{System, ZipArchive};

use super::ArchiveError;
use super::members::{Item, MAX_LINK_TARGET, Members};
use crate::model::Mode;

const DOS_READ_ONLY: u32 = 0x01;
const DOS_FOLDER: u32 = 0x10;

pub fn is_zip(file: File) -> bool {
    ZipArchive::new(BufReader::new(file)).is_ok()
}

pub fn read(mut file: File, members: &mut Members<'_>) -> io::Result<()> {
    let mut magic = Vec::new();
    file.by_ref().take(2).read_to_end(&mut magic)?;
    file.rewind()?;
    let mut archive = ZipArchive::new(BufReader::new(file)).map_err(|error| match error {
        ZipError::InvalidArchive(_) if magic != b"PK" => ArchiveError::UnknownFormat.into(),
        error => io::Error::from(error),
    })?;
    let metadata = archive.metadata();
    let entries = (0..metadata.len()).map(|index| Ok((index, metadata.entry(index)?)));
    let mut entries = entries.collect::<io::Result<Vec<_>>>()?;
    // For duplicate names, the crate lists the later member at the earlier one's index.
    entries.sort_by_key(|(_, entry)| entry.central_header_start());
    for (index, entry) in entries {
        let (name, size, mode) = (name_of(&entry), entry.size(), unix_mode(&entry));
        let kind = mode.unwrap_or(0) & S_IFMT;
        let is_marked_folder =
            kind == S_IFDIR || mode.is_none() && entry.external_attributes() & DOS_FOLDER != 0;
        let is_read_only = entry.external_attributes() & DOS_READ_ONLY != 0;
        let mode_or = |usual: Mode| {
            Mode::new(mode.unwrap_or(usual.bits() & if is_read_only { 0o555 } else { !0 }) & 0o777)
        };
        if name.ends_with(b"/") || is_marked_folder && size == 0 {
            members.add(&name, Item::Folder(mode_or(Mode::FOLDER)))?;
            continue;
        }
        if entry.encrypted() {
            return Err(ArchiveError::Encrypted(String::from_utf8_lossy(&name).into()).into());
        }
        let mut content = archive.by_index(index)?;
        let added = if kind == S_IFLNK && size > 0 {
            let mut target = Vec::new();
            let read = content.take(MAX_LINK_TARGET + 1).read_to_end(&mut target);
            read.and_then(|_| members.add(&name, Item::Symlink(target)))
        } else {
            members
                .add(&name, Item::File { mode: mode_or(Mode::FILE), size, content: &mut content })
        };
        added.map_err(|error| with_name(error, &name))?;
    }
    Ok(())
}

/// The name's bytes are kept, in whatever encoding, unless the member also states it in Unicode.
fn name_of(entry: &ZipFileEntry<'_>) -> Vec<u8> {
    let name = entry.name_raw();
    // Some Windows programs separate names with backslashes. Elsewhere they are part of a name.
    let uses_backslashes = entry.system() != System::Unix && !name.contains(&b'/');
    name.iter().map(|&byte| if uses_backslashes && byte == b'\\' { b'/' } else { byte }).collect()
}

fn unix_mode(entry: &ZipFileEntry<'_>) -> Option<u32> {
    let has_modes = matches!(entry.system(), System::Unix | System::BeOS);
    Some(entry.external_attributes() >> 16).filter(|&mode| has_modes && mode != 0)
}

fn with_name(error: io::Error, name: &[u8]) -> io::Error {
    match error.get_ref().and_then(|it| it.downcast_ref()) {
        Some(&ZipError::CompressionMethodNotSupported(method)) => {
            let name = String::from_utf8_lossy(name).into_owned();
            ArchiveError::UnsupportedMethod { name, method }.into()
        }
        _ => error,
    }
}
