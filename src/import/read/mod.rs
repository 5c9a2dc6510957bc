//! Reading RockBuilder's applications, lists and patches.

mod app;
mod changes;
mod folder;
mod import;

pub use app::App;
pub use changes::{File, TOP, files_in, patch_dir};
pub use import::{Import, Imported};
