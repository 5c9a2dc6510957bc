use crate::gpu::FormatError;
use crate::model::{ArchSet, Diagnostic, MAX_LAYERS, TreeError, TreePath};
use crate::net::NetError;
use crate::store::StoreError;

#[derive(Debug, thiserror::Error)]
pub enum ImageError {
    #[error("`/{0}` cannot be in a layer, where a name that starts with `.wh.` means a deletion")]
    ReservedName(TreePath),
    #[error("the tree is not an OCI image: `{0}` is missing or malformed")]
    Malformed(String),
    #[error("the image's `{file}` has no `{name}`")]
    UnknownUser { name: String, file: &'static str },
    #[error("the image is for {own}, and its base for {base}")]
    BaseOfOtherArch { own: ArchSet, base: ArchSet },
    #[error("the image would have {0} layers, and Docker loads at most {MAX_LAYERS}")]
    TooManyLayers(usize),
    #[error("cannot take other arches' code out of `/{0}`")]
    Thin(TreePath, #[source] FormatError),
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
            Self::UnknownUser { .. } => Some(
                "add it in a layer that captures `useradd` and waits for no compile, or give a number, which needs no entry"
                    .to_owned(),
            ),
            Self::BaseOfOtherArch { own, .. } => {
                Some(format!("name a base that was built for {own}"))
            }
            Self::TooManyLayers(_) => Some("join some layers with `stack`".to_owned()),
            Self::Net(error) => error.hint(),
            Self::Store(error) => error.hint(),
            _ => None,
        }
    }

    fn is_bad_input(&self) -> bool {
        matches!(
            self,
            Self::UnknownUser { .. } | Self::BaseOfOtherArch { .. } | Self::TooManyLayers(_)
        )
    }
}
