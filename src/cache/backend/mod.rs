//! Plain object storage. A new backend implements `Backend`, and gets a variant of `Address`.

mod address;
mod archive;
mod folder;
mod http;
mod oci;
mod s3;
mod storage;

pub use address::Address;
pub use archive::Archive;
pub use folder::Folder;
pub use storage::{Backend, Kind, Name, Stat};
