//! A step's ccache folder. `docs/long-builds.md` says what users may expect of it.

mod cache;
mod folder;
mod settings;
mod stats;

pub use cache::CompilerCache;
pub use folder::Coverage;
