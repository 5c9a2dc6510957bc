//! A repository's address, and running git against it.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use url::Url;

use super::{GitError, redirect};
use crate::model::Task;
use crate::net::{redacted, shown};
use crate::runtime::{CancelToken, backoff, retry};
use crate::source::tool::{Output, indented};
use crate::source::{SourceError, Sources};

const ATTEMPTS: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const TRANSIENT_ERRORS: [&str; 5] =
    ["error: 5", "error: 429", "early EOF", "RPC failed", "Connection reset"];

/// These hold the settings that following a redirect changes.
pub(super) const ADDRESS_VARIABLE: &str = "RDRV_REMOTE";
pub(super) const REDIRECTS_VARIABLE: &str = "RDRV_REDIRECTS";

/// Set for a hook or an alias that runs rdrv, and they would lead git to the user's repository.
const LEAKING_VARIABLES: [&str; 6] = [
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_INDEX_FILE",
    "GIT_NAMESPACE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_WORK_TREE",
];

#[derive(Clone, Copy)]
pub struct Remote<'a> {
    pub sources: &'a Sources<'a>,
    /// As the recipe or `.gitmodules` gives it.
    pub address: &'a str,
    pub task: &'a dyn Task,
}

/// An address as git takes it, in the form of a URL. `None` for one that git would run a program for.
pub fn as_url(address: &str) -> Option<Url> {
    let url = match address.split_once(':') {
        _ if address.starts_with('/') => Url::from_file_path(address).ok()?,
        Some((_, rest)) if rest.starts_with("//") => Url::parse(address).ok()?,
        Some((host, path)) if !host.contains('/') && !path.starts_with(':') => {
            Url::parse(&format!("ssh://{host}/{}", path.trim_start_matches('/'))).ok()?
        }
        _ => return None,
    };
    let is_known = ["file", "git", "http", "https", "ssh"].contains(&url.scheme());
    (is_known && !address.starts_with('-') && !address.contains(char::is_control)).then_some(url)
}

/// The address of a submodule, which may be given relative to its parent's.
pub fn of_submodule(parent: &str, mut address: &str) -> Option<String> {
    let is_local = |address: &str| as_url(address).map(|url| url.scheme() == "file");
    if !address.starts_with("./") && !address.starts_with("../") {
        return (!is_local(address)? || is_local(parent)?).then(|| address.to_owned());
    }
    let mut base = format!("{}/", parent.trim_end_matches('/'));
    while let Some((step @ ("." | ".."), rest)) = address.split_once('/') {
        if step == ".." {
            base.truncate(base[..base.len() - 1].rfind(['/', ':'])? + 1);
        }
        address = rest;
    }
    let joined = base + address;
    (is_local(&joined)? == is_local(parent)?).then_some(joined)
}

impl Remote<'_> {
    /// Where it is really fetched from.
    pub fn mirrored(&self) -> String {
        self.sources.net.mirrors().rewrite(self.address)
    }

    pub fn shown(&self) -> String {
        as_url(&self.mirrored()).map_or_else(|| shown(self.address), shown)
    }

    /// git in the bare repository `folder`, with this remote as `origin`.
    pub fn command(&self, folder: &Path) -> Command {
        let mut git = Command::new("git");
        LEAKING_VARIABLES.iter().for_each(|name| _ = git.env_remove(name));
        git.current_dir(folder).env("GIT_DIR", folder).env("GIT_TERMINAL_PROMPT", "0");
        git.env("GIT_NO_LAZY_FETCH", "1");
        // In the environment, since a mirror's address may hold a password.
        git.env(ADDRESS_VARIABLE, self.mirrored()).env(REDIRECTS_VARIABLE, "false");
        git.arg(format!("--config-env=remote.origin.url={ADDRESS_VARIABLE}"));
        git.arg(format!("--config-env=http.followRedirects={REDIRECTS_VARIABLE}"));
        // The user's own traces would put headers into git's complaints.
        for name in ["GIT_CURL_VERBOSE", "GIT_TRACE", "GIT_TRACE_CURL"] {
            git.env_remove(name);
        }
        let idle_timeout =
            format!("http.lowSpeedTime={}", self.sources.net.idle_timeout().as_secs());
        for setting in
            ["gc.auto=0", "maintenance.auto=false", "http.lowSpeedLimit=1", &idle_timeout]
        {
            git.args(["-c", setting]);
        }
        git
    }

    pub fn run(&self, command: &mut Command, input: &[u8]) -> Result<Output, SourceError> {
        self.sources.run(command, input, &mut || Ok(self.task.check_cancelled()?))
    }

    pub fn require_reachable(&self) -> Result<(), SourceError> {
        if as_url(&self.mirrored()).is_none_or(|url| url.scheme() != "file") {
            self.sources.net.require_online(format_args!("`{}`", self.shown()))?;
        }
        Ok(())
    }

    /// For a command that talks to the remote. Transient failures are retried.
    pub fn call(&self, command: &mut Command, input: &[u8]) -> Result<Output, SourceError> {
        self.require_reachable()?;
        retry(
            CancelToken::Work,
            || redirect::run(self, command, input),
            |attempts, result| {
                let may_retry =
                    result.as_ref().is_ok_and(|it| !it.has_succeeded && is_transient(it));
                (may_retry && attempts < ATTEMPTS).then(|| backoff(FIRST_PAUSE, attempts))
            },
        )
    }

    pub fn checked(&self, output: Output) -> Result<Vec<u8>, GitError> {
        if output.has_succeeded {
            return Ok(output.stdout);
        }
        let stderr = redacted(&output.stderr, &self.mirrored());
        Err(GitError::Failed { remote: self.shown(), complaints: indented(stderr.lines()) })
    }
}

pub fn is_transient(output: &Output) -> bool {
    TRANSIENT_ERRORS.iter().any(|words| output.stderr.contains(words))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn submodules_are_found_as_git_finds_them_and_never_on_this_machine() {
        for (parent, address, expected) in [
            ("https://h/a/b.git", "../c.git", Some("https://h/a/c.git")),
            ("https://h/a/b/", "./../../c", Some("https://h/c")),
            ("git@h:a/b", "../../c/d", Some("git@h:c/d")),
            ("/srv/a", "/srv/b", Some("/srv/b")),
            ("https://h/a", "/etc", None),
            ("https://h/a", "file:///etc", None),
            ("https://h/a", "ext::sh -c id", None),
            ("https://h/a", "--upload-pack=id:x", None),
            ("https://h/a", "../../../../../../x", None),
        ] {
            assert_eq!(of_submodule(parent, address).as_deref(), expected, "{address}");
        }
    }
}
