//! Steps, their keys and records, and the graph that they form.

pub mod action;
pub mod compiler_cache;
pub mod document;
pub mod graph;
pub mod image;
pub mod logins;
pub mod patch;
pub mod privacy;
pub mod record;
pub mod source;
