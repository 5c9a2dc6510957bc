//! The root file system of an image in a registry or a layout.

mod holder;
mod layers;
mod reference;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};

pub use reference::Reference;
use serde::Deserialize;

use self::holder::{Holder, Layout, Open};
use super::archive::{Unpacker, unpack_error};
use super::{SourceError, Sources};
use crate::model::{Diagnostic, Sha256, Task, Tree, TreeHash};
use crate::net::{NetError, OnTimeout, Registry, shown};
use crate::runtime::parallel_map;
use crate::store::Store;

/// Registries limit the connections of one client.
const LAYERS_AT_ONCE: usize = 4;

#[derive(Debug, thiserror::Error)]
pub enum OciError {
    #[error("the registry has no such image")]
    Absent,
    #[error("the registry no longer has the locked image, sha256:{0}")]
    Gone(Sha256),
    #[error("the image is not for linux/amd64, but for {0}")]
    OtherPlatform(String),
    #[error("name one of the layout's images: {0}")]
    WhichTag(String),
    #[error("it is not an image, or does not match its digest")]
    Malformed,
}

impl Diagnostic for OciError {
    fn hint(&self) -> Option<String> {
        let hint = match self {
            Self::WhichTag(_) => "write `FOLDER:TAG`",
            Self::Absent => "check the name and the tag",
            Self::Gone(_) => {
                "use a cache or a bundle that has it, or lock the current one with `rdrv update`"
            }
            Self::OtherPlatform(_) | Self::Malformed => "name another image",
        };
        Some(hint.to_owned())
    }

    fn is_bad_input(&self) -> bool {
        matches!(self, Self::Absent | Self::WhichTag(_) | Self::OtherPlatform(_))
    }
}

/// A manifest or an index of manifests, in OCI's form or Docker's: the parts that they share.
#[derive(Deserialize)]
struct Manifest {
    manifests: Option<Vec<Descriptor>>,
    config: Option<Descriptor>,
    #[serde(default)]
    layers: Vec<Descriptor>,
}

