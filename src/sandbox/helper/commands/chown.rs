//! Which ids a `chown` or a `chgrp` means to set.
//!
//! Given only a user or only a group, BusyBox passes both ids to the kernel. It takes the other one
//! from the file, and in a build that is always root's.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::line::words_of;

/// Whether the program means it when it gives an open file to root. Others only copy the owner that they see.
pub fn means_root(line: &[OsString]) -> bool {
    ["dpkg", "install", "tar"].iter().any(|name| words_of(name, line).is_some())
}

/// Whether the program with this command line sets the user, and whether it sets the group.
pub fn named_ids(line: &[OsString]) -> (bool, bool) {
    if words_of("chgrp", line).is_some() {
        return (false, true);
    }
    let words = words_of("chown", line).unwrap_or_default().iter().map(|it| it.as_encoded_bytes());
    let mut candidates = words.take_while(|it| !it.starts_with(b"--"));
    match candidates.find(|it| !it.starts_with(b"-")) {
        Some([b':' | b'.', ..]) => (false, true),
        Some(owner) => (true, owner.iter().any(|it| b":.".contains(it))),
        None => (true, true),
    }
}

/// The file of a `chown --reference`, whose real owner the program cannot see.
pub fn reference(line: &[OsString]) -> Option<&Path> {
    let mut words = words_of("chown", line)?.iter().map(|it| it.as_bytes());
    let file = match words.find_map(|it| it.strip_prefix(b"--reference"))? {
        [b'=', file @ ..] => file,
        _ => words.next()?,
    };
    Some(OsStr::from_bytes(file).as_ref())
}
