//! A client for one repository of an OCI registry.
//!
//! It keeps to what every registry does: a blob goes up in one request, since ghcr refuses large
//! chunks, and every manifest gets a tag, since ghcr has no referrers.

mod auth;
mod name;
mod stream;

use std::io::Read;
use std::sync::{Mutex, OnceLock};

use bytes::Bytes;
pub use name::RepositoryName;
use reqwest::blocking::Response;
use reqwest::{Method, StatusCode, header};
use serde::Deserialize;
use url::Url;

use self::auth::Authorisation;
use super::{Net, NetError, Request, Silence, read_body, successful, unless_missing};
use crate::model::Sha256;
use crate::runtime::Locked;
use crate::store::StoreError;

pub const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
pub const INDEX: &str = "application/vnd.oci.image.index.v1+json";
/// A registry hides the kinds of manifest that a client does not ask for.
const ACCEPTED: &str = "application/vnd.oci.image.manifest.v1+json, \
    application/vnd.oci.image.index.v1+json, \
    application/vnd.docker.distribution.manifest.v2+json, \
    application/vnd.docker.distribution.manifest.list.v2+json";
const LARGEST_MANIFEST: u64 = 4 << 20;
const LARGEST_TAG_PAGE: u64 = 256 << 20;
/// One to learn what is wanted, and one more for a token that runs out or lacks a scope.
const RENEWALS: usize = 2;

pub struct Registry<'a> {
    net: &'a Net,
    name: RepositoryName,
    silence: Silence,
    api: OnceLock<Url>,
    authorisation: Mutex<Authorisation>,
}

impl<'a> Registry<'a> {
    pub fn new(net: &'a Net, name: RepositoryName, silence: Silence) -> Self {
        Self { net, name, silence, api: OnceLock::new(), authorisation: Mutex::default() }
    }

    pub fn has_blob(&self, digest: Sha256) -> Result<bool, NetError> {
        self.retrying(|| {
            Ok(unless_missing(self.plain(Method::HEAD, &format!("blobs/sha256:{digest}"))?)?
                .is_some())
        })
    }

    /// The content is not checked against `digest`.
    pub fn blob(&self, digest: Sha256, limit: u64) -> Result<Option<Vec<u8>>, NetError> {
        self.retrying(|| {
            let response =
                unless_missing(self.plain(Method::GET, &format!("blobs/sha256:{digest}"))?)?;
            response.map(|response| read_body(response, limit)).transpose()
        })
    }

