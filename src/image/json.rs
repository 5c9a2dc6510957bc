//! Reading and writing the JSON documents of an image.

use super::ImageError;
use crate::model::Tree;
use crate::store::Store;

pub fn read_json<T: serde::de::DeserializeOwned>(
    store: &Store,
    tree: &Tree,
    path: &str,
) -> Result<T, ImageError> {
    let malformed = || ImageError::Malformed(path.to_owned());
    let bytes = store.blobs.read(&tree.file(path).ok_or_else(malformed)?)?;
    serde_json::from_slice(&bytes).map_err(|_| malformed())
}

/// JSON with sorted keys: `oci_spec` keeps labels and annotations in hash maps.
pub fn canonical_json(value: &impl serde::Serialize) -> Vec<u8> {
    let mut json = serde_json::to_value(value).expect("OCI documents have only text as map keys");
    json.sort_all_objects();
    json.to_string().into_bytes()
}
