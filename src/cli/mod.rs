//! The command line: arguments and output. Only this module prints.

mod abort;
mod commands;
mod flags;
mod start;
mod summary;
mod ui;

pub use start::main;
