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
mod sdist;
mod state;

pub use error::WheelError;
pub use fetch::fetch;
pub use index::versions;
pub use platform::Platform;
pub use question::{Pin, Question};
pub use resolve::resolve;
pub use sdist::{SdistPin, fetch_sdist, resolve_sdist};
pub use state::Indexes;
