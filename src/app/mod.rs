//! What the commands do. Nothing here prints, and only `host.rs` and `signing_key.rs` read the environment.

pub mod caches;
pub mod checks;
mod failure;
pub mod freezing;
mod frontend;
pub mod host;
pub mod inspect;
pub mod job;
pub mod links;
pub mod matrix;
mod options;
mod outcome;
pub mod provenance;
pub mod repeat;
mod signing_key;
pub mod submit;
pub mod thaw;
mod variables;
mod work;
pub mod workflows;
mod workspace;

pub use failure::Failure;
pub use frontend::Frontend;
pub use options::{Options, quoted};
pub use work::{Work, phase_of};
pub use workspace::Workspace;
