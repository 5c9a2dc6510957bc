//! A cache in a registry. Each object is an artifact with one layer, tagged `<kind>-<id>`.

use std::io::Cursor;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use oci_spec::image::{ANNOTATION_CREATED, ImageManifest};
use serde_json::json;

use super::storage::{Backend, Kind, Name, Stat, is_hash};
use crate::model::Sha256;
use crate::net::{MANIFEST, Net, NetError, OnTimeout, Registry, RepositoryName};
use crate::runtime::CancelToken;

const CONFIG: &[u8] = b"{}";
/// A smaller object is also embedded in its manifest, so that reading a record takes one request.
const MAX_INLINE_SIZE: usize = 256 << 10;

pub struct Oci {
    registry: Registry,
    has_config: Arc<AtomicBool>,
}

/// What a manifest says of its object.
struct Described {
    digest: Sha256,
    stat: Stat,
    content: Option<Vec<u8>>,
}

impl Oci {
    pub fn new(net: &Net, name: RepositoryName, is_writable: bool) -> Self {
        let registry = Registry::new(net, name, OnTimeout::GiveUp);
        let registry = if is_writable { registry.for_pushing() } else { registry };
        Self { registry, has_config: Arc::default() }
    }

    /// A tag that some other tool has used counts as no object.
    fn describe(&self, name: &Name) -> Result<Option<Described>, NetError> {
        Ok(self.registry.manifest(&tag(name))?.and_then(|bytes| {
            let manifest: ImageManifest = serde_json::from_slice(&bytes).ok()?;
            let layer = manifest.layers().first()?;
            let created: jiff::Timestamp =
                manifest.annotations().as_ref()?.get(ANNOTATION_CREATED)?.parse().ok()?;
            Some(Described {
                digest: layer.digest().digest().parse().ok()?,
                stat: Stat { size: layer.size(), modified: created.into() },
                content: layer.data().as_ref().and_then(|data| BASE64_STANDARD.decode(data).ok()),
            })
        }))
    }

    fn put_blob(&self, content: &Bytes) -> Result<Sha256, NetError> {
        let digest = Sha256::of(content);
        self.registry.put_blob(
            (digest, content.len() as u64),
            || Ok(Cursor::new(content.clone())),
            &|_| {},
        )?;
        Ok(digest)
    }
}

impl Backend for Oci {
    fn with_cancel(self: Arc<Self>, cancel: CancelToken) -> Arc<dyn Backend> {
        Arc::new(Self {
            registry: self.registry.with_cancel(cancel),
            has_config: self.has_config.clone(),
        })
    }

    fn get(&self, name: &Name, limit: u64) -> Result<Option<Vec<u8>>, NetError> {
        match self.describe(name)? {
            None => Ok(None),
            Some(Described { content: Some(content), .. }) if content.len() as u64 <= limit => {
                Ok(Some(content))
            }
            Some(Described { digest, .. }) => self.registry.blob(digest, limit),
        }
    }

    fn stat(&self, name: &Name) -> Result<Option<Stat>, NetError> {
        Ok(self.describe(name)?.map(|described| described.stat))
    }

    fn put(&self, name: &Name, content: Bytes) -> Result<(), NetError> {
        if !self.has_config.load(Ordering::Relaxed)
            && !self.registry.has_blob(Sha256::of(CONFIG))?
        {
            self.put_blob(&Bytes::from_static(CONFIG))?;
        }
        self.has_config.store(true, Ordering::Relaxed);
        let digest = self.put_blob(&content)?;
        let mut layer = json!({"mediaType": "application/octet-stream", "digest": format!("sha256:{digest}"), "size": content.len()});
        if content.len() <= MAX_INLINE_SIZE {
            layer["data"] = BASE64_STANDARD.encode(&content).into();
        }
        let created = jiff::Timestamp::try_from(SystemTime::now()).unwrap_or_default();
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": MANIFEST,
            "config": {
                "mediaType": "application/vnd.rdrv.cache.v1+json",
                "digest": format!("sha256:{}", Sha256::of(CONFIG)),
                "size": CONFIG.len(),
            },
            "layers": [layer],
            // The name keeps two objects from sharing a manifest, and so from being deleted together.
            "annotations": {ANNOTATION_CREATED: created.to_string(), "rdrv.object": name.to_string()},
        });
        self.registry.put_manifest(&tag(name), &manifest.to_string().into())
    }

    fn list(&self, kind: Kind) -> Result<Vec<(String, Option<Stat>)>, NetError> {
        let prefix = tag(&kind.named(""));
        let tags = self.registry.tags()?;
        let ids = tags.iter().filter_map(|tag| tag.strip_prefix(&prefix)).filter(|id| is_hash(id));
        Ok(ids.map(|id| (id.to_owned(), None)).collect())
    }

    fn delete(&self, name: &Name) -> Result<(), NetError> {
        match self.registry.manifest(&tag(name))? {
            Some(manifest) => self.registry.delete_manifest(Sha256::of(&manifest)),
            None => Ok(()),
        }
    }
}

fn tag(name: &Name) -> String {
    format!("{}-{}", name.kind.folder(), name.id)
}
