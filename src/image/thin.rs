//! A tree whose programs and libraries hold only some arches' GPU code.

use std::io::{self, Read, Write};

use super::ImageError;
use crate::gpu::{self, Binary, FormatError, HostCode};
use crate::model::{ArchSet, Blob, Entry, Task, TreeHash};
use crate::store::fs::At;
use crate::store::{Staging, Store, StoreError};

pub fn thin(
    store: &Store,
    tree: TreeHash,
    arches: &ArchSet,
    task: &dyn Task,
) -> Result<TreeHash, ImageError> {
    let (whole, staging) = (store.trees.get(tree)?, store.stage()?);
    let mut thin = gpu::for_arch(&whole, Some(arches), true);
    let files = Vec::from_iter(thin.files().map(|(path, blob)| (path.clone(), *blob)));
    for (path, blob) in files {
        task.check_cancelled().map_err(StoreError::from)?;
        // A file that cannot be read is left for the image's check to report.
        let Ok(Binary::Host(host)) = gpu::read(&mut store.blobs.open_unchecked(&blob)?, blob.size)
        else {
            continue;
        };
        if host.targets().iter().any(|code| !arches.iter().any(|arch| code.is_for(arch))) {
            let blob = rewrite(store, &staging, &blob, &host, arches)?;
            thin.insert(path.clone(), Entry::File(blob.map_err(|it| ImageError::Thin(path, it))?))?;
        }
    }
    Ok(staging.commit(&thin)?)
}

fn rewrite(
    store: &Store,
    staging: &Staging<'_>,
    blob: &Blob,
    host: &HostCode,
    arches: &ArchSet,
) -> Result<Result<Blob, FormatError>, StoreError> {
    let (mut old, mut new) = (store.blobs.open(blob)?, staging.writer(blob.mode)?);
    let mut bundles = vec![0; (host.bundle_section.end - host.bundle_section.start) as usize];
    io::copy(&mut old.by_ref().take(host.bundle_section.start), &mut new)
        .and_then(|_| old.read_exact(&mut bundles))
        .at("copy a library in", store.root())?;
    if let Err(error) = gpu::thin_bundles(&mut bundles, arches) {
        return Ok(Err(error));
    }
    new.write_all(&bundles)
        .and_then(|()| io::copy(&mut old, &mut new))
        .at("copy a library in", store.root())?;
    new.finish().map(Ok)
}
