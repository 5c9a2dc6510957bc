//! Sources. Each kind has a `resolve`, which turns a question into a pin, and a `fetch`, which
//! turns a pin into a tree.

mod archive;
mod context;
pub mod debian;
mod error;
mod fetch;
pub mod git;
pub mod local;
pub mod oci;
pub mod own_outputs;
pub mod patch;
mod tool;
pub mod url;
pub mod wheels;

pub use archive::unpack_file;
pub use context::Sources;
pub use error::SourceError;
pub use fetch::{fetch, fetch_now};
pub use tool::Tools;
