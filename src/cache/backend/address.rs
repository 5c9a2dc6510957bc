//! A cache's address, and the backend that it selects.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;

use url::Url;

use super::storage::Backend;
use super::{folder, http, oci, s3};
use crate::net::{Aws, Net, RepositoryName, shown};

/// Where a cache is. It is shown without credentials.
#[derive(Clone, PartialEq, Eq)]
pub enum Address {
    Folder(PathBuf),
    Http(Url),
    S3(Url),
    Oci(RepositoryName),
}

impl Address {
    /// With any password, unlike `Display`. Never for a message, a file or an argument list.
    pub fn with_secrets(&self) -> String {
        match self {
            Self::Http(url) | Self::S3(url) => url.to_string(),
            Self::Folder(_) | Self::Oci(_) => self.to_string(),
        }
    }

    pub fn open(
        &self,
        is_writable: bool,
        net: &Net,
        aws: &Aws,
    ) -> Result<Arc<dyn Backend>, &'static str> {
        Ok(match self {
            Self::Folder(path) => Arc::new(folder::Folder::new(path)),
            Self::Http(url) => Arc::new(http::Http::new(net, url)),
            Self::S3(url) => Arc::new(s3::S3::new(net, url, aws)?),
            Self::Oci(name) => Arc::new(oci::Oci::new(net, name.clone(), is_writable)),
        })
    }
}

impl FromStr for Address {
    /// Never repeats the text, which may hold a password.
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str =
            "a cache's address starts with file:///, http://, https://, s3:// or oci://";
        let url = || {
            Url::parse(text.trim())
                .ok()
                .filter(|url| url.has_host() || url.scheme() == "file")
                .ok_or(EXPECTED)
        };
        if text.starts_with(['/', '.', '~']) {
            return Err("write a folder as an address, as in file:///srv/cache");
        }
        match text.trim().split_once("://").ok_or(EXPECTED)? {
            ("file", _) => url()?
                .to_file_path()
                .map(Self::Folder)
                .map_err(|()| "a folder's address has three slashes, as in file:///srv/cache"),
            ("http" | "https", _) => url().map(Self::Http),
            ("s3", _) => url().map(Self::S3),
            ("oci", rest) => rest.parse().map(Self::Oci),
            ("oci+http", rest) => format!("http://{rest}").parse().map(Self::Oci),
            _ => Err(EXPECTED),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(path) => {
                f.write_str(&Url::from_file_path(path).map(String::from).unwrap_or_default())
            }
            Self::Http(url) => f.write_str(&shown(url)),
            Self::S3(url) => f.write_str(&s3::shown(url)),
            Self::Oci(name) => {
                write!(f, "oci{}://{name}", if name.is_plain_http() { "+http" } else { "" })
            }
        }
    }
}

crate::model::serde_as_text!(Address);
