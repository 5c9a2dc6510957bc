//! Converts RockBuilder's files into recipes, following what RockBuilder's code does with them.
//! `derivations/rockbuilder.star` is the part that runs when the recipes are built.

mod commands;
mod error;
mod finding;
mod ini;
mod read;
mod starlark;
mod write;

pub use finding::{Finding, Severity};
pub use read::Import;
pub use write::Output;
