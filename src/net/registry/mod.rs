//! OCI registries.

mod auth;
mod client;
mod name;

pub use client::{INDEX, MANIFEST, Registry};
pub use name::RepositoryName;
