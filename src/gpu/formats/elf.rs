//! ELF files: code objects for a GPU, and the host's programs and libraries.

use std::collections::BTreeSet;
use std::ffi::CStr;
use std::io::{self, Read, Seek};
use std::ops::Range;

use object::elf::{self, FileHeader64};
use object::read::elf::{Dyn, FileHeader, SectionHeader, SectionTable};
use object::{LittleEndian as LE, ReadCache, ReadRef, SectionIndex};

use super::reading::part;
use super::{Bundles, FormatError, KpackReference, Target, Targets, kpack, offload};

/// The limit for a table that is read whole. Real tables have a few kilobytes.
const MAX_TABLE_SIZE: u64 = 16 << 20;
/// The limit on the libraries and versions that one file needs or defines.
const MAX_NAMES: usize = 1024;
const MAX_NAME_LENGTH: u64 = 1024;
/// Bazel adds a search path entry for each library that it links.
const MAX_SEARCH_PATH_LENGTH: u64 = 1 << 20;

pub enum Elf {
    /// A program or library for x86-64.
    Host(Box<HostCode>),
    /// A GPU code object.
    Device(Targets),
    Other,
}

type Header = FileHeader64<LE>;

#[derive(Default)]
pub struct HostCode {
    /// Whether the file has an interpreter and no soname. libc has both, and is not a program.
    pub is_program: bool,
    pub soname: Option<String>,
    pub needed: Vec<String>,
    /// `DT_RPATH`, which also serves the libraries that this one loads.
    pub rpath: Option<String>,
    /// `DT_RUNPATH`, which applies only to this file's direct dependencies.
    pub runpath: Option<String>,
    /// Pairs of a needed library and a symbol version that the library must define.
    pub needed_versions: Vec<(String, String)>,
    pub versions: BTreeSet<String>,
    /// The file's embedded offload bundles.
    pub bundles: Bundles,
    /// The byte range of the section that holds those bundles.
    pub bundle_section: Range<u64>,
    pub kpack: Option<KpackReference>,
    /// The byte range of `.rodata`.
    constants: Range<u64>,
}

impl HostCode {
    pub fn targets(&self) -> Targets {
        offload::targets_of(&self.bundles)
    }
}

#[derive(Default)]
struct GpuSections {
    bundles: Range<u64>,
    kpack: Range<u64>,
}

pub fn read(file: &mut (impl Read + Seek), size: u64, start: &[u8]) -> Result<Elf, FormatError> {
    // 64 bits, little-endian.
    if start.get(4..6).is_some_and(|kind| kind != [2, 1]) {
        return Ok(Elf::Other);
    }
    let header = Header::parse(start).map_err(|_| {
        if size < 64 { FormatError::Truncated } else { FormatError::Malformed("ELF header") }
    })?;
    let table_size = u64::from(header.e_shnum(LE)) * u64::from(header.e_shentsize(LE));
    if header.e_shoff(LE).saturating_add(table_size) > size {
        return Err(FormatError::Truncated);
    }
    match (header.e_machine(LE), header.e_type(LE)) {
        (elf::EM_AMDGPU, _) => {
            let target = Target::of_flags(header.e_flags(LE).0, header.e_ident().abi_version);
            Ok(Elf::Device(target.into_iter().collect()))
        }
        (elf::EM_X86_64, elf::ET_DYN | elf::ET_EXEC) => {
            let (mut host, gpu_sections) =
                read_tables(header, Bounded(&ReadCache::new(&mut *file), MAX_TABLE_SIZE))?;
            if gpu_sections.bundles.end.max(gpu_sections.kpack.end) > size {
                return Err(FormatError::Truncated);
            }
            match gpu_sections.kpack.is_empty() {
                true => {
                    host.bundles = match header.e_shoff(LE) {
                        0 => offload::read(file, 0..size, true)?,
                        _ => offload::read(file, gpu_sections.bundles.clone(), false)?,
                    };
                    host.bundle_section = gpu_sections.bundles;
                }
                false => {
                    host.kpack =
                        Some(kpack::unpack(part(file, gpu_sections.kpack)?, "kpack reference")?)
                }
            }
            Ok(Elf::Host(host.into()))
        }
        _ => Ok(Elf::Other),
    }
}

