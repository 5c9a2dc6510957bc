//! Publishing documents beside an image, as OCI artifacts that refer to it.

use bytes::Bytes;
use serde_json::{Value, json};

use super::json::canonical_json;
use super::{ImageError, Layout};
use crate::model::Sha256;
use crate::net::{INDEX, MANIFEST, NetError, Registry};
use crate::runtime::parallel_map;

const EMPTY: &str = "application/vnd.oci.empty.v1+json";

pub struct Attachment {
    /// The suffix of the attachment's tag.
    pub suffix: &'static str,
    pub file_name: &'static str,
    pub media_type: &'static str,
    pub content: Vec<u8>,
}

/// Tags each attachment as `sha256-<the image's digest>.<suffix>`. For registries with no referrers
/// API, an index with the bare `sha256-…` tag lists them. Other tools' entries in that index are
/// kept.
pub fn attach(
    layout: &Layout,
    attachments: &[Attachment],
    registry: &Registry,
) -> Result<(), ImageError> {
    let tag = layout.digest().replace(':', "-");
    let subject =
        json!({"mediaType": MANIFEST, "digest": layout.digest(), "size": layout.descriptor.size()});
    let config = put_blob(registry, EMPTY, b"{}")?;
    let put = |attachment: &Attachment| {
        let mut layer = put_blob(registry, attachment.media_type, &attachment.content)?;
        layer["annotations"] = json!({"org.opencontainers.image.title": attachment.file_name});
        let manifest = canonical_json(&json!({
            "schemaVersion": 2, "mediaType": MANIFEST, "artifactType": attachment.media_type,
            "config": config, "layers": [layer], "subject": subject,
        }));
        let mut entry = descriptor(MANIFEST, &manifest);
        entry["artifactType"] = attachment.media_type.into();
        entry["annotations"] = json!({"rdrv.attachment": attachment.suffix});
        registry
            .put_manifest(&format!("{tag}.{}", attachment.suffix), &manifest.into())
            .map(|()| entry)
    };
    let ours = parallel_map(attachments, put).into_iter().collect::<Result<Vec<_>, NetError>>()?;

    let known = registry.manifest(&tag)?.and_then(|it| serde_json::from_slice::<Value>(&it).ok());
    let known = known.as_ref().and_then(|it| it["manifests"].as_array()).into_iter().flatten();
    let others = known.filter(|it| it["annotations"]["rdrv.attachment"].is_null());
    let index = json!({"schemaVersion": 2, "mediaType": INDEX, "manifests": Vec::from_iter(others.chain(&ours))});
    Ok(registry.put_index(&tag, &canonical_json(&index).into())?)
}

fn put_blob(registry: &Registry, media_type: &str, content: &[u8]) -> Result<Value, NetError> {
    let (digest, bytes) = (Sha256::of(content), Bytes::copy_from_slice(content));
    if !registry.has_blob(digest)? {
        registry.put_blob(
            (digest, content.len() as u64),
            || Ok(std::io::Cursor::new(bytes.clone())),
            &|_| {},
        )?;
    }
    Ok(descriptor(media_type, content))
}

fn descriptor(media_type: &str, content: &[u8]) -> Value {
    json!({"mediaType": media_type, "digest": format!("sha256:{}", Sha256::of(content)), "size": content.len()})
}