#[derive(Deserialize)]
struct Descriptor {
    digest: String,
    size: u64,
    platform: Option<Platform>,
    #[serde(default)]
    annotations: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct Platform {
    os: String,
    architecture: String,
    variant: Option<String>,
}

#[derive(Deserialize)]
struct Configuration {
    #[serde(flatten)]
    platform: Platform,
    config: Option<StatedDefaults>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct StatedDefaults {
    env: Option<Vec<String>>,
    labels: Option<BTreeMap<String, String>>,
}

/// What an image says of itself.
pub struct Defaults {
    pub env: BTreeMap<String, String>,
    pub labels: BTreeMap<String, String>,
}

/// The digest of the manifest for linux/amd64.
pub fn resolve(sources: &Sources<'_>, reference: &Reference) -> Result<Sha256, SourceError> {
    choose(&registry(sources, &reference.repository)?, &reference.version)
}

pub fn defaults(
    sources: &Sources<'_>,
    repository: &str,
    digest: Sha256,
) -> Result<Defaults, SourceError> {
    defaults_in(&registry(sources, repository)?, digest)
}

pub fn fetch(
    sources: &Sources<'_>,
    repository: &str,
    digest: Sha256,
    task: &dyn Task,
) -> Result<TreeHash, SourceError> {
    unpack(sources.store, &registry(sources, repository)?, digest, task)
}

/// The image of an OCI layout. With several, `tag` must name one.
pub fn unpack_layout(
    store: &Store,
    open: Open<'_>,
    tag: Option<&str>,
    task: &dyn Task,
) -> Result<(TreeHash, Defaults), SourceError> {
    let layout = Layout(open);
    let digest = choose(&layout, &layout.version_of(tag)?)?;
    Ok((unpack(store, &layout, digest, task)?, defaults_in(&layout, digest)?))
}

fn choose(holder: &dyn Holder, version: &str) -> Result<Sha256, SourceError> {
    let (mut digest, mut manifest) = load(holder, version)?.ok_or(OciError::Absent)?;
    while let Some(choices) = &manifest.manifests {
        // One that names no platform may hold anything, and its configuration will tell.
        let fitting =
            choices.iter().filter(|it| it.platform.as_ref().is_none_or(Platform::is_ours));
        let plainest =
            fitting.min_by_key(|it| it.platform.as_ref().map_or(2, |it| it.variant.iter().count()));
        let chosen = plainest.ok_or_else(|| {
            let platforms = choices.iter().flat_map(|it| &it.platform).map(Platform::name);
            OciError::OtherPlatform(platforms.collect::<Vec<_>>().join(", "))
        })?;
        (digest, manifest) =
            load(holder, &format!("sha256:{}", chosen.sha256()?))?.ok_or(OciError::Malformed)?;
    }
    match configuration(holder, &manifest)?.platform {
        platform if platform.is_ours() => Ok(digest),
        platform => Err(OciError::OtherPlatform(platform.name()).into()),
    }
}

fn defaults_in(holder: &dyn Holder, digest: Sha256) -> Result<Defaults, SourceError> {
    let StatedDefaults { env, labels } =
        configuration(holder, &locked(holder, digest)?)?.config.unwrap_or_default();
    let pairs = env.iter().flatten().filter_map(|line| line.split_once('='));
    Ok(Defaults {
        env: pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect(),
        labels: labels.unwrap_or_default(),
    })
}

fn unpack(
    store: &Store,
    holder: &dyn Holder,
    digest: Sha256,
    task: &dyn Task,
) -> Result<TreeHash, SourceError> {
    let (all, staging) = (locked(holder, digest)?.layers, store.stage()?);
    let (done, total) =
        (AtomicU64::new(0), all.iter().map(|it| it.size).fold(0, u64::saturating_add));
    let on_progress =
        |count| task.bytes(done.fetch_add(count, Ordering::Relaxed).min(total), Some(total));
    let unpacker = Unpacker { staging: &staging, strip: 0, task };
    let unpack = |layer: &Descriptor| {
        holder.layer(layer.sha256()?, &unpacker, &on_progress)?.map_err(unpack_error(&layer.digest))
    };
    let mut tree = Tree::default();
    for batch in all.chunks(LAYERS_AT_ONCE) {
        let unpacked = store.session().with_writeback(|| parallel_map(batch, unpack));
        for (layer, members) in batch.iter().zip(unpacked) {
            layers::apply(members?, &mut tree).map_err(unpack_error(&layer.digest))?;
        }
    }
    Ok(staging.commit(&tree)?)
}

fn registry(sources: &Sources<'_>, repository: &str) -> Result<Registry, NetError> {
    let name = sources.net.mirrors().rewrite(repository).parse();
    let name = name.map_err(|_| NetError::BadMirror(shown(repository)))?;
    Ok(Registry::new(sources.net, name, OnTimeout::Retry))
}

fn load(holder: &dyn Holder, version: &str) -> Result<Option<(Sha256, Manifest)>, SourceError> {
    let Some(bytes) = holder.manifest(version)? else { return Ok(None) };
    let digest = Sha256::of(&bytes);
    let is_sound = version.strip_prefix("sha256:").is_none_or(|asked| asked == digest.to_string());
    let manifest = serde_json::from_slice(&bytes).ok().filter(|_| is_sound);
    Ok(Some((digest, manifest.ok_or(OciError::Malformed)?)))
}

fn locked(holder: &dyn Holder, digest: Sha256) -> Result<Manifest, SourceError> {
    Ok(load(holder, &format!("sha256:{digest}"))?.ok_or(OciError::Gone(digest))?.1)
}

fn configuration(holder: &dyn Holder, manifest: &Manifest) -> Result<Configuration, SourceError> {
    let digest = manifest.config.as_ref().ok_or(OciError::Malformed)?.sha256()?;
    let bytes = holder.document(digest)?.filter(|it| Sha256::of(it) == digest);
    Ok(bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok()).ok_or(OciError::Malformed)?)
}

impl Descriptor {
    fn sha256(&self) -> Result<Sha256, OciError> {
        self.digest
            .strip_prefix("sha256:")
            .and_then(|it| it.parse().ok())
            .ok_or(OciError::Malformed)
    }
}

impl Platform {
    fn is_ours(&self) -> bool {
        self.name() == "linux/amd64"
    }

    fn name(&self) -> String {
        format!("{}/{}", self.os, self.architecture)
    }
}
