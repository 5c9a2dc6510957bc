//! The user's settings for apt, and what this run has already asked of it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use serde::Deserialize;

use super::mirror;
use super::repository::Archives;
use crate::runtime::Memo;
use crate::store::Scratch;

pub(super) const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

/// Downloads with apt's transports, proxies and credentials. It needs no package lists, so a
/// package stays available for as long as the mirror keeps its file.
pub(super) const APT_HELPER: &str = "/usr/lib/apt/apt-helper";

/// Where Debian's packages come from. No setting here affects a lock or a key.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AptConfig {
    pub mirror: Option<String>,
    pub keyring: Option<PathBuf>,
    /// The snapshot archive, for files that have left the mirror.
    pub snapshot: Option<String>,
}

impl AptConfig {
    pub fn or(self, fallback: Self) -> Self {
        Self {
            mirror: self.mirror.or(fallback.mirror),
            keyring: self.keyring.or(fallback.keyring),
            snapshot: self.snapshot.or(fallback.snapshot),
        }
    }
}

#[derive(Default)]
pub struct Apt {
    pub(super) config: AptConfig,
    pub(super) mirror: Memo<(), String>,
    /// For each set of archives, a folder with its package lists. They are read once per run, so
    /// that all answers come from one state of the archive.
    pub(super) states: Mutex<HashMap<Archives, Scratch>>,
}

impl Apt {
    pub fn new(config: AptConfig) -> Self {
        Self { config, ..Self::default() }
    }

    /// What this host lacks, and rdrv therefore takes from Debian's image.
    pub fn missing_on_host(&self) -> Vec<&'static str> {
        let has = [
            ("apt", Path::new(APT_HELPER).exists()),
            ("the mirror", self.local_mirror().is_some()),
            ("the keyring", self.local_keyring().is_some()),
        ];
        has.into_iter().filter(|(_, has)| !has).map(|(what, _)| what).collect()
    }

    pub(super) fn local_mirror(&self) -> Option<String> {
        self.config.mirror.clone().or_else(mirror::of_host)
    }

    pub(super) fn local_keyring(&self) -> Option<&Path> {
        // Another distribution's copy is as old as its release, and may lack the current keys.
        let is_current = || Path::new(KEYRING).is_file() && self.local_mirror().is_some();
        self.config.keyring.as_deref().or_else(|| is_current().then_some(KEYRING.as_ref()))
    }
}
