//! Credentials where users keep them. No type here can be printed.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::header::HeaderValue;
use serde::Deserialize;
use url::Url;

use super::NetError;
use crate::runtime::{self, CancelToken};
use crate::store::fs;

const DOCKER_HUB: &str = "https://index.docker.io/v1/";
/// The user name with which a credential helper marks its secret as an OAuth refresh token.
pub(super) const IDENTITY_TOKEN: &str = "<token>";

#[derive(Default)]
pub struct CredentialFiles {
    pub netrc: Option<PathBuf>,
    /// Docker's `config.json`, and Podman's files of the same form, in order.
    pub registry_configs: Vec<PathBuf>,
}

#[derive(Deserialize)]
pub struct Login {
    #[serde(rename = "Username")]
    pub user: String,
    #[serde(rename = "Secret")]
    pub password: String,
}

impl Login {
    /// The value of an `Authorization` header.
    pub fn header(&self) -> Option<HeaderValue> {
        basic(format!("{}:{}", self.user, self.password).as_bytes())
    }

    /// The same for the login in an address, which need not be UTF-8.
    pub(super) fn header_for_url(url: &Url) -> Option<HeaderValue> {
        let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
        let has_login = !url.username().is_empty() || url.password().is_some();
        basic(&Vec::from_iter(percent_encoding::percent_decode_str(&pair))).filter(|_| has_login)
    }
}

fn basic(pair: &[u8]) -> Option<HeaderValue> {
    sensitive_header(format!("Basic {}", BASE64_STANDARD.encode(pair)))
}

pub(super) fn sensitive_header(text: String) -> Option<HeaderValue> {
    let mut value = HeaderValue::try_from(text).ok()?;
    value.set_sensitive(true);
    Some(value)
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DockerConfig {
    auths: HashMap<String, DockerAuth>,
    creds_store: String,
    cred_helpers: HashMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct DockerAuth {
    auth: String,
    username: String,
    password: String,
    identitytoken: String,
}

impl CredentialFiles {
    pub(super) fn netrc_login(&self, host: &str) -> Option<Login> {
        parse_netrc(&String::from_utf8_lossy(&std::fs::read(self.netrc.as_ref()?).ok()?), host)
    }

    /// `host` includes any port.
    pub(super) fn for_registry(
        &self,
        host: &str,
        cancel: CancelToken,
    ) -> Result<Option<Login>, NetError> {
        for path in &self.registry_configs {
            if let Some(login) = from_docker_config(path, host, cancel)? {
                return Ok(Some(login));
            }
        }
        Ok(self.netrc_login(host.rsplit_once(':').map_or(host, |(name, _)| name)))
    }
}

fn from_docker_config(
    path: &Path,
    host: &str,
    cancel: CancelToken,
) -> Result<Option<Login>, NetError> {
    let Some(bytes) = fs::read_if_present(path)? else { return Ok(None) };
    let text = String::from_utf8_lossy(&bytes);
    // serde's own message may quote the value, which may be a secret.
    let config: DockerConfig =
        serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| {
            NetError::Credentials {
                from: path.display().to_string(),
                problem: format!("line {} is not as Docker writes it", error.line()),
            }
        })?;
    let server = if host == "docker.io" { DOCKER_HUB } else { host };
    let helper = config.cred_helpers.get(server).unwrap_or(&config.creds_store);
    if !helper.is_empty()
        && let Some(login) = from_helper(helper, server, cancel)?
    {
        return Ok(Some(login));
    }
    let host_of = |key: &str| {
        key.split("://").last().and_then(|rest| rest.split('/').next()).map(str::to_owned)
    };
    let entry =
        config.auths.into_iter().find(|(key, _)| host_of(key) == host_of(server) || key == host);
    Ok(entry.and_then(|(_, entry)| entry.login()))
}

impl DockerAuth {
    fn login(self) -> Option<Login> {
        if !self.identitytoken.is_empty() {
            return Some(Login { user: IDENTITY_TOKEN.to_owned(), password: self.identitytoken });
        }
        if !self.username.is_empty() {
            return Some(Login { user: self.username, password: self.password });
        }
        let pair = String::from_utf8(BASE64_STANDARD.decode(self.auth.trim()).ok()?).ok()?;
        pair.split_once(':')
            .map(|(user, password)| Login { user: user.to_owned(), password: password.to_owned() })
    }
}

fn from_helper(helper: &str, server: &str, cancel: CancelToken) -> Result<Option<Login>, NetError> {
    let program = format!("docker-credential-{helper}");
    let failure = |problem: String| NetError::Credentials { from: program.clone(), problem };
    let output = runtime::output(Command::new(&program).arg("get"), server.as_bytes(), cancel)?;
    let output = output.map_err(|error| failure(error.to_string()))?;
    match serde_json::from_slice(&output.stdout) {
        Ok(login) if output.status.success() => Ok(Some(login)),
        _ if String::from_utf8_lossy(&output.stdout).contains("credentials not found") => Ok(None),
        _ => Err(failure(format!("the helper gave none ({})", output.status))),
    }
}

/// Only an entry that names the host counts: `default` would send a password to any recipe's address.
fn parse_netrc(text: &str, host: &str) -> Option<Login> {
    let mut words = Vec::new();
    let mut is_in_macro = false;
    for line in text.trim_start_matches('\u{feff}').lines().map(str::trim) {
        is_in_macro = line.starts_with("macdef") || is_in_macro && !line.is_empty();
        if !is_in_macro && !line.starts_with('#') {
            words.extend(shell_like_words(line));
        }
    }
    let mut words = words.into_iter();
    let (mut is_match, mut user, mut password) = (false, None, None);
    while let Some(word) = words.next() {
        match word.as_str() {
            "machine" | "default" if is_match => break,
            "machine" => is_match = words.next()?.eq_ignore_ascii_case(host),
            "login" => user = words.next().filter(|_| is_match),
            "password" => password = words.next().filter(|_| is_match),
            _ => {}
        }
    }
    Some(Login { user: user.unwrap_or_default(), password: password? })
}

/// Splits at spaces. A word that starts with a double quote runs to the next, with `\` escaping.
fn shell_like_words(line: &str) -> Vec<String> {
    let (mut words, mut rest) = (Vec::new(), line.chars());
    while let Some(first) = rest.find(|c| !c.is_whitespace()) {
        let mut word = String::new();
        if first == '"' {
            while let Some(c) = rest.next().filter(|&c| c != '"') {
                word.extend(if c == '\\' { rest.next() } else { Some(c) });
            }
        } else {
            word.extend(
                std::iter::once(first).chain(rest.by_ref().take_while(|c| !c.is_whitespace())),
            );
        }
        words.push(word);
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn netrc_gives_each_host_its_own_login() {
        let text = "\u{feff}# machine c.example password no\r\nmachine a.example login a password machine\r\n\
            macdef init\r\nmachine c.example password no\r\n\r\n\
            machine B.example\r\n  password \"two \\\"words\"\r\n  login b\r\ndefault login any password one\r\n";
        let login = |host| {
            parse_netrc(text, host).map(|login| format!("{}:{}", login.user, login.password))
        };
        assert_eq!(login("a.example").as_deref(), Some("a:machine"));
        assert_eq!(login("b.example").as_deref(), Some("b:two \"words"));
        assert_eq!(login("c.example"), None);
    }
}
