//! An image as one tar file that Docker, Podman and skopeo all load.

use std::io::{self, Write};

use oci_spec::image::ANNOTATION_REF_NAME;
use serde_json::json;

use super::json::canonical_json;
use super::layout::{Layout, blob_path};
use super::tarball::Tarball;
use crate::model::{Attributes, Task, TreePath};
use crate::store::Store;

/// Writes the OCI layout, and beside it the `manifest.json` that Docker's classic image store
/// reads. Loaded, the image is called `repository:tag`.
pub fn write_archive(
    store: &Store,
    layout: &Layout,
    (repository, tag): (&str, &str),
    to: impl Write,
    task: &dyn Task,
) -> io::Result<()> {
    let name = format!("{repository}:{tag}");
    let docker = json!([{
        "Config": blob_path(layout.manifest.config()),
        "Layers": layout.manifest.layers().iter().map(blob_path).collect::<Vec<_>>(),
        "RepoTags": [name],
    }]);
    // Docker's containerd image store reads the index instead, and takes the name from there.
    let mut descriptor = layout.descriptor.clone();
    let annotations =
        [(ANNOTATION_REF_NAME, tag.to_owned()), ("io.containerd.image.name", qualified(&name))];
    descriptor
        .set_annotations(Some(annotations.map(|(key, value)| (key.to_owned(), value)).into()));
    let index = json!({"schemaVersion": 2, "manifests": [descriptor]});

    let mut tarball = Tarball::new(to);
    let files = layout.tree.filter(|path, _| path.as_bytes() != b"index.json");
    tarball.add_tree(store, (&files, &Attributes::default()), task)?;
    for (path, json) in [("index.json", index), ("manifest.json", docker)] {
        tarball
            .add_file(&TreePath::parse(path).map_err(io::Error::other)?, &canonical_json(&json))?;
    }
    tarball.finish()?.flush()
}

/// Expands a short image name as Docker does.
fn qualified(name: &str) -> String {
    match name.split_once('/') {
        Some((host, _)) if host.contains(['.', ':']) || host == "localhost" => name.to_owned(),
        Some(_) => format!("docker.io/{name}"),
        None => format!("docker.io/library/{name}"),
    }
}
