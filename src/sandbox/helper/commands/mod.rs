//! The commands that act on attributes. A build does not see those, so such a command's system
//! calls do not show what it was meant to do. Its command line does.

mod chmod;
mod chown;
mod cp;
mod find;
mod line;

pub use chmod::Chmod;
pub use chown::{named_ids, reference, unpacks_owners};
pub use cp::{CopiedFile, Cp};
pub use find::{crosses_mounts, searches};
pub use line::{is_watched, words_of};
