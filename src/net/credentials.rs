//! Credentials where users keep them. No type here can be printed.

use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use serde::Deserialize;
use url::Url;

use super::address::MIN_SECRET_LENGTH;

#[derive(Default)]
pub struct CredentialFiles {
    pub netrc: Option<PathBuf>,
    /// Podman's files and Docker's `config.json`, which have one form, in order.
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
    /// From `user:password` in Base64.
    pub(super) fn decode(text: &str) -> Option<Self> {
        let pair = String::from_utf8(BASE64_STANDARD.decode(text.trim()).ok()?).ok()?;
        let (user, password) = pair.split_once(':')?;
        Some(Self { user: user.to_owned(), password: password.trim_matches('\0').to_owned() })
    }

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

/// The token in a request's `Authorization` header, and the password if it encodes one.
pub(super) fn secrets_in(headers: &HeaderMap) -> Vec<String> {
    let value = headers.get(AUTHORIZATION).and_then(|it| it.to_str().ok()).unwrap_or_default();
    let token = value.rsplit(' ').next().unwrap_or(value);
    let password = Login::decode(token).map(|login| login.password);
    password
        .into_iter()
        .chain([token.to_owned()])
        .filter(|it| it.len() >= MIN_SECRET_LENGTH)
        .collect()
}

impl CredentialFiles {
    pub(super) fn netrc_login(&self, host: &str) -> Option<Login> {
        parse_netrc(&String::from_utf8_lossy(&std::fs::read(self.netrc.as_ref()?).ok()?), host)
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
