//! A registry's image as the base of another: its layers as they are, and its configuration.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::json::read_json;
use super::{ARCH_LABEL, GPU_LABEL, ImageError};
use crate::model::{ArchSet, Blob, Check, ImageConfig, MAX_LAYERS, Requirement, Sha256, TreeHash};
use crate::store::Store;

const MANIFEST: &str = "manifest.json";
const CONFIG: &str = "config.json";
/// Docker's own settings, which rdrv has no argument for and passes on.
const PASSED_ON: [&str; 2] = ["Healthcheck", "Shell"];

#[derive(Default)]
pub struct Base {
    pub config: ImageConfig,
    pub(super) other_settings: Map<String, Value>,
    pub(super) layers: Vec<BaseLayer>,
}

pub(super) struct BaseLayer {
    pub media_type: String,
    pub digest: Sha256,
    pub diff_id: String,
    pub content: Blob,
}

#[derive(Deserialize)]
struct Manifest {
    #[serde(default)]
    layers: Vec<Descriptor>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Descriptor {
    media_type: String,
    digest: String,
}

#[derive(Deserialize)]
struct Configuration {
    config: Option<Settings>,
    rootfs: RootFs,
}

#[derive(Deserialize)]
struct RootFs {
    diff_ids: Option<Vec<String>>,
}

/// Docker writes `null` or an empty string for what is not set.
#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Settings {
    env: Option<Vec<String>>,
    labels: Option<BTreeMap<String, String>>,
    cmd: Option<Vec<String>>,
    entrypoint: Option<Vec<String>>,
    user: Option<String>,
    working_dir: Option<String>,
    exposed_ports: Option<Map<String, Value>>,
    volumes: Option<Map<String, Value>>,
    stop_signal: Option<String>,
    #[serde(flatten)]
    others: Map<String, Value>,
}

impl Base {
    /// `blobs` is the tree of an `oci` source's blobs. With none, the base is empty.
    pub fn open(store: &Store, blobs: Option<TreeHash>) -> Result<Self, ImageError> {
        let Some(blobs) = blobs else { return Ok(Self::default()) };
        let tree = store.trees.get(blobs)?;
        let manifest: Manifest = read_json(store, &tree, MANIFEST)?;
        let Configuration { config, rootfs } = read_json(store, &tree, CONFIG)?;
        let diff_ids = rootfs.diff_ids.unwrap_or_default();
        let layer = |(descriptor, diff_id): (&Descriptor, &String)| {
            let digest = descriptor.digest.strip_prefix("sha256:")?;
            Some(BaseLayer {
                media_type: oci_media_type(&descriptor.media_type),
                digest: digest.parse().ok()?,
                diff_id: diff_id.clone(),
                content: tree.file(digest)?,
            })
        };
        let layers: Option<Vec<_>> = manifest.layers.iter().zip(&diff_ids).map(layer).collect();
        let layers = layers.filter(|_| diff_ids.len() == manifest.layers.len());
        let mut settings = config.unwrap_or_default();
        let mut other_settings = std::mem::take(&mut settings.others);
        other_settings.retain(|name, _| PASSED_ON.contains(&name.as_str()));
        Ok(Self {
            config: settings.into(),
            other_settings,
            layers: layers.ok_or_else(|| ImageError::Malformed(CONFIG.to_owned()))?,
        })
    }

    /// The arches of a base that rdrv has built.
    pub fn arch(&self) -> Option<ArchSet> {
        self.config.labels.get(ARCH_LABEL)?.parse().ok()
    }

    /// Whether an image for `arch` can add that many `layers`.
    pub fn check_fit(&self, arch: Option<&ArchSet>, layers: usize) -> Result<(), ImageError> {
        if let Some((own, base)) = arch.zip(self.arch())
            && !base.includes(own)
        {
            return Err(ImageError::BaseOfOtherArch { own: own.clone(), base });
        }
        match self.layers.len() + layers {
            ..=MAX_LAYERS => Ok(()),
            count => Err(ImageError::TooManyLayers(count)),
        }
    }

    /// Adds the base's arch, its variables, and the components that work on the GPU in it.
    pub fn complete(self, check: &Check<TreeHash>) -> Check<TreeHash> {
        let names = self.config.labels.get(GPU_LABEL).into_iter().flat_map(|it| it.split(','));
        let required =
            names.filter(|it| !it.is_empty()).map(|it| (it.to_owned(), Requirement::Gpu));
        Check {
            components: required.chain(check.components.clone()).collect(),
            arch: check.arch.clone().or(self.arch()),
            env: self.config.env.into_iter().chain(check.env.clone()).collect(),
            ..*check
        }
    }
}

impl From<Settings> for ImageConfig {
    fn from(settings: Settings) -> Self {
        let pairs = settings.env.iter().flatten().filter_map(|line| line.split_once('='));
        let stated = |text: Option<String>| text.filter(|it| !it.is_empty());
        let names = |set: Option<Map<_, _>>| set.into_iter().flatten().map(|(it, _)| it).collect();
        Self {
            env: pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect(),
            labels: settings.labels.unwrap_or_default(),
            cmd: settings.cmd,
            entrypoint: settings.entrypoint,
            user: stated(settings.user),
            workdir: stated(settings.working_dir),
            ports: names(settings.exposed_ports),
            volumes: names(settings.volumes),
            stop_signal: stated(settings.stop_signal),
        }
    }
}

/// An OCI manifest may not name Docker's types, though the bytes are the same.
fn oci_media_type(stated: &str) -> String {
    match stated.strip_prefix("application/vnd.docker.image.rootfs.") {
        Some(rest) => {
            let compression = rest.rsplit_once("tar.").map(|(_, it)| format!("+{it}"));
            format!("application/vnd.oci.image.layer.v1.tar{}", compression.unwrap_or_default())
        }
        None => stated.to_owned(),
    }
}
