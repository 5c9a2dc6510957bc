//! From Starlark recipes, a track's settings and its lock to a graph of steps.
//!
//! Evaluating a target gives *drafts*: steps whose sources are still questions. Pinning then
//! answers only the questions that the target reaches, from the lock where it can. A recipe that
//! asks something which the lock cannot tell is stopped there, and run again once that is known.

mod answers;
mod arguments;
mod ask;
mod builtins;
mod config;
mod draft;
mod edited;
mod error;
mod evaluate;
mod facts;
mod gitignore;
mod interpreter;
mod load;
mod lock;
mod nesting;
mod own_files;
mod patches;
mod pin;
mod private;
mod project;
mod query;
mod sealed;
mod settings;
pub mod shipped;
mod sightings;
mod stated_marks;
mod target;
mod text;
mod track;
mod update;
pub mod watchdog;

pub use arguments::{name as checked_name, tag as checked_tag};
pub use config::Config;
pub use edited::EditedSource;
pub use error::RecipeError;
pub use evaluate::Recipes;
pub use patches::plain_patch;
pub use pin::{Evaluated, Pinner};
pub use project::{MAIN, Project};
pub use query::brief;
pub use settings::{Assignment, Settings};
pub use sightings::Sightings;
pub use target::Target;
pub use text::{TextFile, plain as plain_text};
pub use track::Track;
pub use update::Movement;