    /// `open` is called for each attempt.
    pub fn put_blob<R: Read + Send + 'static>(
        &self,
        (digest, size): (Sha256, u64),
        open: impl Fn() -> Result<R, StoreError>,
        on_progress: &dyn Fn(u64),
    ) -> Result<(), NetError> {
        self.retrying(|| {
            let url = self.url("blobs/uploads/")?;
            let started = successful(self.call(|| {
                Ok(Request::new(Method::POST, url.clone()).header(header::CONTENT_LENGTH, "0"))
            })?)?;
            let location = started
                .headers()
                .get(header::LOCATION)
                .and_then(|value| url.join(value.to_str().ok()?).ok());
            let mut location =
                location.ok_or_else(|| NetError::nonsense(&url, "did not say where to upload"))?;
            location.query_pairs_mut().append_pair("digest", &format!("sha256:{digest}"));
            let request = || {
                let request = Request::new(Method::PUT, location.clone())
                    .header(header::CONTENT_TYPE, "application/octet-stream");
                Ok(request.stream(open()?, size).on_progress(on_progress))
            };
            successful(self.call(request)?).map(drop)
        })
    }

    pub fn manifest(&self, tag: &str) -> Result<Option<Vec<u8>>, NetError> {
        self.retrying(|| {
            let response = unless_missing(self.plain(Method::GET, &format!("manifests/{tag}"))?)?;
            response.map(|response| read_body(response, LARGEST_MANIFEST)).transpose()
        })
    }

    pub fn put_manifest(&self, tag: &str, manifest: &Bytes) -> Result<(), NetError> {
        self.put(tag, MANIFEST, manifest)
    }

    pub fn put_index(&self, tag: &str, index: &Bytes) -> Result<(), NetError> {
        self.put(tag, INDEX, index)
    }

    fn put(&self, tag: &str, kind: &'static str, manifest: &Bytes) -> Result<(), NetError> {
        let attempt = || {
            let url = self.url(&format!("manifests/{tag}"))?;
            let request = || {
                Ok(Request::new(Method::PUT, url.clone())
                    .header(header::CONTENT_TYPE, kind)
                    .bytes(manifest.clone()))
            };
            successful(self.call(request)?).map(drop)
        };
        // While someone else uploads one of its blobs too, a registry may briefly not know that blob.
        let may_pass =
            |error: &NetError| error.is_outage() || error.status() == Some(StatusCode::BAD_REQUEST);
        self.net.with_retries_of(may_pass, self.silence, attempt)
    }

    /// Removes a manifest with all its tags.
    pub fn delete_manifest(&self, digest: Sha256) -> Result<(), NetError> {
        self.retrying(|| {
            unless_missing(self.plain(Method::DELETE, &format!("manifests/sha256:{digest}"))?)
                .map(drop)
        })
    }

    pub fn tags(&self) -> Result<Vec<String>, NetError> {
        #[derive(Deserialize)]
        struct Page {
            tags: Option<Vec<String>>,
        }
        let mut tags = Vec::new();
        let mut next = Some(self.retrying(|| self.url("tags/list"))?);
        while let Some(url) = next.take() {
            let page = self.retrying(|| {
                let Some(response) =
                    unless_missing(self.call(|| Ok(Request::new(Method::GET, url.clone())))?)?
                else {
                    return Ok(None);
                };
                let link = response.headers().get(header::LINK).and_then(|link| link.to_str().ok());
                next = link
                    .and_then(|link| url.join(link.split(['<', '>']).nth(1)?).ok())
                    .filter(|next| *next != url);
                let page = serde_json::from_slice::<Page>(&read_body(response, LARGEST_TAG_PAGE)?);
                Ok(page.map_err(|_| NetError::nonsense(&url, "is not a list of tags"))?.tags)
            })?;
            tags.extend(page.unwrap_or_default());
        }
        Ok(tags)
    }

    fn retrying<T>(&self, attempt: impl FnMut() -> Result<T, NetError>) -> Result<T, NetError> {
        self.net.with_retries(self.silence, attempt)
    }

    fn plain(&self, method: Method, path: &str) -> Result<Response, NetError> {
        let url = self.url(path)?;
        self.call(|| Ok(Request::new(method.clone(), url.clone()).header(header::ACCEPT, ACCEPTED)))
    }

    fn call<'r>(
        &self,
        request: impl Fn() -> Result<Request<'r>, NetError>,
    ) -> Result<Response, NetError> {
        let api = self.url("")?;
        let lock = || self.authorisation.locked();
        let mut renewals = 0;
        loop {
            let (mut request, used) = (request()?, lock().header.clone());
            // An upload may be sent on to a storage service, which must not see our token.
            let is_ours = request.url.origin() == api.origin();
            request.headers.extend(
                used.clone().filter(|_| is_ours).map(|value| (header::AUTHORIZATION, value)),
            );
            let response = self.net.send(request)?;
            let is_challenge = response.status() == StatusCode::UNAUTHORIZED
                && response.url().origin() == api.origin();
            let challenge = response
                .headers()
                .get(header::WWW_AUTHENTICATE)
                .and_then(|value| value.to_str().ok());
            let Some(challenge) = challenge.filter(|_| is_challenge && renewals < RENEWALS) else {
                return Ok(response);
            };
            let mut authorisation = lock();
            // Otherwise another thread has renewed it meanwhile.
            if authorisation.header == used {
                authorisation.renew(self.net, &self.name.host, &api, challenge)?;
                renewals += 1;
            }
        }
    }

    fn url(&self, path: &str) -> Result<Url, NetError> {
        let invalid =
            |_| NetError::Nonsense { url: self.name.to_string(), problem: "is not a repository" };
        let api = match self.api.get() {
            Some(api) => api,
            None => {
                let scheme = if self.name.is_plain() || self.speaks_plain_http()? {
                    "http"
                } else {
                    "https"
                };
                let api = self.name.api(scheme).map_err(invalid)?;
                self.api.get_or_init(|| api)
            }
        };
        api.join(path).map_err(invalid)
    }

    /// As with Docker, only a registry on this machine may do without TLS unasked.
    fn speaks_plain_http(&self) -> Result<bool, NetError> {
        let ping = self
            .name
            .api("http")
            .and_then(|api| api.join("/v2/"))
            .ok()
            .filter(|_| self.name.is_loopback());
        let Some(ping) = ping else { return Ok(false) };
        // A TLS server answers plain HTTP with 400.
        Ok(self.net.send(Request::new(Method::GET, ping))?.status() != StatusCode::BAD_REQUEST)
    }
}
