//! A state of apt's that is ours alone: its own sources, keys and package lists.

use std::collections::hash_map::Entry;
use std::path::Path;
use std::process::Command;

use super::AptError;
use super::apt::complaints;
use super::repository::Signed;
use crate::model::{Reporter, Task};
use crate::runtime::Locked;
use crate::source::tool::Output;
use crate::source::{SourceError, Sources};
use crate::store::Scratch;
use crate::store::fs::{self, At};

/// Read after the host's own configuration. Its proxies and credentials stay; its hooks, which
/// change the host, and all that would sway the answer go.
const CONFIGURATION: &str = r#"
#clear APT::Update;
#clear APT::Install;
#clear APT::Get;
#clear APT::Default-Release;
#clear APT::Solver;
#clear APT::Architectures;
#clear AptCli;
#clear DPkg;
APT::Architecture "amd64";
APT::Architectures { "amd64"; };
APT::Get::Always-Include-Phased-Updates "true";
APT::Install-Recommends "false";
APT::Install-Suggests "false";
APT::Update::Error-Mode "any";
Acquire::AllowInsecureRepositories "false";
Acquire::Check-Valid-Until "false";
Acquire::ForceHash "SHA256";
Acquire::GzipIndexes "false";
Acquire::Retries "3";
"#;

/// The folders and files of a state, by the option that names each.
const PLACES: [(&str, &str); 12] = [
    ("Dir::Cache", "cache"),
    ("Dir::Cache::archives", "cache"),
    ("Dir::Cache::pkgcache", "cache/packages.bin"),
    ("Dir::Cache::srcpkgcache", "cache/sources.bin"),
    ("Dir::Etc::preferences", "preferences"),
    ("Dir::Etc::preferencesparts", "empty"),
    ("Dir::Etc::sourcelist", "sources.list"),
    ("Dir::Etc::sourceparts", "empty"),
    ("Dir::Etc::trustedparts", "keys"),
    ("Dir::State::extended_states", "extended_states"),
    ("Dir::State::lists", "lists"),
    ("Dir::State::status", "status"),
];

/// What apt is to read.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Archives {
    pub debian_suites: Vec<String>,
    /// Whether to list Debian's source packages, and not its binary ones.
    pub is_for_sources: bool,
    pub others: Vec<Signed>,
    pub common_keys: Vec<Vec<u8>>,
}

pub struct State<'a> {
    sources: &'a Sources<'a>,
    folder: &'a Scratch,
    task: &'a dyn Task,
    /// Of `Archives::others`, and then of Debian's mirror if that is read.
    pub addresses: Vec<String>,
}

impl Sources<'_> {
    /// One thread at a time has a state.
    pub(super) fn with_apt_state<T>(
        &self,
        archives: &Archives,
        task: &dyn Task,
        reporter: &dyn Reporter,
        ask: impl FnOnce(&State<'_>) -> Result<T, SourceError>,
    ) -> Result<T, SourceError> {
        self.net.require_online("apt's list of packages")?;
        let debian = archives.debian_suites.first().map(|_| None);
        let urls = archives.others.iter().map(|it| Some(&it.url)).chain(debian);
        let addresses: Vec<_> =
            urls.map(|url| self.address_of(url, task)).collect::<Result<_, _>>()?;
        let mut states = self.apt.states.locked();
        let folder = match states.entry(archives.clone()) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let folder = self.store.scratch()?;
                let state =
                    State { sources: self, folder: &folder, task, addresses: addresses.clone() };
                state.read_lists(archives, reporter)?;
                entry.insert(folder)
            }
        };
        ask(&State { sources: self, folder, task, addresses })
    }
}

