//! Extended attributes, which nix does not wrap: ACLs, and the marks that overlayfs uses.

use std::fs::{File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::path::Path;

use rustix::fs::{
    XattrFlags, fremovexattr, fsetxattr, lgetxattr, llistxattr, lremovexattr, lsetxattr,
};
use rustix::io::Errno;

use super::ops::{At, set_mode};
use crate::store::error::StoreError;

const OPAQUE: &str = "user.overlay.opaque";
const METACOPY: &str = "user.overlay.metacopy";
const REDIRECT: &str = "user.overlay.redirect";

/// Stops `folder` from passing on what it inherited from the folders above. A default ACL
/// overrides the umask, and a setgid folder hands down its group. Shared folders often have both.
pub fn clear_inherited(folder: &File) -> io::Result<()> {
    for name in ["system.posix_acl_default", "system.posix_acl_access"] {
        match fremovexattr(folder, name) {
            Err(Errno::NODATA | Errno::NOTSUP) => {}
            removed => removed?,
        }
    }
    folder.set_permissions(Permissions::from_mode(0o700))
}

/// A manifest has no extended attributes, so a stored file must not carry any into later builds.
pub fn strip(file: &Path) -> Result<(), StoreError> {
    let length = match llistxattr(file, &mut [0u8; 0]) {
        Ok(0) | Err(Errno::NOTSUP) => return Ok(()),
        length => length.at("read the attributes of", file)?,
    };
    let mut names = vec![0; length];
    llistxattr(file, &mut names).at("read the attributes of", file)?;
    set_mode(file, 0o600)?;
    names
        .split(|&byte| byte == 0)
        .filter(|name| name.starts_with(b"user.") || name.starts_with(b"system.posix_acl"))
        .try_for_each(|name| lremovexattr(file, name))
        .at("remove the attributes of", file)
}

/// Whether this is an overlay's mark for a deleted file.
pub fn is_whiteout(metadata: &Metadata) -> bool {
    metadata.file_type().is_char_device() && metadata.rdev() == 0
}

/// Whether an upper folder was removed and created again, and so hides the lower folder.
pub fn is_opaque(folder: &Path) -> Result<bool, StoreError> {
    let mut value = [0; 8];
    match lgetxattr(folder, OPAQUE, &mut value) {
        Err(Errno::NODATA) => Ok(false),
        length => Ok(value[..length.at("read the attributes of", folder)?] == *b"y"),
    }
}

pub fn set_opaque(folder: &Path) -> Result<(), StoreError> {
    lsetxattr(folder, OPAQUE, b"y", XattrFlags::empty()).at("mark", folder)
}

/// Tells overlayfs to read the file's content from `target`, a path in the overlay's data layer.
pub fn set_redirect(file: &File, target: &str) -> io::Result<()> {
    fsetxattr(file, METACOPY, b"", XattrFlags::empty())?;
    Ok(fsetxattr(file, REDIRECT, target.as_bytes(), XattrFlags::empty())?)
}

pub fn has_redirect(file: &Path, target: &str) -> bool {
    let has = |name: &str, wanted: &str| {
        let mut value = [0; 128];
        lgetxattr(file, name, &mut value).is_ok_and(|length| value[..length] == *wanted.as_bytes())
    };
    has(METACOPY, "") && has(REDIRECT, target)
}
