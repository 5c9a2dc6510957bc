//! The OCI image layout: a folder with an index, and blobs named by digest.

use std::collections::{BTreeMap, HashMap};

use oci_spec::image::{
    ANNOTATION_REF_NAME, Arch, ConfigBuilder, Descriptor, ImageConfiguration,
    ImageConfigurationBuilder, ImageIndex, ImageIndexBuilder, ImageManifest, ImageManifestBuilder,
    MediaType, Os, RootFsBuilder, SCHEMA_VERSION, Sha256Digest,
};

use super::json::{canonical_json, read_json};
use super::layer::packed_layers;
use super::{ARCH_LABEL, GPU_LABEL, ImageError, NO_GPU_LABEL};
use crate::inspect::{Report, read_report};
use crate::model::{Blob, FIXED_TIME, Image, Mode, Sha256, Tree, TreeHash};
use crate::store::{Staging, Store};

const INDEX: &str = "index.json";
pub const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// The image's environment, with a `PATH` if it sets none.
fn environment<T>(image: &Image<T>) -> BTreeMap<String, String> {
    let mut env = image.env.clone();
    env.entry("PATH".to_owned()).or_insert_with(|| SYSTEM_PATH.to_owned());
    env
}

/// Lists packed layers in a layout. No layer is read or copied.
pub fn assemble(store: &Store, image: &Image<TreeHash>) -> Result<TreeHash, ImageError> {
    let mut layout = LayoutBuilder { staging: store.stage()?, tree: Tree::default() };
    let report = image.report.map(|it| read_report(store, it)).transpose()?;
    let (mut layers, mut diff_ids) = (Vec::new(), Vec::new());
    for &packed in &image.layers {
        for (content, digests) in packed_layers(store, packed)? {
            layers.push(layout.add(MediaType::ImageLayerGzip, digests.compressed, content)?);
            diff_ids.push(format!("sha256:{}", digests.uncompressed));
        }
    }
    let config = layout
        .add_json(MediaType::ImageConfig, &configuration(image, report.as_ref(), diff_ids)?)?;
    let manifest = ImageManifestBuilder::default()
        .schema_version(SCHEMA_VERSION)
        .media_type(MediaType::ImageManifest)
        .config(config)
        .layers(layers)
        .build()?;
    let mut manifest = layout.add_json(MediaType::ImageManifest, &manifest)?;
    manifest
        .set_annotations(Some([(ANNOTATION_REF_NAME.to_owned(), image.tag().to_owned())].into()));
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

fn configuration(
    image: &Image<TreeHash>,
    report: Option<&Report>,
    diff_ids: Vec<String>,
) -> Result<impl serde::Serialize, ImageError> {
    let mut labels: HashMap<_, _> = image.labels.clone().into_iter().collect();
    labels.extend(image.arch.iter().map(|arch| (ARCH_LABEL.to_owned(), arch.to_string())));
    for (label, works) in [(GPU_LABEL, true), (NO_GPU_LABEL, false)] {
        labels.extend(report.map(|it| (label.to_owned(), it.names(works).join(","))));
    }
    let env: Vec<_> =
        environment(image).iter().map(|(name, value)| format!("{name}={value}")).collect();
    let created = jiff::Timestamp::constant(FIXED_TIME.into(), 0);
    Ok(ImageConfigurationBuilder::default()
        .created(created.to_string())
        .architecture(Arch::Amd64)
        .os(Os::Linux)
        .config(ConfigBuilder::default().env(env).cmd(image.cmd.clone()).labels(labels).build()?)
        .rootfs(RootFsBuilder::default().typ("layers").diff_ids(diff_ids).build()?)
        .build()?)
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
}

impl Layout {
    pub fn open(store: &Store, tree: TreeHash) -> Result<Self, ImageError> {
        let tree = store.trees.get(tree)?;
        let index: ImageIndex = read_json(store, &tree, INDEX)?;
        let descriptor = index.manifests().first().cloned();
        let descriptor = descriptor.ok_or_else(|| ImageError::Malformed(INDEX.to_owned()))?;
        let manifest = read_json(store, &tree, &blob_path(&descriptor))?;
        Ok(Self { tree, descriptor, manifest })
    }

    pub fn digest(&self) -> String {
        self.descriptor.digest().to_string()
    }

    pub fn labels(&self, store: &Store) -> Result<HashMap<String, String>, ImageError> {
        let configuration: ImageConfiguration =
            read_json(store, &self.tree, &blob_path(self.manifest.config()))?;
        Ok(configuration.labels_of_config().cloned().unwrap_or_default())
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

    pub fn layer_sizes(&self) -> impl Iterator<Item = u64> {
        self.manifest.layers().iter().map(Descriptor::size)
    }
}

pub(super) fn blob_path(descriptor: &Descriptor) -> String {
    format!("blobs/{}/{}", descriptor.digest().algorithm(), descriptor.digest().digest())
}
