//! Choosing the image for linux/amd64, and unpacking its layers.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};

use super::error::OciError;
use super::layers;
use super::manifest::{Configuration, Descriptor, Manifest, Platform, RuntimeConfig};
use super::reader::{ImageReader, Layout, Open};
use super::reference::Reference;
use crate::model::{Sha256, Source, Task, Tree, TreeHash};
use crate::net::{NetError, OnTimeout, Registry, shown};
use crate::runtime::parallel_map;
use crate::source::archive::{Unpacker, unpack_error};
use crate::source::{SourceError, Sources};
use crate::store::Store;

/// Registries limit the connections of one client.
const LAYERS_AT_ONCE: usize = 4;

/// From an image's configuration.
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

/// The current root of an image that holds apt or pip. Its tools never affect a tree, so the lock does not pin it.
pub fn tool_image(
    sources: &Sources<'_>,
    name: &'static str,
    task: &dyn Task,
) -> Result<TreeHash, SourceError> {
    let fetch_current = || {
        let reference = Reference::parse(name).ok_or(OciError::Absent)?;
        let digest = resolve(sources, &reference)?;
        let source = Source::Oci { digest, repository: reference.repository.clone() };
        sources.fetch_once(&source, name, || fetch(sources, &reference.repository, digest, task))
    };
    let result = sources.tools.images.get(name, fetch_current);
    result.map_err(|error| SourceError::NoToolImage { name, source: Box::new(error) })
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

fn choose(reader: &dyn ImageReader, version: &str) -> Result<Sha256, SourceError> {
    let (mut digest, mut manifest) = load(reader, version)?.ok_or(OciError::Absent)?;
    while let Some(choices) = &manifest.manifests {
        // A manifest that names no platform is a candidate too: its configuration is checked below.
        let candidates =
            choices.iter().filter(|it| it.platform.as_ref().is_none_or(Platform::is_supported));
        let most_generic = candidates
            .min_by_key(|it| it.platform.as_ref().map_or(2, |it| it.variant.iter().count()));
        let chosen = most_generic.ok_or_else(|| {
            let platforms = choices.iter().flat_map(|it| &it.platform).map(Platform::name);
            OciError::OtherPlatform(platforms.collect::<Vec<_>>().join(", "))
        })?;
        (digest, manifest) =
            load(reader, &format!("sha256:{}", chosen.sha256()?))?.ok_or(OciError::Malformed)?;
    }
    match configuration(reader, &manifest)?.platform {
        platform if platform.is_supported() => Ok(digest),
        platform => Err(OciError::OtherPlatform(platform.name()).into()),
    }
}

fn defaults_in(reader: &dyn ImageReader, digest: Sha256) -> Result<Defaults, SourceError> {
    let RuntimeConfig { env, labels } =
        configuration(reader, &locked(reader, digest)?)?.config.unwrap_or_default();
    let pairs = env.iter().flatten().filter_map(|line| line.split_once('='));
    Ok(Defaults {
        env: pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect(),
        labels: labels.unwrap_or_default(),
    })
}

fn unpack(
    store: &Store,
    reader: &dyn ImageReader,
    digest: Sha256,
    task: &dyn Task,
) -> Result<TreeHash, SourceError> {
    let (all, staging) = (locked(reader, digest)?.layers, store.stage()?);
    let (done, total) =
        (AtomicU64::new(0), all.iter().map(|it| it.size).fold(0, u64::saturating_add));
    let on_progress =
        |count| task.bytes(done.fetch_add(count, Ordering::Relaxed).min(total), Some(total));
    let unpacker = Unpacker { staging: &staging, strip: 0, task };
    let unpack = |layer: &Descriptor| {
        reader.layer(layer.sha256()?, &unpacker, &on_progress)?.map_err(unpack_error(&layer.digest))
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

fn load(
    reader: &dyn ImageReader,
    version: &str,
) -> Result<Option<(Sha256, Manifest)>, SourceError> {
    let Some(bytes) = reader.manifest(version)? else { return Ok(None) };
    let digest = Sha256::of(&bytes);
    let is_intact = version.strip_prefix("sha256:").is_none_or(|asked| asked == digest.to_string());
    let manifest = serde_json::from_slice(&bytes).ok().filter(|_| is_intact);
    Ok(Some((digest, manifest.ok_or(OciError::Malformed)?)))
}

fn locked(reader: &dyn ImageReader, digest: Sha256) -> Result<Manifest, SourceError> {
    Ok(load(reader, &format!("sha256:{digest}"))?.ok_or(OciError::Gone(digest))?.1)
}

fn configuration(
    reader: &dyn ImageReader,
    manifest: &Manifest,
) -> Result<Configuration, SourceError> {
    let digest = manifest.config.as_ref().ok_or(OciError::Malformed)?.sha256()?;
    let bytes = reader.document(digest)?.filter(|it| Sha256::of(it) == digest);
    Ok(bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok()).ok_or(OciError::Malformed)?)
}
