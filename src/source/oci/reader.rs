//! The places that an image's parts are read from: a registry, or an OCI layout.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek};

use oci_spec::image::ANNOTATION_REF_NAME;

use super::error::OciError;
use super::manifest::Manifest;
use crate::model::{Sha256, Sha256Writer, TreePath};
use crate::net::Registry;
use crate::source::SourceError;
use crate::source::archive::{Member, Unpacker};

const MAX_DOCUMENT_SIZE: u64 = 16 << 20;

/// The inner error is for a malformed layer, and the outer for a failed transfer.
type Unpacked = Result<io::Result<Vec<(TreePath, Member)>>, SourceError>;

pub trait ImageReader: Sync {
    /// By tag, or by `sha256:` and its digest.
    fn manifest(&self, version: &str) -> Result<Option<Vec<u8>>, SourceError>;

    /// A small blob, unchecked.
    fn document(&self, digest: Sha256) -> Result<Option<Vec<u8>>, SourceError>;

    fn layer(&self, digest: Sha256, unpacker: &Unpacker<'_>, on_progress: &dyn Fn(u64))
    -> Unpacked;
}

impl ImageReader for Registry {
    fn manifest(&self, version: &str) -> Result<Option<Vec<u8>>, SourceError> {
        Ok(Registry::manifest(self, version)?)
    }

    fn document(&self, digest: Sha256) -> Result<Option<Vec<u8>>, SourceError> {
        Ok(self.blob(digest, MAX_DOCUMENT_SIZE)?)
    }

    fn layer(
        &self,
        digest: Sha256,
        unpacker: &Unpacker<'_>,
        on_progress: &dyn Fn(u64),
    ) -> Unpacked {
        Ok(self.stream_blob(digest, on_progress, |it| unpacker.layer(it))?)
    }
}

/// Opens a file of a layout.
pub type Open<'a> = &'a (dyn Fn(&str) -> io::Result<File> + Sync);

pub struct Layout<'a>(pub Open<'a>);

impl Layout<'_> {
    pub fn version_of(&self, tag: Option<&str>) -> Result<String, OciError> {
        let index = serde_json::from_slice::<Manifest>(&self.read("index.json")?).ok();
        let images = index
            .and_then(|it| it.manifests)
            .filter(|it| !it.is_empty())
            .ok_or(OciError::Malformed)?;
        let tags: Vec<_> = images
            .iter()
            .map(|it| it.annotations.get(ANNOTATION_REF_NAME).unwrap_or(&it.digest).as_str())
            .collect();
        let place = match tag {
            Some(tag) => tags.iter().position(|it| *it == tag),
            None => images.iter().all(|it| it.digest == images[0].digest).then_some(0),
        };
        place.map(|it| images[it].digest.clone()).ok_or_else(|| OciError::WhichTag(tags.join(", ")))
    }

    fn read(&self, path: &str) -> Result<Vec<u8>, OciError> {
        let mut bytes = Vec::new();
        let read =
            self.0(path).and_then(|file| file.take(MAX_DOCUMENT_SIZE).read_to_end(&mut bytes));
        read.map(|_| bytes).map_err(|_| OciError::Malformed)
    }
}

impl ImageReader for Layout<'_> {
    fn manifest(&self, version: &str) -> Result<Option<Vec<u8>>, SourceError> {
        self.document(
            version.trim_start_matches("sha256:").parse().map_err(|_| OciError::Malformed)?,
        )
    }

    fn document(&self, digest: Sha256) -> Result<Option<Vec<u8>>, SourceError> {
        Ok(Some(self.read(&format!("blobs/sha256/{digest}"))?))
    }

    fn layer(
        &self,
        digest: Sha256,
        unpacker: &Unpacker<'_>,
        on_progress: &dyn Fn(u64),
    ) -> Unpacked {
        Ok(self.0(&format!("blobs/sha256/{digest}")).and_then(|mut file| {
            let mut hasher = Sha256Writer::new(io::sink());
            let size = io::copy(&mut BufReader::with_capacity(1 << 20, &mut file), &mut hasher)?;
            if hasher.finish().1 != digest {
                return Err(io::Error::other("it does not match its digest"));
            }
            file.rewind()?;
            unpacker.layer(BufReader::with_capacity(256 << 10, file)).inspect(|_| on_progress(size))
        }))
    }
}
