//! Running one derivation in its sandbox.

mod attributes;
mod build_dir;
mod builder;
mod bytecode;
mod compile_commands;
mod compiler_cache;
mod develop;
mod jobserver;
mod log;
mod machine;
mod memory;
mod monitor;
mod output;
mod root;
mod shell;

pub use build_dir::{Attempt, MIRROR, Progress, Resumed, SCRIPTS};
pub use builder::{Builder, Built};
pub use develop::Develop;
pub use machine::Memory;
pub use memory::MemoryTracker;
pub use monitor::StopReason;
pub use root::stack;
pub use shell::{ShellRequest, enter_shell};
