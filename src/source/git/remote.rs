//! Running git against one remote repository.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use super::address::as_url;
use super::error::GitError;
use super::redirect::{self, ADDRESS_VARIABLE, REDIRECTS_VARIABLE};
use crate::model::Task;
use crate::net::{authority, redacted, shown};
use crate::runtime::{CancelToken, backoff, retry};
use crate::source::tool::{Output, Tools, indented};
use crate::source::{SourceError, Sources};

const ATTEMPTS: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const TRANSIENT_ERRORS: [&str; 5] =
    ["error: 5", "error: 429", "early EOF", "RPC failed", "Connection reset"];

/// git sets these for a hook or an alias that runs rdrv. They would point our git at the user's repository.
const LEAKING_VARIABLES: [&str; 6] = [
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_INDEX_FILE",
    "GIT_NAMESPACE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_WORK_TREE",
];

/// Each may lead git to a credential.
const CREDENTIAL_VARIABLES: [&str; 9] = [
    "GIT_ASKPASS",
    "GIT_CONFIG_COUNT",
    "GIT_CONFIG_GLOBAL",
    "GIT_CONFIG_PARAMETERS",
    "GIT_SSL_CERT",
    "GIT_SSL_KEY",
    "NETRC",
    "SSH_ASKPASS",
    "XDG_CONFIG_HOME",
];

#[derive(Clone, Copy)]
pub struct Remote<'a> {
    pub sources: &'a Sources<'a>,
    /// As the recipe or `.gitmodules` gives it.
    pub address: &'a str,
    pub task: &'a dyn Task,
}

impl Remote<'_> {
    /// The address as the `[mirrors]` table rewrites it.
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
        // The user's own traces would put headers into git's error messages.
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
        if !self.may_log_in() {
            make_anonymous(&mut git, folder);
        }
        git
    }

    pub fn may_log_in(&self) -> bool {
        as_url(&self.mirrored()).is_none_or(|url| {
            url.scheme() == "file" || self.sources.net.may_log_in(authority(&url))
        })
    }

    /// For a local command. A status other than 0 is no `Err`.
    pub fn run_once(&self, command: &mut Command, input: &[u8]) -> Result<Output, SourceError> {
        Tools::run(command, input, &mut || Ok(self.task.check_cancelled()?))
    }

    /// What a git command that needs no repository prints. It is empty if the command fails.
    pub fn ask(&self, arguments: &[&str], input: &[u8]) -> Result<String, SourceError> {
        let folder = self.sources.store.scratch()?;
        let output = self.run_once(self.command(folder.path()).args(arguments), input)?;
        Ok(output.text().trim_end_matches('\n').to_owned())
    }

    pub fn refuse_if_offline(&self) -> Result<(), SourceError> {
        if as_url(&self.mirrored()).is_none_or(|url| url.scheme() != "file") {
            self.sources.net.require_online(format_args!("`{}`", self.shown()))?;
        }
        Ok(())
    }

    /// For a command that talks to the remote. Transient failures are retried.
    pub fn run_with_retries(
        &self,
        command: &mut Command,
        input: &[u8],
    ) -> Result<Output, SourceError> {
        self.refuse_if_offline()?;
        retry(
            CancelToken::Work,
            || redirect::follow(self.mirrored(), command, |git| self.run_once(git, input)),
            |attempts, result| {
                let may_retry =
                    result.as_ref().is_ok_and(|it| !it.has_succeeded && is_transient(it));
                (may_retry && attempts < ATTEMPTS).then(|| backoff(FIRST_PAUSE, attempts))
            },
        )
    }

    pub fn stdout_or_error(&self, output: Output) -> Result<Vec<u8>, GitError> {
        if output.has_succeeded {
            return Ok(output.stdout);
        }
        let stderr = redacted(&output.stderr, &self.mirrored());
        Err(GitError::Failed { remote: self.shown(), stderr: indented(stderr.lines()) })
    }
}

/// Hides the user's configuration, netrc, keys and helpers. SSH has no anonymous form.
fn make_anonymous(git: &mut Command, empty_home: &Path) {
    CREDENTIAL_VARIABLES.iter().for_each(|name| _ = git.env_remove(name));
    git.env("HOME", empty_home).env("GIT_CONFIG_NOSYSTEM", "1");
    git.env("GIT_ALLOW_PROTOCOL", "git:http:https");
}

pub fn is_transient(output: &Output) -> bool {
    TRANSIENT_ERRORS.iter().any(|words| output.stderr.contains(words))
}