impl State<'_> {
    pub fn run(&self, program: &str, arguments: &[&str]) -> Result<Output, SourceError> {
        let mut command = Command::new(program);
        command.current_dir(self.folder.path()).arg("-c").arg(self.folder.join("apt.conf"));
        command.args(["-o", "Dir::Etc::trusted=/dev/null"]);
        for (option, name) in PLACES {
            let mut setting = std::ffi::OsString::from(format!("{option}="));
            setting.push(self.folder.join(name));
            command.arg("-o").arg(setting);
        }
        let mut tick = || Ok(self.task.check_cancelled()?);
        self.sources.run_apt(command.args(arguments), &self.addresses, self.task, &mut tick)
    }

    /// What `apt-cache` prints. A run that failed prints nothing too, and must not pass for "none".
    pub fn look_up(&self, arguments: &[&str]) -> Result<String, SourceError> {
        let output = self.run("apt-cache", arguments)?;
        if !output.has_succeeded && !output.stderr.contains("E: No packages found") {
            return Err(AptError::Update(complaints(&output)).into());
        }
        Ok(output.text())
    }

    /// Touching a file makes apt build its cache again, so one that is right is left alone.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> Result<(), SourceError> {
        let path = self.folder.join(name);
        if fs::read_if_present(&path)?.as_deref() != Some(content.as_ref()) {
            std::fs::write(&path, content).at("write", &path)?;
            fs::remove(&self.folder.join("cache/packages.bin"))?;
        }
        Ok(())
    }

    fn read_lists(&self, archives: &Archives, reporter: &dyn Reporter) -> Result<(), SourceError> {
        for name in ["cache/partial", "lists/partial", "empty", "keys", "own-keys"] {
            let folder = self.folder.join(name);
            std::fs::create_dir_all(&folder).at("create", &folder)?;
        }
        let lacks_keys = archives.common_keys.is_empty()
            && archives.others.iter().any(|it| it.keys.is_empty() && !it.is_unsigned);
        let needs_debians = lacks_keys || !archives.debian_suites.is_empty();
        let debians = needs_debians.then(|| self.sources.debian_keyring(self.task)).transpose()?;
        self.write_keys("keys/key", archives.common_keys.iter().chain(&debians))?;

        let mut list = String::new();
        for (number, (other, address)) in archives.others.iter().zip(&self.addresses).enumerate() {
            // apt wants the same options wherever a suite is named.
            let suite =
                |it: &Signed| (it.url.clone(), it.words.split(' ').next().map(str::to_owned));
            let number =
                archives.others.iter().position(|it| suite(it) == suite(other)).unwrap_or(number);
            let first = &archives.others[number];
            let trust = match self.write_keys(&format!("own-keys/{number}"), first.keys.iter())? {
                _ if first.is_unsigned => " trusted=yes".to_owned(),
                files if files.is_empty() => String::new(),
                files => format!(" signed-by={}", files.join(",")),
            };
            list += &format!("deb [target=Packages{trust}] {address} {}\n", other.words);
        }
        let kind = if archives.is_for_sources {
            "deb-src [target=Sources]"
        } else {
            "deb [target=Packages]"
        };
        for (suite, mirror) in
            archives.debian_suites.iter().zip(self.addresses.last().into_iter().cycle())
        {
            list += &format!("{kind} {mirror} {suite} main\n");
        }
        self.write("sources.list", list)?;
        self.write("apt.conf", CONFIGURATION)?;
        self.write("status", "")?;

        self.task.output("reading the package lists");
        let output = self.run("apt-get", &["update"])?;
        // A mirror without a list of sources costs only a warning, and would seem to have none.
        let lacks_list = archives.is_for_sources && output.stderr.contains("Skipping acquire of");
        if !output.has_succeeded || lacks_list {
            return Err(AptError::Update(complaints(&output)).into());
        }
        let expiry = earliest_expiry(&self.folder.join("lists"))?;
        if let Some(expiry) = expiry.filter(|&it| it < jiff::Timestamp::now()) {
            reporter.warn(&format!(
                "the mirror's package lists expired on {}; their signatures are good, but they may lack later fixes",
                expiry.strftime("%Y-%m-%d"),
            ));
        }
        Ok(())
    }

    /// Returns the files' paths, for `sources.list`.
    fn write_keys<'k>(
        &self,
        stem: &str,
        keys: impl Iterator<Item = &'k Vec<u8>>,
    ) -> Result<Vec<String>, SourceError> {
        let write = |(number, key): (usize, &Vec<u8>)| {
            // apt tells an armoured key by its ending.
            let ending = if key.trim_ascii_start().starts_with(b"-----") { "asc" } else { "gpg" };
            let name = format!("{stem}-{number}.{ending}");
            self.write(&name, key)?;
            // The store's own path may hold a comma or a space, which that option cannot carry.
            Ok(format!("/proc/self/cwd/{name}"))
        };
        keys.enumerate().map(write).collect()
    }
}

fn earliest_expiry(lists: &Path) -> Result<Option<jiff::Timestamp>, SourceError> {
    let mut expiries = Vec::new();
    for name in fs::list(lists)?.iter().filter(|name| name.ends_with("Release")) {
        let release = fs::read_if_present(&lists.join(name))?.unwrap_or_default();
        expiries.extend(String::from_utf8_lossy(&release).lines().find_map(|line| {
            let date = line.strip_prefix("Valid-Until: ")?.replace("UTC", "+0000");
            jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(date).ok()
        }));
    }
    Ok(expiries.into_iter().min())
}
