//! Python wheels from package indexes, for one Python and whatever the host has.

mod catalogue;
mod error;
mod examine;
mod fetch;
mod forbidden;
mod index;
mod lenient;
mod metadata;
mod platform;
mod question;
mod resolve;
mod state;

pub use error::WheelError;
pub use fetch::fetch;
pub use index::versions;
pub use platform::Platform;
pub use question::{Pin, Question};
pub use resolve::resolve;
pub use state::Indexes;
