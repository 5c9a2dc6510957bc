//! What the project marks private. A mark holds for every target, so marks are gathered from the
//! recipes' text, and where a path is computed, by evaluating all targets.

mod marks;
mod stated;

pub use marks::Marks;
