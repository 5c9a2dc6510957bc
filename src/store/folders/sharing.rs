//! How a folder shares its files' content with the store.

use crate::model::Blob;
use crate::store::layout::blob_name;

#[derive(Clone, Copy, PartialEq)]
pub enum Sharing {
    /// A reflink where the file system can make one.
    Copy,
    HardLink,
    /// A file of the right size with no data, whose attributes tell overlayfs which blob to read
    /// in its place. Unlike a hard link, it is an inode of its own with one name.
    Redirect,
}

impl Sharing {
    /// The cheapest way that a build cannot tell from a copy. Since Linux 6.16, a user namespace
    /// may mount an overlay with redirects.
    pub fn for_sandboxes() -> Self {
        let Ok(system) = nix::sys::utsname::uname() else { return Self::Copy };
        let release = system.release().to_string_lossy();
        let numbers =
            release.split(|c: char| !c.is_ascii_digit()).map_while(|it| it.parse::<u32>().ok());
        if numbers.ge([6, 16]) { Self::Redirect } else { Self::Copy }
    }
}

/// The blob's path from the root of the overlay's data layer, which is `blobs/`.
pub fn redirect_target(blob: &Blob) -> String {
    format!("/{}", blob_name(blob))
}
