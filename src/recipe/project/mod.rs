//! The project on disk: its folders, configuration, tracks and settings.

mod config;
mod edited;
mod folder;
mod gitignore;
mod layout;
mod read_set;
mod settings;
pub mod shipped;
mod track;
mod tracked;

pub use config::Config;
pub use edited::EditedSource;
pub use folder::Project;
pub use layout::{MAIN, TRACKS};
pub use read_set::{FileKind, ReadSet};
pub use settings::{Assignment, Settings};
pub use track::Track;
