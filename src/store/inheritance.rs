//! Keeping the settings of the folders above the store away from the files that rdrv makes.

use std::fs::File;
use std::io;

use rustix::io::Errno;

/// A default ACL overrides the umask, and a setgid folder hands down its group. Shared folders
/// often have both. Every file of a store or a build is made below a session's folder, so it is
/// enough to clear them there.
pub(super) fn clear(folder: &File) -> io::Result<()> {
    for name in ["system.posix_acl_default", "system.posix_acl_access"] {
        match rustix::fs::fremovexattr(folder, name) {
            Err(Errno::NODATA | Errno::NOTSUP) => {}
            removed => removed?,
        }
    }
    Ok(rustix::fs::fchmod(folder, 0o700.into())?)
}
