//! Pushing an image to a registry.

use std::sync::atomic::{AtomicU64, Ordering};

use super::ImageError;
use super::layout::Layout;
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
    let mut missing = Vec::new();
    for (part, is_there) in
        parts.iter().zip(parallel_map(&parts, |(digest, _)| registry.has_blob(*digest)))
    {
        if !is_there? {
            missing.push((*part, AtomicU64::new(0)));
        }
    }

    let total = missing.iter().map(|((_, blob), _)| blob.size).sum();
    let upload = |((digest, blob), sent): &((Sha256, Blob), AtomicU64)| {
        registry.put_blob((*digest, blob.size), || store.blobs.open(blob), &|bytes| {
            sent.store(bytes, Ordering::Relaxed);
            task.bytes(
                missing.iter().map(|(_, sent)| sent.load(Ordering::Relaxed)).sum(),
                Some(total),
            );
        })
    };
    match registry.limits_upload_time() {
        true => missing.iter().try_for_each(upload)?,
        false => parallel_map(&missing, upload).into_iter().collect::<Result<(), _>>()?,
    }

    let manifest = store.blobs.read(&layout.content(&layout.descriptor)?.1)?.into();
    tags.iter().try_for_each(|tag| registry.put_manifest(tag, &manifest))?;
    Ok(total)
}
