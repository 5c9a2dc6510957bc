//! Choosing the image for linux/amd64, and unpacking its layers.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::sync::atomic::{AtomicU64, Ordering};

use super::error::OciError;
use super::layers;
use super::manifest::{Configuration, Descriptor, Manifest, Platform, RuntimeConfig};
use super::reader::{ImageReader, Layout, Open};
use super::reference::Reference;
use crate::model::{Attributes, Cost, Mode, OciPart, Record, Sha256, Source, Task, Tree, TreeHash};
use crate::net::{NetError, OnTimeout, Registry, shown};
use crate::runtime::parallel_map;
use crate::source::archive::{StatedAttributes, Unpacker, unpack_error};
use crate::source::{SourceError, Sources};
use crate::store::{Store, StoreError};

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
    (repository, digest): (&str, Sha256),
    part: OciPart,
    task: &dyn Task,
) -> Result<TreeHash, SourceError> {
    let (store, registry) = (sources.store, registry(sources, repository)?);
    if part == OciPart::Blobs {
        return download(store, &registry, digest, task);
    }
    // One download gives both parts. The attributes are recorded now, for an image that needs them later.
    let (root, attributes) = sources.tools.unpacked_images.get(digest, || {
        let (root, attributes) = unpack(store, &registry, digest, task)?;
        let attributes = store.add_attributes(&attributes)?;
        let source = Source::Oci { digest, part: OciPart::Attributes, repository: String::new() };
        let name = "attributes".to_owned();
        store.records.add([&Record::new(name, source.document(), attributes, Cost::default())])?;
        Ok::<_, SourceError>((root, attributes))
    })?;
    Ok(if part == OciPart::Root { root } else { attributes })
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
        let (part, repository) = (OciPart::Root, &reference.repository);
        let source = Source::Oci { digest, part, repository: repository.clone() };
        sources.fetch_once(&source, name, || fetch(sources, (repository, digest), part, task))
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
    Ok((unpack(store, &layout, digest, task)?.0, defaults_in(&layout, digest)?))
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
) -> Result<(TreeHash, Attributes), SourceError> {
    let (all, staging) = (locked(reader, digest)?.layers, store.stage()?);
    let on_progress = progress(&all, task);
    let unpacker = Unpacker { staging: &staging, strip: 0, task };
    let unpack = |layer: &Descriptor| {
        reader.layer(layer.sha256()?, &unpacker, &on_progress)?.map_err(unpack_error(&layer.digest))
    };
    let (mut tree, mut attributes) = (Tree::default(), StatedAttributes::default());
    for batch in all.chunks(LAYERS_AT_ONCE) {
        let unpacked = store.session().with_writeback(|| parallel_map(batch, unpack));
        for (layer, members) in batch.iter().zip(unpacked) {
            layers::apply(members?, &mut tree, &mut attributes)
                .map_err(unpack_error(&layer.digest))?;
        }
    }
    Ok((staging.commit(&tree)?, attributes.table.fitted_to(&tree)))
}

/// A tree with `manifest.json`, `config.json`, and each layer under its digest.
fn download(
    store: &Store,
    registry: &Registry,
    digest: Sha256,
    task: &dyn Task,
) -> Result<TreeHash, SourceError> {
    let (manifest, staging) = (locked(registry, digest)?, store.stage()?);
    let text = registry.manifest(&format!("sha256:{digest}"))?;
    let text = text.filter(|it| Sha256::of(it) == digest).ok_or(OciError::Gone(digest))?;
    let mut tree = Tree::default();
    for (name, bytes) in
        [("manifest.json", text), ("config.json", configuration_text(registry, &manifest)?)]
    {
        let blob = staging.add_bytes(&bytes, Mode::READ_ONLY)?;
        tree.add_file(name, blob).map_err(StoreError::from)?;
    }
    let on_progress = progress(&manifest.layers, task);
    let download = |layer: &Descriptor| {
        let digest = layer.sha256()?;
        let written = registry.stream_blob(digest, &on_progress, |content| {
            let mut file = staging.writer(Mode::READ_ONLY)?;
            io::copy(&mut content.take(layer.size), &mut file)?;
            Ok((file.finish()?, content.fill_buf()?.is_empty()))
        })?;
        match written.map_err(unpack_error(&layer.digest))? {
            (blob, true) if blob.size == layer.size => Ok((digest, blob)),
            _ => Err(SourceError::from(OciError::Malformed)),
        }
    };
    for layer in manifest.layers.chunks(LAYERS_AT_ONCE).flat_map(|it| parallel_map(it, download)) {
        let (digest, blob) = layer?;
        tree.add_file(&digest.to_string(), blob).map_err(StoreError::from)?;
    }
    Ok(staging.commit(&tree)?)
}

/// Adds up the bytes of all layers as they arrive.
fn progress<'a>(layers: &[Descriptor], task: &'a dyn Task) -> impl Fn(u64) + use<'a> {
    let total = layers.iter().map(|it| it.size).fold(0, u64::saturating_add);
    let done = AtomicU64::new(0);
    move |count| task.bytes(done.fetch_add(count, Ordering::Relaxed).min(total), Some(total))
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
    let text = configuration_text(reader, manifest)?;
    Ok(serde_json::from_slice(&text).map_err(|_| OciError::Malformed)?)
}

fn configuration_text(
    reader: &dyn ImageReader,
    manifest: &Manifest,
) -> Result<Vec<u8>, SourceError> {
    let digest = manifest.config.as_ref().ok_or(OciError::Malformed)?.sha256()?;
    Ok(reader.document(digest)?.filter(|it| Sha256::of(it) == digest).ok_or(OciError::Malformed)?)
}
