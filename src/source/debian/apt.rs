//! Where apt, Debian's mirror and its keyring come from: the user, the host, or Debian's image.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use serde::Deserialize;
use url::Url;

use super::repository::Root;
use super::state::Archives;
use super::{AptError, mirror};
use crate::model::Task;
use crate::runtime::Memo;
use crate::source::tool::{Output, Tick, indented};
use crate::source::{SourceError, Sources};
use crate::store::Scratch;
use crate::store::fs::At;

const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";
const IMAGE: &str = "debian:stable-slim";

/// Fetches addresses with apt's transports, proxies and credentials, and needs no package lists:
/// so a package is had for as long as the mirror keeps its file.
pub(super) const APT_HELPER: &str = "/usr/lib/apt/apt-helper";

/// Where Debian's packages come from. None of it reaches a lock or a key.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AptConfig {
    pub mirror: Option<String>,
    pub keyring: Option<PathBuf>,
    /// Has the files that have left the mirror.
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
    mirror: Memo<(), String>,
    /// For each set of archives, a folder with its package lists. They are read once per run, so
    /// that all answers come from one state of the archive.
    pub(super) states: Mutex<HashMap<Archives, Scratch>>,
}

impl Apt {
    pub fn new(config: AptConfig) -> Self {
        Self { config, ..Self::default() }
    }

    /// What has to come from Debian's image.
    pub fn lacks(&self) -> Vec<&'static str> {
        let has = [
            ("apt", Path::new(APT_HELPER).exists()),
            ("the mirror", self.own_mirror().is_some()),
            ("the keyring", self.own_keyring().is_some()),
        ];
        has.into_iter().filter(|(_, has)| !has).map(|(what, _)| what).collect()
    }

    fn own_mirror(&self) -> Option<String> {
        self.config.mirror.clone().or_else(mirror::of_host)
    }

    fn own_keyring(&self) -> Option<&Path> {
        // Another distribution's copy is as old as its release, and may lack the current keys.
        let is_current = || Path::new(KEYRING).is_file() && self.own_mirror().is_some();
        self.config.keyring.as_deref().or_else(|| is_current().then_some(KEYRING.as_ref()))
    }
}

impl Sources<'_> {
    /// Where apt finds a repository, or with `None` Debian's own, without a closing slash.
    pub(super) fn address_of(
        &self,
        archive: Option<&Url>,
        task: &dyn Task,
    ) -> Result<String, SourceError> {
        let named = archive.map_or_else(|| self.debian_mirror(task), |url| Ok(url.to_string()))?;
        let address = self.net.mirrors().rewrite(&format!("{}/", named.trim_end_matches('/')));
        // With `file:`, apt would use the files where they lie instead of fetching them.
        let address =
            address.strip_prefix("file:").map_or(address.clone(), |path| format!("copy:{path}"));
        Ok(address.trim_end_matches('/').replace(' ', "%20"))
    }

    fn debian_mirror(&self, task: &dyn Task) -> Result<String, SourceError> {
        self.apt.mirror.get((), || {
            if let Some(mirror) = self.apt.own_mirror() {
                return Ok(mirror);
            }
            let repositories = self.debian_image(task)?.repositories()?;
            let main = repositories.into_iter().find(|it| !it.words.contains("-security"));
            Ok(main.ok_or(AptError::NoMirror)?.url.into())
        })
    }

    pub(super) fn debian_keyring(&self, task: &dyn Task) -> Result<Vec<u8>, SourceError> {
        match self.apt.own_keyring() {
            Some(file) if file.is_file() => Ok(std::fs::read(file).at("read", file)?),
            Some(file) => Err(AptError::NoKeyring(file.to_owned()).into()),
            None => Ok(self
                .debian_image(task)?
                .read(KEYRING)?
                .ok_or(AptError::NoKeyring(KEYRING.into()))?),
        }
    }

    fn debian_image(&self, task: &dyn Task) -> Result<Root<'_>, SourceError> {
        Ok(Root { store: self.store, tree: self.store.trees.get(self.tool_image(IMAGE, task)?)? })
    }

    /// Runs one of apt's programs, which will read from `addresses`.
    pub(super) fn run_apt(
        &self,
        command: &mut Command,
        addresses: &[String],
        task: &dyn Task,
        tick: Tick<'_>,
    ) -> Result<Output, SourceError> {
        if Path::new(APT_HELPER).exists() {
            return self.run(command, b"", tick);
        }
        let folders = addresses.iter().filter_map(|it| {
            Url::parse(&format!("file:{}", it.strip_prefix("copy:")?)).ok()?.to_file_path().ok()
        });
        // There is one user in a sandbox, so apt cannot change to another.
        let mut as_root = Command::new(command.get_program());
        command.get_current_dir().map(|folder| as_root.current_dir(folder));
        as_root.args(["-o", "APT::Sandbox::User=root"]).args(command.get_args());
        self.run_in(self.tool_image(IMAGE, task)?, &as_root, &Vec::from_iter(folders), tick)
    }
}

/// What apt said went wrong, without its remarks on our private folders.
pub(super) fn complaints(output: &Output) -> String {
    let stdout = output.text();
    let unmet = stdout.lines().skip_while(|line| !line.contains("unmet dependencies"));
    indented(unmet.chain(output.stderr.lines()).filter(|line| !line.contains("unsandboxed")))
}
