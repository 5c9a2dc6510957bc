//! A private state folder for apt, with its own sources, keys and package lists.

use std::collections::hash_map::Entry;
use std::path::Path;
use std::process::Command;

use super::AptError;
use super::apt::{address_of, debian_keyring, error_text, run_apt};
use super::repository::{Archives, SignedRepository};
use crate::model::{Reporter, Task};
use crate::runtime::Locked;
use crate::source::tool::Output;
use crate::source::{SourceError, Sources};
use crate::store::Scratch;
use crate::store::fs::{self, At};

/// apt reads this after the host's configuration. Proxies and credentials are kept. Hooks, which
/// would change the host, and settings that affect resolution are cleared.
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
const STATE_PATHS: [(&str, &str); 12] = [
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

pub struct AptState<'a> {
    sources: &'a Sources<'a>,
    folder: &'a Scratch,
    task: &'a dyn Task,
    /// The addresses of `Archives::others`, followed by that of Debian's mirror if it is used.
    pub addresses: Vec<String>,
}

/// Calls `ask` with the state for `archives`, whose lists are fetched on first use. Calls are
/// serialised.
pub(super) fn with_apt_state<T>(
    sources: &Sources<'_>,
    archives: &Archives,
    task: &dyn Task,
    reporter: &dyn Reporter,
    ask: impl FnOnce(&AptState<'_>) -> Result<T, SourceError>,
) -> Result<T, SourceError> {
    sources.net.require_online("apt's list of packages")?;
    let debian = archives.debian_suites.first().map(|_| None);
    let urls = archives.others.iter().map(|it| Some(&it.url)).chain(debian);
    let addresses: Vec<_> =
        urls.map(|url| address_of(sources, url, task)).collect::<Result<_, _>>()?;
    let mut states = sources.apt.states.locked();
    let folder = match states.entry(archives.clone()) {
        Entry::Occupied(entry) => entry.into_mut(),
        Entry::Vacant(entry) => {
            let folder = sources.store.scratch()?;
            let state = AptState { sources, folder: &folder, task, addresses: addresses.clone() };
            state.read_lists(archives, reporter)?;
            entry.insert(folder)
        }
    };
    ask(&AptState { sources, folder, task, addresses })
}

impl AptState<'_> {
    pub fn run(&self, program: &str, arguments: &[&str]) -> Result<Output, SourceError> {
        let mut command = Command::new(program);
        command.current_dir(self.folder.path()).arg("-c").arg(self.folder.join("apt.conf"));
        command.args(["-o", "Dir::Etc::trusted=/dev/null"]);
        for (option, name) in STATE_PATHS {
            let mut setting = std::ffi::OsString::from(format!("{option}="));
            setting.push(self.folder.join(name));
            command.arg("-o").arg(setting);
        }
        let mut tick = || Ok(self.task.check_cancelled()?);
        run_apt(self.sources, command.args(arguments), &self.addresses, self.task, &mut tick)
    }

    /// Runs `apt-cache`. A failure also prints nothing, so it is an error and not an empty answer.
    pub fn look_up(&self, arguments: &[&str]) -> Result<String, SourceError> {
        let output = self.run("apt-cache", arguments)?;
        if !output.has_succeeded && !output.stderr.contains("E: No packages found") {
            return Err(AptError::Update(error_text(&output)).into());
        }
        Ok(output.text())
    }

    /// Skips a file that already has this content, since any write makes apt rebuild its cache.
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
        let debians = needs_debians.then(|| debian_keyring(self.sources, self.task)).transpose()?;
        self.write_keys("keys/key", archives.common_keys.iter().chain(&debians))?;

        let mut list = String::new();
        for (number, (other, address)) in archives.others.iter().zip(&self.addresses).enumerate() {
            // apt wants the same options wherever a suite is named.
            let suite = |it: &SignedRepository| {
                (it.url.clone(), it.words.split(' ').next().map(str::to_owned))
            };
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
        // apt only warns about a missing `Sources` list, which would look like a suite with no
        // sources.
        let lacks_list = archives.is_for_sources && output.stderr.contains("Skipping acquire of");
        if !output.has_succeeded || lacks_list {
            return Err(AptError::Update(error_text(&output)).into());
        }
        let expiry = earliest_expiry(&self.folder.join("lists"))?;
        if let Some(expiry) = expiry.filter(|&it| it < jiff::Timestamp::now()) {
            reporter.warn(&format!(
                "the mirror's package lists expired on {}; their signatures are good, but for later fixes run `rdrv update` with a newer mirror",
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
            // apt recognises an armoured key by its extension.
            let ending = if key.trim_ascii_start().starts_with(b"-----") { "asc" } else { "gpg" };
            let name = format!("{stem}-{number}.{ending}");
            self.write(&name, key)?;
            // `signed-by` cannot hold a comma or a space, and the store's path may have either.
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
