//! From Starlark recipes, a track's settings and its lock to a graph of steps.
//!
//! | Folder | Its job |
//! |---|---|
//! | `resolve/` | Pins the sources that the targets reach, builds the graph, and updates the lock |
//! | `eval/` | Loads the recipe files, and calls a target's function |
//! | `builtins/` | The functions that recipes call |
//! | `privacy/` | What the recipes mark private |
//! | `inputs/` | The other projects that recipes are loaded from |
//! | `lock/` | Questions about the outside world, their answers, and the lock file |
//! | `project/` | The project's folder, configuration, tracks and settings |
//! | `watchdog/` | The limits on a recipe's time, memory and stack |
//!
//! Evaluating a target gives *pending steps*, whose sources are not pinned yet. Evaluation never
//! waits for the network: it stops at a question that the lock cannot answer. The resolver then
//! asks all open questions in parallel, and evaluates again.

mod arguments;
mod builtins;
mod error;
mod eval;
mod inputs;
mod lock;
mod pending;
mod privacy;
mod project;
mod resolve;
mod target;
mod text;
pub mod watchdog;

pub use arguments::{name as checked_name, tag as checked_tag};
pub use builtins::plain_patch;
pub use error::RecipeError;
pub use eval::Recipes;
pub use inputs::{InputResolver, Inputs, ProjectAddress, Refresh};
pub use lock::brief;
pub use project::{
    Assignment, Config, EditedSource, MAIN, Project, ReadSet, Settings, Track, shipped,
};
pub use resolve::{Evaluated, PinChange, Resolver, Tokens};
pub use target::{Goal, Target};
pub use text::{TextFile, plain as plain_text};
