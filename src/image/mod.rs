//! OCI images: packing trees as layers, and the layout that lists them.

mod archive;
mod attach;
mod gzip;
mod layer;
mod layout;
mod publish;
mod sbom;
mod tarball;

pub use archive::write_archive;
pub use attach::{Attachment, attach};
pub use layer::pack_layer;
pub use layout::{Layout, SYSTEM_PATH, assemble};
pub use publish::publish;
pub use sbom::sbom;

use crate::model::{Diagnostic, Tree, TreeError, TreePath};
use crate::net::NetError;
use crate::store::{Store, StoreError};

pub const ARCH_LABEL: &str = "rdrv.arch";
/// The label that lists the components with GPU code, separated by commas.
pub const GPU_LABEL: &str = "rdrv.components.gpu";
/// The label that lists the components without.
pub const NO_GPU_LABEL: &str = "rdrv.components.no-gpu";
/// The label that names a program which tests the image on a GPU.
pub const SELFTEST_LABEL: &str = "rdrv.selftest";

#[derive(Debug, thiserror::Error)]
pub enum ImageError {
    #[error("`/{0}` cannot be in a layer, where a name that starts with `.wh.` means a deletion")]
    ReservedName(TreePath),
    #[error("the tree is not an OCI image: `{0}` is missing or malformed")]
    Malformed(String),
    #[error("cannot describe the image")]
    Spec(#[from] oci_spec::OciSpecError),
    #[error(transparent)]
    Net(#[from] NetError),
    #[error(transparent)]
    Tree(#[from] TreeError),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Diagnostic for ImageError {
    fn hint(&self) -> Option<String> {
        match self {
            Self::ReservedName(_) => Some("rename it, or leave it out with `select`".to_owned()),
            Self::Net(error) => error.hint(),
            Self::Store(error) => error.hint(),
            _ => None,
        }
    }
}

fn read_json<T: serde::de::DeserializeOwned>(
    store: &Store,
    tree: &Tree,
    path: &str,
) -> Result<T, ImageError> {
    let malformed = || ImageError::Malformed(path.to_owned());
    let bytes = store.blobs.read(&tree.file(path).ok_or_else(malformed)?)?;
    serde_json::from_slice(&bytes).map_err(|_| malformed())
}

/// JSON with sorted keys: `oci_spec` keeps labels and annotations in hash maps.
fn canonical_json(value: &impl serde::Serialize) -> Vec<u8> {
    let mut json = serde_json::to_value(value).expect("OCI documents have only text as map keys");
    json.sort_all_objects();
    json.to_string().into_bytes()
}
