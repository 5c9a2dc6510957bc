//! Analysing an application's shell commands: what they need, and what cannot work in a sandbox.

mod paths;
mod pip;
mod programs;
mod script;
mod shell;
mod variables;

pub use pip::WheelSet;
pub use script::{Requirements, Translator};
pub use variables::{Variables, is_name};
