//! OCI registries.

mod auth;
mod client;
mod github;
mod logins;
mod name;

pub use client::{INDEX, MANIFEST, Registry};
pub use name::RepositoryName;
