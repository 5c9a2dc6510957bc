//! The project on disk: its folders, configuration, tracks and settings.

mod config;
mod edited;
mod folder;
mod gitignore;
mod layout;
mod loads;
mod read_set;
mod settings;
pub mod shipped;
mod track;
mod tracked;

pub use config::Config;
pub use edited::EditedSource;
pub use folder::Project;
pub use layout::{INPUTS, MAIN, RECIPES, SHIPPED, TRACKS};
pub use loads::beside;
pub use read_set::{FileKind, ReadSet};
pub use settings::{Assignment, Settings};
pub use track::Track;
