//! Trees of files, and the operations that make a tree from other trees.

pub mod attributes;
pub mod build_attributes;
pub mod chmod_mode;
pub mod entry;
mod manifest;
pub mod ownership;
pub mod path;
pub mod patterns;
pub mod search;
pub mod select;
pub mod sought;
pub mod stack;
pub mod tree;
