//! The OCI image layout: a folder with an index, and blobs named by digest.

use std::collections::{BTreeSet, HashMap};

use oci_spec::image::{
    ANNOTATION_REF_NAME, Descriptor, ImageIndex, ImageIndexBuilder, ImageManifest,
    ImageManifestBuilder, MediaType, SCHEMA_VERSION, Sha256Digest,
};
use serde_json::{Map, Value, json};

use super::json::{canonical_json, read_json};
use super::layer::{Contents, contents_of, packed_layers};
use super::sizes::LargePart;
use super::{ARCH_LABEL, Base, GPU_LABEL, ImageError, NO_GPU_LABEL, PACKAGES_LABEL};
use crate::inspect::read_report;
use crate::model::{
    Blob, FIXED_TIME, Image, ImageConfig, MAX_LAYERS, Mode, SYSTEM_PATH, Sha256, Tree, TreeHash,
};
use crate::store::{Staging, Store};

const INDEX: &str = "index.json";
/// An annotation in the index, and so no part of the image itself.
const LARGE_PARTS: &str = "rdrv.largest";

/// Lists the base's layers and the packed layers in a layout. No layer is read or copied.
pub fn assemble(store: &Store, image: &Image<TreeHash>) -> Result<TreeHash, ImageError> {
    let mut layout = LayoutBuilder { staging: store.stage()?, tree: Tree::default() };
    let base = Base::open(store, image.base)?;
    let (mut layers, mut diff_ids) = (Vec::new(), Vec::new());
    for layer in base.layers {
        layers.push(layout.add(layer.media_type.as_str().into(), layer.digest, layer.content)?);
        diff_ids.push(layer.diff_id);
    }
    for &packed in &image.layers {
        for (content, digests) in packed_layers(store, packed)? {
            layers.push(layout.add(MediaType::ImageLayerGzip, digests.compressed, content)?);
            diff_ids.push(format!("sha256:{}", digests.uncompressed));
        }
    }
    // A recipe's layers are counted early, but a large one is packed as several. An older bundle
    // may have more than the limit, and keeps its image.
    if layers.len() > MAX_LAYERS && image.layers.len() <= MAX_LAYERS {
        return Err(ImageError::TooManyLayers(layers.len()));
    }
    let mut config = image.config.clone().on_top_of(base.config);
    let Contents { packages, large_parts } = contents_of(store, &image.layers)?;
    add_own_labels(store, image, &mut config)?;
    if !packages.is_empty() {
        config.labels.insert(PACKAGES_LABEL.to_owned(), Vec::from_iter(packages).join(","));
    }
    let configuration = json!({
        "created": jiff::Timestamp::constant(FIXED_TIME.into(), 0).to_string(),
        "architecture": "amd64",
        "os": "linux",
        "config": settings(config, base.other_settings),
        "rootfs": {"type": "layers", "diff_ids": diff_ids},
    });
    let config = layout.add_json(MediaType::ImageConfig, &configuration)?;
    let manifest = ImageManifestBuilder::default()
        .schema_version(SCHEMA_VERSION)
        .media_type(MediaType::ImageManifest)
        .config(config)
        .layers(layers)
        .build()?;
    let mut manifest = layout.add_json(MediaType::ImageManifest, &manifest)?;
    let mut annotations = HashMap::from([(ANNOTATION_REF_NAME.to_owned(), image.tag().to_owned())]);
    if !large_parts.is_empty() {
        annotations.insert(LARGE_PARTS.to_owned(), json!(large_parts).to_string());
    }
    manifest.set_annotations(Some(annotations));
    let index = ImageIndexBuilder::default()
        .schema_version(SCHEMA_VERSION)
        .media_type(MediaType::ImageIndex)
        .manifests([manifest])
        .build()?;

    let LayoutBuilder { staging, mut tree } = layout;
    tree.add_file(INDEX, staging.add_bytes(&canonical_json(&index), Mode::READ_ONLY)?)?;
    tree.add_file(
        "oci-layout",
        staging.add_bytes(br#"{"imageLayoutVersion":"1.0.0"}"#, Mode::READ_ONLY)?,
    )?;
    Ok(staging.commit(&tree)?)
}

fn add_own_labels(
    store: &Store,
    image: &Image<TreeHash>,
    ImageConfig { labels, .. }: &mut ImageConfig,
) -> Result<(), ImageError> {
    labels.extend(image.arch.iter().map(|arch| (ARCH_LABEL.to_owned(), arch.to_string())));
    if let Some(report) = image.report.map(|it| read_report(store, it)).transpose()? {
        for (label, works) in [(GPU_LABEL, true), (NO_GPU_LABEL, false)] {
            labels.insert(label.to_owned(), report.names(works).join(","));
        }
    }
    Ok(())
}

/// The `config` object of an image's configuration: `others`, and all that is set.
fn settings(mut config: ImageConfig, mut others: Map<String, Value>) -> Map<String, Value> {
    config.env.entry("PATH".to_owned()).or_insert_with(|| SYSTEM_PATH.to_owned());
    let env = Vec::from_iter(config.env.iter().map(|(name, value)| format!("{name}={value}")));
    let set = |names: &BTreeSet<String>| {
        (!names.is_empty()).then(|| Map::from_iter(names.iter().map(|it| (it.clone(), json!({})))))
    };
    let own = [
        ("Env", json!(env)),
        ("Labels", json!(config.labels)),
        ("Cmd", json!(config.cmd)),
        ("Entrypoint", json!(config.entrypoint)),
        ("User", json!(config.user)),
        ("WorkingDir", json!(config.absolute_workdir())),
        ("ExposedPorts", json!(set(&config.ports))),
        ("Volumes", json!(set(&config.volumes))),
        ("StopSignal", json!(config.stop_signal)),
    ];
    others.extend(own.map(|(name, value)| (name.to_owned(), value)));
    others.retain(|_, value| !value.is_null());
    others
}

struct LayoutBuilder<'s> {
    staging: Staging<'s>,
    tree: Tree,
}

