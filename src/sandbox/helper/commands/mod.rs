//! The commands that act on attributes. A build does not see those, so such a command's system
//! calls do not show what it was meant to do. Its command line does.

mod chmod;
mod chown;
mod cp;
mod find;
mod install;
mod line;

pub use chmod::Chmod;
pub use chown::{means_root, named_ids, reference};
pub use cp::{CopiedFile, Cp};
pub use find::{crosses_mounts, searches};
pub use install::InstallFolders;
pub use line::{is_watched, words_of};
