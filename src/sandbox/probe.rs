//! Changes that builds make to their root. Some file systems let an overlay be mounted and then
//! refuse these, as ZFS before 2.2 does.

use std::path::Path;
use std::{fs, io};

use super::error::{During, SetupError, Stage};

/// Fills the overlay's lower layer.
pub fn prepare_root(root: &Path) -> io::Result<()> {
    fs::create_dir(root.join("folder"))?;
    ["renamed", "deleted", "folder/file"].iter().try_for_each(|name| fs::write(root.join(name), ""))
}

/// Runs inside the sandbox.
pub fn change_root() -> Result<(), SetupError> {
    fs::rename("/renamed", "/new").during(Stage::Overlay, "rename a file in an overlay")?;
    fs::remove_file("/deleted").during(Stage::Overlay, "delete a file in an overlay")?;
    fs::remove_dir_all("/folder")
        .and_then(|()| fs::create_dir("/folder"))
        .during(Stage::Overlay, "replace a folder in an overlay")
}
