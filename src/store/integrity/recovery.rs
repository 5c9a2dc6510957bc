//! Cleaning up after processes that were killed, and after a crash of the machine.

use std::fs::File;

use super::gc::Collector;
use crate::store::error::StoreError;
use crate::store::layout::Area;
use crate::store::{fs, session};

/// Removes the folders of killed processes, after syncing or dropping what they wrote.
pub fn clear_dead_sessions(collector: &Collector<'_>) -> Result<(), StoreError> {
    let dir = collector.dir;
    for name in dir.list(Area::Sessions)? {
        let path = dir.path(Area::Sessions, &name);
        let Ok(folder) = File::open(&path) else { continue };
        if !path.is_dir() || folder.try_lock().is_err() {
            continue;
        }
        if session::is_of_this_boot(&name) {
            dir.session.sync()?;
        } else {
            collector.remove_unrecorded()?;
        }
        // A killed build's processes may still be exiting; the next run tries again.
        let _ = fs::remove(&path);
    }
    Ok(())
}
