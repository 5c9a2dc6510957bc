//! Pushing an image to a registry.

use std::sync::atomic::{AtomicU64, Ordering};

use oci_spec::image::Descriptor;

use super::ImageError;
use super::layout::{Layout, blob_path};
use crate::model::{Blob, Sha256, Task};
use crate::net::Registry;
use crate::runtime::parallel_map;
use crate::store::Store;

/// Uploads the blobs that the registry lacks, and only then sets the tags. Returns the bytes sent.
pub fn publish(
    store: &Store,
    layout: &Layout,
    registry: &Registry,
    tags: &[&str],
    task: &dyn Task,
) -> Result<u64, ImageError> {
    let parts = layout.manifest.layers().iter().chain([layout.manifest.config()]);
    let mut parts: Vec<_> =
        parts.map(|descriptor| layout.content(descriptor)).collect::<Result<_, _>>()?;
    parts.sort();
    parts.dedup();
    let mut lacking = Vec::new();
    for (part, is_there) in
        parts.iter().zip(parallel_map(&parts, |(digest, _)| registry.has_blob(*digest)))
    {
        if !is_there? {
            lacking.push((*part, AtomicU64::new(0)));
        }
    }

    let total = lacking.iter().map(|((_, blob), _)| blob.size).sum();
    let uploads = parallel_map(&lacking, |((digest, blob), sent)| {
        registry.put_blob((*digest, blob.size), || store.blobs.open(blob), &|bytes| {
            sent.store(bytes, Ordering::Relaxed);
            task.bytes(
                lacking.iter().map(|(_, sent)| sent.load(Ordering::Relaxed)).sum(),
                Some(total),
            );
        })
    });
    uploads.into_iter().collect::<Result<(), _>>()?;

    let manifest = store.blobs.read(&layout.content(&layout.descriptor)?.1)?.into();
    tags.iter().try_for_each(|tag| registry.put_manifest(tag, &manifest))?;
    Ok(total)
}

impl Layout {
    fn content(&self, descriptor: &Descriptor) -> Result<(Sha256, Blob), ImageError> {
        let path = blob_path(descriptor);
        descriptor
            .digest()
            .digest()
            .parse()
            .ok()
            .zip(self.tree.file(&path))
            .ok_or(ImageError::Malformed(path))
    }
}