/// Whether `text` is among a library's constants.
pub fn mentions(file: &mut (impl Read + Seek), host: &HostCode, text: &str) -> io::Result<bool> {
    const STRIDE: u64 = 1 << 20;
    let mut chunk = Vec::new();
    for start in host.constants.clone().step_by(STRIDE as usize) {
        chunk.clear();
        let end = host.constants.end.min(start.saturating_add(STRIDE + text.len() as u64));
        if part(file, start..end)?.read_to_end(&mut chunk)? == 0 {
            break;
        }
        if memchr::memmem::find(&chunk, text.as_bytes()).is_some() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The names such as `libfoo.so.1` among a file's constants, which it may pass to `dlopen`.
pub fn library_names(
    file: &mut (impl Read + Seek),
    host: &HostCode,
) -> io::Result<BTreeSet<String>> {
    const STRIDE: u64 = 4 << 20;
    let is_name = |byte: &&u8| byte.is_ascii_alphanumeric() || b"._+-".contains(byte);
    let (mut names, mut chunk) = (BTreeSet::new(), Vec::new());
    for start in host.constants.clone().step_by(STRIDE as usize) {
        chunk.clear();
        let end = host.constants.end.min(start.saturating_add(STRIDE + MAX_NAME_LENGTH));
        if part(file, start..end)?.read_to_end(&mut chunk)? == 0 {
            break;
        }
        for at in memchr::memmem::find_iter(&chunk, b"lib") {
            let length = chunk[at..].iter().take(255).take_while(is_name).count();
            let name = str::from_utf8(&chunk[at..at + length]).unwrap_or_default();
            if chunk.get(at + length) == Some(&0)
                && (name.ends_with(".so") || name.contains(".so."))
            {
                names.insert(name.to_owned());
            }
        }
    }
    Ok(names)
}

fn read_tables<'a, R: ReadRef<'a>>(
    header: &Header,
    data: R,
) -> Result<(HostCode, GpuSections), FormatError> {
    let sections = header.sections(LE, data)?;
    let place = |name: &str| {
        let found = sections.section_by_name(LE, name.as_bytes());
        let (start, size) = found.and_then(|(_, it)| it.file_range(LE)).unwrap_or_default();
        start..start.saturating_add(size)
    };
    let mut host = HostCode { constants: place(".rodata"), ..HostCode::default() };
    if let Some((entries, link)) = sections.dynamic(LE, data)? {
        for entry in entries.iter().take(MAX_NAMES).take_while(|it| it.d_tag(LE) != elf::DT_NULL) {
            let value = |longest| text(&sections, data, link, entry.d_val(LE), longest);
            match entry.d_tag(LE) {
                elf::DT_NEEDED => host.needed.push(value(MAX_NAME_LENGTH)?),
                elf::DT_SONAME => host.soname = Some(value(MAX_NAME_LENGTH)?),
                elf::DT_RPATH if host.rpath.is_none() => {
                    host.rpath = Some(value(MAX_SEARCH_PATH_LENGTH)?)
                }
                elf::DT_RUNPATH if host.runpath.is_none() => {
                    host.runpath = Some(value(MAX_SEARCH_PATH_LENGTH)?)
                }
                _ => {}
            }
        }
    }
    host.is_program = !place(".interp").is_empty() && host.soname.is_none();
    read_versions(&sections, data, &mut host)?;
    Ok((host, GpuSections { bundles: place(".hip_fatbin"), kpack: place(".rocm_kpack_ref") }))
}

fn read_versions<'a, R: ReadRef<'a>>(
    sections: &SectionTable<'a, Header, R>,
    data: R,
    host: &mut HostCode,
) -> Result<(), FormatError> {
    if let Some((libraries, link)) = sections.gnu_verneed(LE, data)? {
        let text = |at: u32| text(sections, data, link, at.into(), MAX_NAME_LENGTH);
        for library in libraries.take(MAX_NAMES) {
            let (library, versions) = library?;
            for version in versions.take(MAX_NAMES - host.needed_versions.len()) {
                host.needed_versions
                    .push((text(library.vn_file.get(LE))?, text(version?.vna_name.get(LE))?));
            }
        }
    }
    if let Some((definitions, link)) = sections.gnu_verdef(LE, data)? {
        for definition in definitions.take(MAX_NAMES) {
            if let Some(name) = definition?.1.next()? {
                host.versions.insert(text(
                    sections,
                    data,
                    link,
                    name.vda_name.get(LE).into(),
                    MAX_NAME_LENGTH,
                )?);
            }
        }
    }
    Ok(())
}

/// Reads one string without reading its whole table: C++ libraries have tens of megabytes of names.
fn text<'a, R: ReadRef<'a>>(
    sections: &SectionTable<'a, Header, R>,
    data: R,
    table: SectionIndex,
    at: u64,
    longest: u64,
) -> Result<String, FormatError> {
    let (start, size) = sections.section(table)?.file_range(LE).unwrap_or_default();
    let bytes = data.read_bytes_at(start.saturating_add(at), size.saturating_sub(at).min(longest));
    let text = bytes.ok().and_then(|bytes| CStr::from_bytes_until_nul(bytes).ok());
    Ok(text.ok_or(FormatError::Malformed("table of names"))?.to_string_lossy().into_owned())
}

impl From<object::Error> for FormatError {
    fn from(_: object::Error) -> Self {
        Self::Malformed("table of sections")
    }
}

/// Refuses the huge reads that a damaged table asks for.
#[derive(Clone, Copy)]
pub(super) struct Bounded<R>(pub R, pub u64);

impl<'a, R: ReadRef<'a>> ReadRef<'a> for Bounded<R> {
    fn len(self) -> Result<u64, ()> {
        self.0.len()
    }

    fn read_bytes_at(self, offset: u64, size: u64) -> Result<&'a [u8], ()> {
        if size > self.1 { Err(()) } else { self.0.read_bytes_at(offset, size) }
    }

    fn read_bytes_at_until(self, range: Range<u64>, delimiter: u8) -> Result<&'a [u8], ()> {
        self.0.read_bytes_at_until(range, delimiter)
    }
}
