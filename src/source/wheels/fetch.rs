//! Downloading a pinned set of wheels.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::WheelError;
use super::index::project_page;
use super::metadata::Metadata;
use crate::model::{Mode, Task, Tree, TreeHash, WheelExtra, WheelFile};
use crate::runtime::parallel_map;
use crate::source::{SourceError, Sources, url};
use crate::store::Staging;

pub fn fetch(
    sources: &Sources<'_>,
    files: &BTreeMap<String, WheelFile>,
    extras: &[WheelExtra],
    task: &dyn Task,
) -> Result<TreeHash, SourceError> {
    let staging = sources.store.stage()?;
    check_extras(sources, &staging, extras, task)?;
    let blobs = parallel_map(&Vec::from_iter(files), |&(name, wheel)| {
        let file = download(sources, &staging, name, wheel, task)?;
        Ok::<_, SourceError>(staging.adopt(file, Mode::FILE)?)
    });
    let mut tree = Tree::default();
    for (name, blob) in files.keys().zip(blobs) {
        tree.add_file(name, blob?)?;
    }
    Ok(staging.commit(&tree)?)
}

/// Downloads one wheel. The lock holds no addresses, so the index is asked for the file's address.
pub(super) fn download(
    sources: &Sources<'_>,
    staging: &Staging<'_>,
    name: &str,
    wheel: &WheelFile,
    task: &dyn Task,
) -> Result<PathBuf, SourceError> {
    let address = || {
        let page = project_page(sources, wheel.index.as_ref(), &wheel.project, task)?;
        let link = page.iter().find(|link| link.name() == name);
        Ok(link.ok_or_else(|| WheelError::Gone(name.to_owned()))?.url.clone())
    };
    url::checked(sources, staging, wheel.sha256, address, task)
}

/// Checks that the wheels have the extras that the recipe asks for. The resolver ensures that, but a
/// lock may have been merged, edited, or written by an older rdrv.
fn check_extras(
    sources: &Sources<'_>,
    staging: &Staging<'_>,
    extras: &[WheelExtra],
    task: &dyn Task,
) -> Result<(), SourceError> {
    for of_one_wheel in extras.chunk_by(|a, b| a.file == b.file) {
        let WheelExtra { file, wheel, .. } = &of_one_wheel[0];
        let metadata = Metadata::of_file(file, &download(sources, staging, file, wheel, task)?)?;
        let has = |extra: &str| metadata.extras.iter().any(|it| it.as_ref() == extra);
        if let Some(WheelExtra { extra, .. }) = of_one_wheel.iter().find(|it| !has(&it.extra)) {
            return Err(WheelError::NoExtra { file: file.clone(), extra: extra.clone() }.into());
        }
    }
    Ok(())
}
