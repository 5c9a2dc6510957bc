//! Turning targets into a graph: evaluating them, answering their questions, and evaluating again.

mod ask;
mod graph;
mod marks;
mod own_files;
mod patch_folders;
mod resolver;
mod round;
mod tokens;
mod update;

pub use graph::Evaluated;
pub use resolver::Resolver;
pub use tokens::Tokens;
pub use update::PinChange;
