//! Recognising the files that rdrv wrote, so that `local` sources leave them out.

use std::fs::Metadata;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::LazyLock;

use crate::cache::SigningKey;
use crate::store::Store;
use crate::store::fs::TEMP_PREFIX;

/// Marks a folder that `rdrv checkout` wrote.
pub const CHECKOUT_LEDGER: &str = ".git/rdrv.json";
/// The configuration file, which may hold the passwords of caches and mirrors.
pub const CONFIG: &str = "rdrv.toml";

const OUTPUT_ATTRIBUTE: &str = "user.rdrv.output";
const TAR_BLOCK: u64 = 512;

/// The files that standard output and standard error are redirected to.
static LOGS: LazyLock<Vec<(u64, u64)>> = LazyLock::new(|| {
    let streams =
        [nix::sys::stat::fstat(std::io::stdout()), nix::sys::stat::fstat(std::io::stderr())];
    streams.into_iter().flatten().map(|it| (it.st_dev, it.st_ino)).collect()
});

/// Marks a file that rdrv writes with an extended attribute, since it may have any name.
pub fn mark_as_output(file: impl AsFd) {
    // A pipe cannot be marked, and needs no mark.
    let _ = rustix::fs::fsetxattr(file, OUTPUT_ATTRIBUTE, b"", rustix::fs::XattrFlags::empty());
}

pub fn is_marked(place: &Path) -> bool {
    rustix::fs::lgetxattr(place, OUTPUT_ATTRIBUTE, &mut [0u8; 0]).is_ok()
}

pub fn is_own(place: &Path, metadata: &Metadata) -> bool {
    let name = place.file_name().unwrap_or_default().to_string_lossy();
    if name.strip_prefix(TEMP_PREFIX).is_some_and(|rest| rest.starts_with('-')) {
        return true;
    }
    if metadata.is_dir() {
        let is_cache = |format: Vec<u8>| format.starts_with(b"rdrv cache ");
        let format = Some(place.join("meta/format")).filter(|it| it.is_file());
        return Store::is_at(place)
            || place.join(CHECKOUT_LEDGER).exists()
            || format.is_some_and(|it| std::fs::read(it).is_ok_and(is_cache));
    }
    let is_key = || {
        SigningKey::FILE_SIZES.contains(&metadata.len())
            && std::fs::read_to_string(place).is_ok_and(|text| SigningKey::parse(&text).is_some())
    };
    let is_archive = || {
        metadata.len().is_multiple_of(TAR_BLOCK) && (name.ends_with(".rdrv") || is_marked(place))
    };
    name == CONFIG
        || name == "compile_commands.json" && is_marked(place)
        || metadata.is_file()
            && (LOGS.contains(&(metadata.dev(), metadata.ino())) || is_key() || is_archive())
}
