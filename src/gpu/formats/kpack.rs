//! kpack: an archive with the GPU code that AMD's builds take out of their libraries.

use std::collections::BTreeMap;
use std::io::{BufReader, Read, Seek};

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::reading::{part, read_u32, read_u64};
use super::{FormatError, Target, Targets};

const MAX_INDEX_SIZE: u64 = 16 << 20;
const MAX_INDEX_DEPTH: usize = 16;

/// The targets that the archive has code for, by library name.
pub struct Kpack(BTreeMap<String, Targets>);

/// The section that replaces a library's GPU code, and points to its archives.
#[derive(Deserialize)]
pub struct KpackReference {
    pub kernel_name: String,
    /// Relative to the library. `@GFXARCH@` stands for any arch.
    pub kpack_search_paths: Vec<String>,
}

#[derive(Deserialize)]
struct Index {
    toc: BTreeMap<String, BTreeMap<String, IgnoredAny>>,
}

impl Kpack {
    pub fn targets(&self) -> Targets {
        self.0.values().flatten().copied().collect()
    }

    pub fn targets_of(&self, reference: &KpackReference) -> Targets {
        self.0.get(&reference.kernel_name).cloned().unwrap_or_default()
    }
}

pub fn read(file: &mut (impl Read + Seek), size: u64) -> Result<Kpack, FormatError> {
    let mut header = part(file, 4..16)?;
    let start = match (read_u32(&mut header)?, read_u64(&mut header)?) {
        (1, start) if start < size => start,
        (1, _) => return Err(FormatError::Truncated),
        (version, _) => return Err(FormatError::Version("kpack", version)),
    };
    let Index { toc } = unpack(part(file, start..size)?, "kpack index")?;
    let mut libraries: BTreeMap<String, Targets> = BTreeMap::new();
    for (name, by_target) in toc {
        // A library with several bundles has an entry `name#0`, `name#1` and so on for each.
        let numbered = name.rsplit_once('#').filter(|(_, number)| number.parse::<u32>().is_ok());
        let targets =
            libraries.entry(numbered.map_or(&*name, |(name, _)| name).to_owned()).or_default();
        targets.extend(by_target.keys().filter_map(|it| Target::at_end_of(it)));
    }
    Ok(Kpack(libraries))
}

pub(super) fn unpack<T: DeserializeOwned>(
    from: impl Read,
    what: &'static str,
) -> Result<T, FormatError> {
    let mut reader = rmp_serde::Deserializer::new(BufReader::new(from.take(MAX_INDEX_SIZE)));
    reader.set_max_depth(MAX_INDEX_DEPTH);
    T::deserialize(&mut reader).map_err(|_| FormatError::Malformed(what))
}
