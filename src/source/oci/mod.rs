//! The root file system of an image in a registry or a layout.

mod error;
mod image;
mod layers;
mod manifest;
mod reader;
mod reference;

pub use error::OciError;
pub(super) use image::tool_image;
pub use image::{Defaults, defaults, fetch, resolve, unpack_layout};
pub use reference::Reference;
