//! The side that runs in the helper, and in each sandbox's init.

mod caller;
mod commands;
mod confine;
mod folder_groups;
mod init;
mod journal;
mod limits;
mod mounts;
mod network;
mod programs;
mod recorder;
pub mod serve;
mod terminal;
mod tracer;
