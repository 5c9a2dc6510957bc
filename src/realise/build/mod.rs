//! Running one derivation in its sandbox.

mod attributes;
mod build_dir;
mod builder;
mod bytecode;
mod changes;
mod compiler_cache;
mod jobserver;
mod log;
mod machine;
mod memory;
mod monitor;
mod output;
mod owners;
mod root;

pub use build_dir::{Attempt, BuildDir, MIRROR, Progress, Resumed, SCRIPTS};
pub use builder::{Builder, Built};
pub use compiler_cache::CompilerCache;
pub use machine::Memory;
pub use memory::MemoryTracker;
pub use monitor::StopReason;
pub use root::stack;
