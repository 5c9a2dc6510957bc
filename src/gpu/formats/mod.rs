//! Parsers for GPU code and ELF dependencies. The files are untrusted.
//!
//! Only headers and tables are read, and no size that a file states is allocated unchecked. This folder uses
//! nothing of rdrv but `Arch`, so that `tests/fuzz` can compile it alone.

mod binary;
mod elf;
mod error;
mod kpack;
mod loader_cache;
mod offload;
mod reading;
mod symbols;
mod target;

pub use binary::{Binary, read};
pub use elf::{HostCode, library_names, mentions};
pub use error::FormatError;
pub use kpack::{Kpack, KpackReference};
pub use loader_cache::read_loader_cache;
pub use offload::Bundles;
pub use symbols::{Import, Symbols};
pub use target::{Target, Targets};

#[cfg(test)]
mod samples;
#[cfg(test)]
mod tests;
