//! Debian packages. The host's apt resolves and downloads them, as the user has configured it;
//! rdrv pins them, checks them and keeps them.

mod apt;
mod config;
mod control;
mod error;
mod fetch;
mod mirror;
mod ownership;
mod question;
mod repository;
mod resolve;
mod snapshot;
mod state;
mod tarball;
mod unpack;
mod version;

pub use config::{Apt, AptConfig};
pub use error::AptError;
pub use fetch::fetch;
pub use question::{Packages, Question};
pub use repository::Repository;
pub use resolve::{BaseSystem, resolve};
pub use tarball::{fetch_tarball, resolve_tarball};
pub use unpack::unpack;
