//! Sandboxes that the user works in: `run`, `shell` and `develop`.

mod attached;
mod compile_commands;
mod container;
mod develop;
mod shell;

pub use container::Container;
pub use develop::Develop;
pub use shell::{ShellRequest, enter_shell};
