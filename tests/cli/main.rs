//! The binary, run as users run it. `tests/run` installs the tools that these need.

#![allow(clippy::unwrap_used, clippy::print_stderr, reason = "a test fails by panicking")]

mod bad_input;
mod budget;
mod bundles;
mod cache_backends;
mod cache_faults;
mod caching;
mod chaos;
mod commands;
mod damage;
mod debian;
mod debian_archives;
mod escapes;
mod formats;
mod git;
mod golden;
mod images;
mod import;
mod inspect;
mod jobs;
mod layers;
mod limits;
mod manual;
mod oci;
mod patches;
mod provenance;
mod questions;
mod rebuilds;
mod registries;
mod repeats;
mod sandbox;
mod saved_work;
mod scheduling;
mod slurm;
mod sources;
mod store;
mod support;
mod terminal;
mod trees;
mod variables;
mod wheels;
mod workflows;
mod working;
