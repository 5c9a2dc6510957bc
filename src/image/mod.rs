//! OCI images: packing trees as layers, and the layout that lists them.

mod accounts;
mod archive;
mod attach;
mod base;
mod error;
mod gzip;
mod json;
mod labels;
mod layer;
mod layout;
mod passwd;
mod plan;
mod publish;
mod root;
mod sbom;
mod sizes;
mod tarball;
mod thin;
mod user;

pub use archive::write_archive;
pub use attach::{Attachment, attach};
pub use base::Base;
pub use error::ImageError;
pub use labels::{
    ARCH_LABEL, GPU_LABEL, NO_GPU_LABEL, PACKAGES_LABEL, RUN_ENV_PREFIX, SELFTEST_LABEL,
};
pub use layer::pack_layer;
pub use layout::{Layout, assemble};
pub use plan::plan_layer;
pub use publish::publish;
pub use root::attributes_of_stack;
pub use sbom::sbom;
pub use thin::thin;
pub use user::User;
