//! The files of a commit. The host's git does the transfers, as the user has configured it.

mod address;
mod clone;
mod error;
mod fetch;
mod lfs;
mod lfs_config;
mod lfs_server;
mod redirect;
mod remote;
mod resolve;

pub use address::as_url;
pub use error::GitError;
pub use fetch::{LFS_CONFIG, Options, fetch};
pub use resolve::resolve;
