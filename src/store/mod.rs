//! The local store. `docs/formats.md` gives the layout, and `docs/concepts.md` the rules that let
//! processes share a store.
//!
//! [`Store`] opens the store and holds its parts. Each part owns one kind of data, and reaches the
//! disk through the shared [`dir::StoreDir`]. Each folder here uses only those listed before it:
//!
//! - `fs`: file operations, also for files outside the store.
//! - `objects`: the content-addressed data.
//! - `folders`: trees written out as real folders, and folders read back into trees.
//! - `state`: data that is looked up by key or by name, and can change.
//! - `integrity`: garbage collection, crash recovery and verification.

mod dir;
mod error;
mod folders;
mod format;
pub mod fs;
mod integrity;
mod layout;
mod locks;
mod objects;
mod open;
mod session;
mod state;

pub use error::{FULL_STORE_HINT, StoreError};
pub use folders::checkouts::Checkout;
pub use folders::mirror::mirror;
pub use folders::saved_dirs;
pub use folders::scan::Scanned;
pub use fs::{Scratch, TempFile, TempFolder};
pub use integrity::gc::Collected;
pub use locks::StepLock;
pub use objects::staging::Staging;
pub use open::Store;
pub use state::clones::CloneFolder;
pub use state::history::History;
pub use state::receipts::ReceiptFiles;
