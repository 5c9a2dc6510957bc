use crate::model::{Diagnostic, TreeError, TreePath};
use crate::net::NetError;
use crate::store::StoreError;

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
