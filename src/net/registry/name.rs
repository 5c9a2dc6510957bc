//! The name of a repository in a registry.

use std::fmt;
use std::str::FromStr;

use url::{Host, Url};

/// `HOST[:PORT]/PATH`, with no tag.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RepositoryName {
    pub(super) host: String,
    pub(super) path: String,
    /// Whether the user wrote `http://` in front.
    is_plain_http: bool,
}

impl RepositoryName {
    pub fn is_plain_http(&self) -> bool {
        self.is_plain_http
    }

    pub(super) fn api(&self, scheme: &str) -> Result<Url, url::ParseError> {
        let host = if self.host == "docker.io" { "registry-1.docker.io" } else { &self.host };
        Url::parse(&format!("{scheme}://{host}/v2/{}/", self.path))
    }

    pub(super) fn is_loopback(&self) -> bool {
        self.api("http").is_ok_and(|url| match url.host() {
            Some(Host::Domain(name)) => name == "localhost",
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            None => false,
        })
    }
}

impl FromStr for RepositoryName {
    /// Never repeats the text, which may hold a password.
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (scheme, rest) = text.split_once("://").unwrap_or(("https", text));
        let (host, path) = rest.trim_end_matches('/').split_once('/').unwrap_or_default();
        // ghcr names repositories after their owners, whose names may have capitals.
        let name = Self {
            host: host.to_lowercase(),
            path: path.to_lowercase(),
            is_plain_http: scheme == "http",
        };
        let is_host = host.contains(['.', ':']) || host == "localhost";
        let is_part = |part: &str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric())
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
        };
        if host.contains('@') {
            Err("a repository's name cannot hold credentials; use `docker login`")
        } else if path.contains([':', '@']) {
            Err("name the repository without a tag")
        } else if ["http", "https", "docker", "oci"].contains(&scheme)
            && is_host
            && path.split('/').all(is_part)
            && name.api("https").is_ok()
        {
            Ok(name)
        } else {
            Err("expected REGISTRY/REPOSITORY, such as ghcr.io/owner/name")
        }
    }
}

/// As in an image reference, and so without `http://`.
impl fmt::Display for RepositoryName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.host, self.path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repository_has_a_host_and_no_tag() {
        assert_eq!(
            "ghcr.io/Owner/a-b/".parse::<RepositoryName>().unwrap().to_string(),
            "ghcr.io/owner/a-b"
        );
        assert!("[::1]:5000/a".parse::<RepositoryName>().unwrap().is_loopback());
        for text in [
            "owner/name",
            "ghcr.io",
            "ghcr.io/a:latest",
            "ghcr.io/a/../b",
            "me:pw@ghcr.io/a",
            "ftp://ghcr.io/a",
        ] {
            assert!(text.parse::<RepositoryName>().is_err(), "{text}");
        }
    }
}
