//! Writing the imported recipes and patches into a project.

mod output;
mod recipes;

pub use output::Output;
