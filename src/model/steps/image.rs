//! The arguments of the steps that make and check an image.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::model::{ArchSet, Patterns};

/// Docker's layer store refuses a longer chain.
pub const MAX_LAYERS: usize = 125;
/// The `PATH` of a root that sets none.
pub const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Image<T> {
    /// The layers and the configuration of the registry's image that it starts from.
    #[serde(default = "Option::default", skip_serializing_if = "Option::is_none")]
    pub base: Option<T>,
    /// Packed layers above those of `base`, lowest first.
    pub layers: Vec<T>,
    /// All layers as one tree. Making it proves that they stack, and `rdrv run` mounts it.
    pub rootfs: T,
    /// The output of its check.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub report: Option<T>,
    /// Other steps that have to succeed.
    #[serde(default = "Vec::new", skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<T>,
    pub arch: Option<ArchSet>,
    #[serde(flatten)]
    pub config: ImageConfig,
    /// The first tag names the image in its OCI layout. The default is `latest`.
    pub tags: Vec<String>,
    /// Lines for the summary.
    #[serde(skip)]
    pub notes: Vec<String>,
}

/// How a container of an image starts. What is `None` comes from the image's base.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ImageConfig {
    pub env: BTreeMap<String, String>,
    pub labels: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cmd: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub entrypoint: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workdir: Option<String>,
    /// Such as `8080/tcp`.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub ports: BTreeSet<String>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub volumes: BTreeSet<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stop_signal: Option<String>,
}

/// Inspecting an image's files.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Check<T> {
    pub tree: T,
    /// As [`Image::base`]. It adds its variables and the components that it names.
    #[serde(default = "Option::default", skip_serializing_if = "Option::is_none")]
    pub base: Option<T>,
    pub arch: Option<ArchSet>,
    pub env: BTreeMap<String, String>,
    pub components: BTreeMap<String, Requirement>,
}

/// What a component of an image must be able to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Requirement {
    /// It must load, and run on the image's arches.
    Gpu,
    /// It must load.
    Cpu,
}

/// One of the trees that a layer is stacked from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LayerPart<T> {
    pub tree: T,
    pub attributes: Option<T>,
    /// Whether a lower part comes from the same capture, and has changed the base's files already.
    pub is_repeat: bool,
}

/// Taking from `system` what the files of `apps` need to run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Closure<T> {
    pub system: T,
    pub apps: T,
    /// More files to take, with all that they need.
    pub keep: Patterns,
    /// What a container starts. The programs that it names are taken too.
    pub command: Vec<String>,
    /// Folders to take if the system has them, without their files.
    pub folders: Vec<String>,
    /// The attributes of `apps` on top of `system`.
    pub attributes: Option<T>,
    pub env: BTreeMap<String, String>,
}

impl<T> LayerPart<T> {
    pub fn inputs(&self) -> impl Iterator<Item = &T> {
        self.attributes.iter().chain([&self.tree])
    }
}

impl<T> Image<T> {
    pub fn tag(&self) -> &str {
        self.tags.first().map_or("latest", String::as_str)
    }
}

impl ImageConfig {
    /// As in a Dockerfile, a new entrypoint drops the base's command, and a relative working folder
    /// starts at the base's.
    pub fn on_top_of(self, base: Self) -> Self {
        let workdir = match (self.workdir, base.workdir) {
            (Some(own), Some(base)) if !own.starts_with('/') => {
                Some(format!("{}/{own}", base.trim_end_matches('/')))
            }
            (own, base) => own.or(base),
        };
        Self {
            env: base.env.into_iter().chain(self.env).collect(),
            labels: base.labels.into_iter().chain(self.labels).collect(),
            cmd: self.cmd.or(base.cmd.filter(|_| self.entrypoint.is_none())),
            entrypoint: self.entrypoint.or(base.entrypoint),
            user: self.user.or(base.user),
            workdir,
            ports: &base.ports | &self.ports,
            volumes: &base.volumes | &self.volumes,
            stop_signal: self.stop_signal.or(base.stop_signal),
        }
    }

    /// The working folder as an absolute path, with `.` and `..` worked out as Docker does.
    pub fn absolute_workdir(&self) -> Option<String> {
        let mut names = Vec::new();
        for name in self.workdir.as_ref()?.split('/') {
            match name {
                "" | "." => {}
                ".." => _ = names.pop(),
                name => names.push(name),
            }
        }
        Some(format!("/{}", names.join("/")))
    }
}
