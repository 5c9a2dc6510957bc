//! The functions that recipes call. `docs/recipes.md` and `docs/sources.md` are their reference.

#![allow(clippy::too_many_arguments, reason = "these are Starlark's named arguments")]

mod blind_searches;
mod call;
mod callers;
mod debs;
mod globals;
mod image_settings;
mod images;
mod layers;
mod overrides;
mod patches;
mod questions;
mod settings;
mod sources;
mod steps;
mod users;
mod utilities;
mod values;
mod wheels;

pub use globals::globals;
pub use patches::plain_patch;
pub use values::{Context, TreeValue};
