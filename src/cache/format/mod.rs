//! What a cache holds: signed entries, and packs of files. Nothing here makes a request.

mod entry;
mod pack;
mod signing;

pub use entry::{Content, Entry, FORMAT, Flaw, MAX_ENTRY_SIZE, Packed, Slot};
pub use pack::{MAX_COMPRESSED_SIZE, Pack, Piece, packs_of};
pub use signing::{PublicKey, SigningKey, random};
