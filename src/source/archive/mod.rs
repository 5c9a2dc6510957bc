//! Unpacking tar, zip and cpio into a tree. `docs/archives.md` has the rules.
//!
//! A name from an archive goes into a manifest and never reaches the file system, so no archive
//! can write outside its tree.

mod compression;
mod cpio;
mod error;
mod fields;
mod input;
mod lzip;
mod lzw;
mod members;
mod tar;
mod unpacker;
mod zip;

pub use error::ArchiveError;
pub use members::{Member, NamedMember, StatedAttributes};
pub use unpacker::{Unpacker, unpack_error, unpack_file};
