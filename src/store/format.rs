//! Creating a store, and checking the format of an existing store.

use std::path::{Path, PathBuf};

use super::error::StoreError;
use super::fs::{self, At, TempFile};
use super::layout::{Area, FORMAT_FILE, GC_LOCK, STEP_LOCKS};
use super::locks::GcLock;
use crate::model::format_number;

const FORMAT: u32 = 1;
const FORMAT_PREFIX: &str = "rdrv store ";

/// Returns the canonical path of the store.
pub fn create_or_check(folder: &Path) -> Result<PathBuf, StoreError> {
    std::fs::create_dir_all(folder).at("create", folder)?;
    let root = folder.canonicalize().at("open", folder)?;
    let format = root.join(FORMAT_FILE);
    if !format.exists() {
        initialise(&root)?;
    }
    check_format(&root, &std::fs::read(&format).at("read", &format)?)?;
    Ok(root)
}

fn initialise(root: &Path) -> Result<(), StoreError> {
    // `gc` deletes what it does not know, so a folder with other files never becomes a store.
    let is_ours = |name: &str| {
        Area::ALL.iter().any(|area| area.name() == name)
            || [".gitignore", "CACHEDIR.TAG", FORMAT_FILE, "lost+found"].contains(&name)
            || [GC_LOCK, STEP_LOCKS].contains(&name)
    };
    let names = fs::list(root)?;
    let is_being_made = names.iter().any(|name| name == GC_LOCK);
    let is_harmless = |name: &String| [".gitignore", "lost+found"].contains(&name.as_str());
    if !names.iter().all(|name| is_harmless(name) || is_being_made && is_ours(name))
        && !root.join(FORMAT_FILE).exists()
    {
        return Err(StoreError::NotAStore(root.to_owned()));
    }
    let _gc_lock = GcLock::exclusive(root)?;
    create_areas(root)?;
    let sessions = root.join(Area::Sessions.name());
    for (name, text) in [
        (".gitignore", "*\n".to_owned()),
        ("CACHEDIR.TAG", "Signature: 8a477f597d28d172789f06886806bc55\n".to_owned()),
        (FORMAT_FILE, format!("{FORMAT_PREFIX}{FORMAT}\n")),
    ] {
        if !root.join(name).exists() {
            TempFile::in_folder(&sessions, &root.join(name))?.finish_with(text.as_bytes())?;
        }
    }
    Ok(())
}

/// Creates the missing folders. A store from an older rdrv may lack some.
pub fn create_areas(root: &Path) -> Result<(), StoreError> {
    for area in Area::ALL {
        let folder = root.join(area.name());
        if !folder.exists() {
            std::fs::create_dir_all(&folder).at("create", &folder)?;
            fs::set_mode(&folder, area.mode())?;
        }
    }
    Ok(())
}

fn check_format(root: &Path, text: &[u8]) -> Result<(), StoreError> {
    match format_number(text, FORMAT_PREFIX) {
        Some(FORMAT) => Ok(()),
        Some(found) if found > FORMAT => {
            Err(StoreError::NewerFormat { store: root.to_owned(), found, known: FORMAT })
        }
        _ => Err(StoreError::NotAStore(root.to_owned())),
    }
}
