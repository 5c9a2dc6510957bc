//! Finding a repository's LFS server as git-lfs does: over SSH by asking, and otherwise by its address.

use std::collections::HashMap;
use std::process::Command;

use reqwest::header::HeaderMap;
use serde::Deserialize;
use url::Url;

use super::error::GitError;
use super::remote::Remote;
use crate::net::shown;
use crate::source::SourceError;
use crate::source::tool::indented;

const AUTHENTICATE: &str = "git-lfs-authenticate";

/// An address, with the headers that let us in.
#[derive(Deserialize)]
pub struct Access {
    pub href: Url,
    pub header: Option<HashMap<String, String>>,
}

impl Access {
    pub fn headers(&self) -> HeaderMap {
        let named = self.header.iter().flatten();
        named.filter_map(|(name, value)| Some((name.parse().ok()?, value.parse().ok()?))).collect()
    }
}

/// The address of the batch API. `url` is `address` parsed. `is_endpoint` where that is the LFS
/// server itself, and not a repository.
pub fn batch_api(
    remote: Remote<'_>,
    (address, url): (&str, Url),
    is_endpoint: bool,
) -> Result<Access, SourceError> {
    let granted =
        if url.scheme() == "ssh" { authenticate(remote, address, &url)? } else { Grant::default() };
    let href = granted.href.and_then(|it| it.parse().ok()).or_else(|| guess(url, is_endpoint));
    let href = href.filter(|it: &Url| ["http", "https"].contains(&it.scheme()));
    let mut href = href.ok_or_else(|| GitError::BadLfsServer(shown(address)))?;
    href.set_path(&format!("{}/objects/batch", href.path().trim_end_matches('/')));
    Ok(Access { href, header: granted.header })
}

fn guess(mut url: Url, is_endpoint: bool) -> Option<Url> {
    let mut path = url.path().trim_end_matches('/').to_owned();
    if !is_endpoint {
        path = format!("{}.git/info/lfs", path.trim_end_matches(".git"));
    }
    if !url.scheme().starts_with("http") {
        url = Url::parse(&format!("https://{}", url.host_str()?)).ok()?;
    }
    url.set_path(&path);
    Some(url)
}

#[derive(Default, Deserialize)]
struct Grant {
    href: Option<String>,
    header: Option<HashMap<String, String>>,
}

/// Grants nothing where the server lacks the command.
fn authenticate(remote: Remote<'_>, address: &str, url: &Url) -> Result<Grant, SourceError> {
    remote.sources.net.require_online(format_args!("`{}`", shown(address)))?;
    let arguments =
        ssh_arguments(address, url).ok_or_else(|| GitError::BadLfsServer(shown(address)))?;
    let output = remote.run_once(ssh(remote)?.args(arguments), b"")?;
    let lacks_command = |line: &str| line.contains(AUTHENTICATE) && line.contains("not found");
    let problem = match serde_json::from_slice(&output.stdout) {
        Ok(grant) if output.has_succeeded => return Ok(grant),
        _ if output.stderr.lines().any(lacks_command) => return Ok(Grant::default()),
        _ if output.has_succeeded => "  its answer is not JSON".to_owned(),
        _ => indented(output.stderr.lines()),
    };
    Err(GitError::LfsLogin { remote: shown(address), problem }.into())
}

/// The SSH client that git would run.
fn ssh(remote: Remote<'_>) -> Result<Command, SourceError> {
    let variable = |name| std::env::var(name).ok().filter(|it| !it.is_empty());
    let line = match variable("GIT_SSH_COMMAND") {
        Some(line) => line,
        None => remote.ask(&["config", "--get", "core.sshCommand"], b"")?,
    };
    if line.is_empty() {
        return Ok(Command::new(variable("GIT_SSH").unwrap_or("ssh".to_owned())));
    }
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("{line} \"$@\""), "ssh"]);
    Ok(shell)
}

/// The address may come from a repository's files. `None` if ssh would take it for an option.
fn ssh_arguments(address: &str, url: &Url) -> Option<Vec<String>> {
    let decoded =
        |text| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
    let host = url.host_str()?.trim_matches(['[', ']']);
    let login = if url.username().is_empty() {
        host.to_owned()
    } else {
        format!("{}@{host}", decoded(url.username()))
    };
    let path = if address.contains("://") {
        decoded(url.path())
    } else {
        address.split_once(':')?.1.to_owned()
    };
    let is_plain =
        |text: &str| text.chars().all(|it| it.is_ascii_alphanumeric() || "/._-~+@:".contains(it));
    if login.starts_with('-') || !is_plain(&login) || path.starts_with('-') {
        return None;
    }
    // Some servers split the command themselves, and know no quotes.
    let path = if is_plain(&path) { path } else { format!("'{}'", path.replace('\'', r"'\''")) };
    let port = url.port().into_iter().flat_map(|it| ["-p".to_owned(), it.to_string()]);
    Some(port.chain([login, format!("{AUTHENTICATE} {path} download")]).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::git::as_url;

    #[test]
    fn an_address_stays_text_for_ssh_and_for_the_servers_shell() {
        let arguments = |address| Some(ssh_arguments(address, &as_url(address)?)?.join("|"));
        assert_eq!(arguments("h:a';b").unwrap(), r"h|git-lfs-authenticate 'a'\'';b' download");
        assert_eq!(arguments("ssh://-oProxyCommand=a/b"), None);
        assert_eq!(arguments("ssh://%2Da@h/b"), None);
    }

    #[test]
    fn without_an_answer_the_server_is_on_the_same_host() {
        let guessed = guess(as_url("git@h:a/b").unwrap(), false).unwrap();
        assert_eq!(guessed.as_str(), "https://h/a/b.git/info/lfs");
    }
}
