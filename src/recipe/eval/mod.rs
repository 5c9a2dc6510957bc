//! Running the recipes: loading their files, and calling the targets' functions.

mod expand;
mod interpreter;
mod load;
mod nesting;
mod recipes;

pub use recipes::Recipes;
