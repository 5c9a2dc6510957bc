//! Remote caches: signed records, manifests and packs on plain object storage. `docs/formats.md`
//! gives the format, and the rules that let pushes and `gc` run side by side.
//!
//! A run can do without a cache, so a cache's failure is a warning, and the caller moves on.

mod backend;
mod caches;
mod client;
mod error;
mod format;
mod gc;
mod health;
mod push;
mod release;
mod releases;
mod remote;
mod transfer;

pub use backend::Address;
pub use caches::Caches;
pub use format::{PublicKey, SigningKey};
pub use gc::{Retention, collect_garbage};
pub use push::ReleaseMode;
pub use release::{Release, ReleaseError, forget_release, open_bundle_file};
pub use remote::Remote;
