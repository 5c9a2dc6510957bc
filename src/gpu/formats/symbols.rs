//! The dynamic symbols that a program or library defines and needs.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{Read, Seek};

use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, SectionHeader, Sym};
use object::{LittleEndian as LE, ReadCache, StringTable};

use super::FormatError;
use super::elf::Bounded;

/// The limit for one table, and for all names together. PyTorch has tens of megabytes of names.
const MAX_TABLE_SIZE: u64 = 256 << 20;

#[derive(Default)]
pub struct Symbols {
    /// The symbols that must resolve for the file to load: not weak, and named by a relocation.
    pub imports: Vec<Import>,
    /// Hashes of a name with a `Binding`, since an image has millions of long names.
    exports: HashSet<u64>,
}

pub struct Import {
    pub name: String,
    pub version: Option<String>,
    /// The hashes of the two exports that would satisfy this import.
    keys: [u64; 2],
}

/// Which references a definition satisfies.
#[derive(Hash)]
enum Binding<'a> {
    All,
    Unversioned,
    Version(&'a [u8]),
}

impl Symbols {
    pub fn read(file: &mut (impl Read + Seek)) -> Result<Self, FormatError> {
        let cache = ReadCache::new(file);
        let data = Bounded(&cache, MAX_TABLE_SIZE);
        let sections = FileHeader64::<LE>::parse(data)?.sections(LE, data)?;
        let table = sections.symbols(LE, data, elf::SHT_DYNSYM)?;
        if table.is_empty() {
            return Ok(Self::default());
        }
        let names = sections.section(table.string_section())?.data(LE, data)?;
        let names: StringTable<'_> = StringTable::new(names);
        let versions = sections.versions(LE, data)?.unwrap_or_default();
        let mut is_relocated = vec![false; table.len()];
        for section in sections.iter().filter(|it| it.link(LE) == table.section()) {
            for relocation in section.rela(LE, data)?.map_or(&[][..], |(all, _)| all) {
                if let Some(slot) = is_relocated.get_mut(relocation.r_sym(LE, false) as usize) {
                    *slot = true;
                }
            }
        }

        let (mut symbols, mut name_bytes) = (Self::default(), 0);
        for (index, symbol) in table.enumerate().filter(|(_, it)| !it.is_local()) {
            let (name, number) = (symbol.name(LE, names)?, versions.version_index(LE, index));
            let version = versions.version(number.index())?.map(|it| it.name());
            name_bytes += (name.len() + version.map_or(0, <[u8]>::len)) as u64;
            if name_bytes > MAX_TABLE_SIZE {
                return Err(FormatError::Malformed("table of names"));
            }
            if !symbol.is_undefined(LE) {
                symbols.exports.insert(key(name, version.map_or(Binding::All, Binding::Version)));
                // A reference without a version gets the default one, or the file's first.
                if version.is_some() && (!number.is_hidden() || number.index().0 == 2) {
                    symbols.exports.insert(key(name, Binding::Unversioned));
                }
            } else if !symbol.is_weak() && is_relocated[index.0] {
                let exact = version.map_or(Binding::Unversioned, Binding::Version);
                let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
                let keys = [key(name, exact), key(name, Binding::All)];
                symbols.imports.push(Import { name: text(name), version: version.map(text), keys });
            }
        }
        Ok(symbols)
    }

    pub fn defines(&self, import: &Import) -> bool {
        import.keys.iter().any(|key| self.exports.contains(key))
    }
}

impl std::fmt::Display for Import {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.name)?;
        self.version.iter().try_for_each(|version| write!(f, "@{version}"))
    }
}

fn key(name: &[u8], binding: Binding<'_>) -> u64 {
    let mut hasher = DefaultHasher::new();
    (name, binding).hash(&mut hasher);
    hasher.finish()
}
