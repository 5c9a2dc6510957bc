//! The fields of an image's JSON documents that rdrv reads.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::error::OciError;
use crate::model::Sha256;

/// A manifest or an index of manifests, in OCI's form or Docker's: the parts that they share.
#[derive(Deserialize)]
pub struct Manifest {
    pub manifests: Option<Vec<Descriptor>>,
    pub config: Option<Descriptor>,
    #[serde(default)]
    pub layers: Vec<Descriptor>,
}

#[derive(Deserialize)]
pub struct Descriptor {
    pub digest: String,
    pub size: u64,
    pub platform: Option<Platform>,
    #[serde(default)]
    pub annotations: BTreeMap<String, String>,
}

#[derive(Deserialize)]
pub struct Platform {
    pub os: String,
    pub architecture: String,
    pub variant: Option<String>,
}

#[derive(Deserialize)]
pub struct Configuration {
    #[serde(flatten)]
    pub platform: Platform,
    pub config: Option<RuntimeConfig>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct RuntimeConfig {
    pub env: Option<Vec<String>>,
    pub labels: Option<BTreeMap<String, String>>,
}

impl Descriptor {
    pub fn sha256(&self) -> Result<Sha256, OciError> {
        self.digest
            .strip_prefix("sha256:")
            .and_then(|it| it.parse().ok())
            .ok_or(OciError::Malformed)
    }
}

impl Platform {
    pub fn is_supported(&self) -> bool {
        self.name() == "linux/amd64"
    }

    pub fn name(&self) -> String {
        format!("{}/{}", self.os, self.architecture)
    }
}
