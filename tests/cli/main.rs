//! The binary, run as users run it. `tests/run` installs the tools that these need.

#![allow(clippy::unwrap_used, clippy::print_stderr, reason = "a test fails by panicking")]

mod builds;
mod caches;
mod clusters;
mod commands;
mod images;
mod keys;
mod layers;
mod projects;
mod recipes;
mod sources;
mod store;
mod support;
