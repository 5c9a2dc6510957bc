//! glibc's `/etc/ld.so.cache`. The loader reads this, and never `ld.so.conf`.

use std::collections::HashMap;
use std::ffi::CStr;

use super::FormatError;

const MAGIC: &[u8] = b"glibc-ld.so.cache1.1";
const HEADER_SIZE: usize = 48;
const ENTRY_SIZE: usize = 24;
/// The flags of an entry for an x86-64 glibc library.
const X86_64_GLIBC: u32 = 0x0303;
const MAX_PATH_LENGTH: usize = 4096;
const MAX_ENTRIES: usize = 20_000;

/// The path of each library, by its name.
pub fn read_loader_cache(file: &[u8]) -> Result<HashMap<String, String>, FormatError> {
    // Before glibc 2.32, a table in an older format comes first.
    let start = memchr::memmem::find(file, MAGIC).ok_or(FormatError::Malformed("header"))?;
    let cache = &file[start..];
    let number =
        |bytes: &[u8], at: usize| Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?));
    let text = |at: u32| {
        let rest = cache.get(at as usize..)?;
        Some(
            CStr::from_bytes_until_nul(&rest[..rest.len().min(MAX_PATH_LENGTH)])
                .ok()?
                .to_string_lossy()
                .into_owned(),
        )
    };
    let read = || {
        let count = (number(cache, MAGIC.len())? as usize).min(MAX_ENTRIES);
        let mut paths = HashMap::new();
        for entry in cache.get(HEADER_SIZE..HEADER_SIZE + count * ENTRY_SIZE)?.chunks(ENTRY_SIZE) {
            if number(entry, 0)? == X86_64_GLIBC {
                paths.entry(text(number(entry, 4)?)?).or_insert(text(number(entry, 8)?)?);
            }
        }
        Some(paths)
    };
    read().ok_or(FormatError::Truncated)
}
