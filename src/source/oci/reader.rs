//! The places that an image's parts are read from: a registry, or an OCI layout.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek};

use oci_spec::image::ANNOTATION_REF_NAME;

use super::error::OciError;
use super::manifest::Manifest;
use crate::model::{Sha256, Sha256Writer};
use crate::net::Registry;
use crate::source::SourceError;
use crate::source::archive::{NamedMember, Unpacker};
use crate::store::StoreError;

const MAX_DOCUMENT_SIZE: u64 = 16 << 20;

/// The inner error is for a malformed layer, and the outer for a failed transfer.
type Unpacked = Result<io::Result<Vec<NamedMember>>, SourceError>;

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
    pub fn version_of(&self, tag: Option<&str>) -> Result<String, SourceError> {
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
        let place = place.ok_or_else(|| OciError::WhichTag(tags.join(", ")))?;
        Ok(images[place].digest.clone())
    }

    fn read(&self, path: &str) -> Result<Vec<u8>, SourceError> {
        let mut bytes = Vec::new();
        let read =
            self.0(path).and_then(|file| file.take(MAX_DOCUMENT_SIZE).read_to_end(&mut bytes));
        read.map(|_| bytes).map_err(unreadable(path))
    }
}

/// A file that cannot be read says nothing about the image.
fn unreadable(path: &str) -> impl FnOnce(io::Error) -> SourceError {
    move |error| match StoreError::carried_by(error) {
        Ok(error) => error.into(),
        Err(source) => OciError::Unreadable { path: path.to_owned(), source }.into(),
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
        let path = format!("blobs/sha256/{digest}");
        let mut file = self.0(&path).map_err(unreadable(&path))?;
        let mut hasher = Sha256Writer::new(io::sink());
        let size = io::copy(&mut BufReader::with_capacity(1 << 20, &mut file), &mut hasher)
            .and_then(|size| file.rewind().map(|()| size))
            .map_err(unreadable(&path))?;
        if hasher.finish().1 != digest {
            return Ok(Err(io::Error::other("it does not match its digest")));
        }
        Ok(unpacker.layer(BufReader::with_capacity(256 << 10, file)).inspect(|_| on_progress(size)))
    }
}