impl LayoutBuilder<'_> {
    fn add(
        &mut self,
        kind: MediaType,
        digest: Sha256,
        blob: Blob,
    ) -> Result<Descriptor, ImageError> {
        let descriptor =
            Descriptor::new(kind, blob.size, digest.to_string().parse::<Sha256Digest>()?);
        self.tree.add_file(&blob_path(&descriptor), blob)?;
        Ok(descriptor)
    }

    fn add_json(
        &mut self,
        kind: MediaType,
        value: &impl serde::Serialize,
    ) -> Result<Descriptor, ImageError> {
        let bytes = canonical_json(value);
        self.add(kind, Sha256::of(&bytes), self.staging.add_bytes(&bytes, Mode::READ_ONLY)?)
    }
}

/// An image in the store.
pub struct Layout {
    pub(super) tree: Tree,
    /// The index's entry for the manifest.
    pub(super) descriptor: Descriptor,
    pub(super) manifest: ImageManifest,
    pub labels: HashMap<String, String>,
}

impl Layout {
    pub fn open(store: &Store, tree: TreeHash) -> Result<Self, ImageError> {
        let tree = store.trees.get(tree)?;
        let index: ImageIndex = read_json(store, &tree, INDEX)?;
        let descriptor = index.manifests().first().cloned();
        let descriptor = descriptor.ok_or_else(|| ImageError::Malformed(INDEX.to_owned()))?;
        let manifest: ImageManifest = read_json(store, &tree, &blob_path(&descriptor))?;
        let configuration: Value = read_json(store, &tree, &blob_path(manifest.config()))?;
        let labels =
            serde_json::from_value(configuration["config"]["Labels"].clone()).unwrap_or_default();
        Ok(Self { tree, descriptor, manifest, labels })
    }

    pub fn digest(&self) -> String {
        self.descriptor.digest().to_string()
    }

    pub(super) fn content(&self, descriptor: &Descriptor) -> Result<(Sha256, Blob), ImageError> {
        let path = blob_path(descriptor);
        descriptor
            .digest()
            .digest()
            .parse()
            .ok()
            .zip(self.tree.file(&path))
            .ok_or(ImageError::Malformed(path))
    }

    /// The largest files and folders in the layers that rdrv has packed.
    pub fn large_parts(&self) -> Vec<LargePart> {
        let text = self.descriptor.annotations().as_ref().and_then(|it| it.get(LARGE_PARTS));
        text.and_then(|it| serde_json::from_str(it).ok()).unwrap_or_default()
    }

    pub fn layer_sizes(&self) -> impl Iterator<Item = u64> {
        self.manifest.layers().iter().map(Descriptor::size)
    }
}

pub(super) fn blob_path(descriptor: &Descriptor) -> String {
    format!("blobs/{}/{}", descriptor.digest().algorithm(), descriptor.digest().digest())
}
