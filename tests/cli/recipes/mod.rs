//! Evaluating recipes, and importing them from RockBuilder.

mod bad_input;
mod import;
mod limits;
mod questions;
mod variables;
