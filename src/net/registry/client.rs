//! A client for one repository of an OCI registry.
//!
//! It uses only what every registry supports: a blob goes up in one request, since ghcr refuses large
//! chunks, and every manifest gets a tag, since ghcr has no referrers.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use bytes::Bytes;
use reqwest::header::{self, HeaderValue};
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use url::Url;

use super::auth::Authorisation;
use super::github::{self, MAX_UPLOAD_TIME};
use super::name::RepositoryName;
use crate::model::{Sha256, Sha256Writer};
use crate::net::{MAX_REDIRECTS, Net, NetError, OnTimeout, Request, Response, redirect};
use crate::runtime::{CancelToken, Locked};
use crate::store::StoreError;

pub const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
pub const INDEX: &str = "application/vnd.oci.image.index.v1+json";
/// A registry hides the kinds of manifest that a client does not ask for.
const ACCEPTED: &str = "application/vnd.oci.image.manifest.v1+json, \
    application/vnd.oci.image.index.v1+json, \
    application/vnd.docker.distribution.manifest.v2+json, \
    application/vnd.docker.distribution.manifest.list.v2+json";
const MAX_MANIFEST_SIZE: u64 = 4 << 20;
const MAX_TAG_PAGE_SIZE: u64 = 256 << 20;
/// One renewal to get a token, and another for a token that has expired or lacks a scope.
const MAX_RENEWALS: usize = 2;

#[derive(Clone)]
pub struct Registry {
    net: Net,
    name: RepositoryName,
    on_timeout: OnTimeout,
    api: Arc<OnceLock<Url>>,
    authorisation: Arc<Mutex<Authorisation>>,
    github: Option<Arc<github::Package>>,
}

impl Registry {
    pub fn new(net: &Net, name: RepositoryName, on_timeout: OnTimeout) -> Self {
        Self {
            net: net.clone(),
            github: github::Package::of(net, &name).map(Arc::new),
            name,
            on_timeout,
            api: Arc::default(),
            authorisation: Arc::default(),
        }
    }

    /// Asks for the right to push from the first token on. Quay creates a repository only then, and
    /// refuses to read one that does not exist.
    pub fn for_pushing(self) -> Self {
        self.authorisation.locked().add_scope(&format!("repository:{}:pull,push", self.name.path));
        self
    }

    /// Whether an upload must end within a fixed time, and so should not run in parallel with other uploads.
    pub fn limits_upload_time(&self) -> bool {
        self.github.is_some()
    }

    /// A clone that shares the token, and whose requests are cancelled by `cancel`.
    pub fn with_cancel(&self, cancel: CancelToken) -> Self {
        Self { net: self.net.with_cancel(cancel), ..self.clone() }
    }

    /// `false` also if the registry will not say. The upload then succeeds, or gives the reason that
    /// the answer to a HEAD has no room for.
    pub fn has_blob(&self, digest: Sha256) -> Result<bool, NetError> {
        let head = || self.request(Method::HEAD, &format!("blobs/sha256:{digest}"))?.successful();
        match self.retrying(head) {
            Err(NetError::Status { .. } | NetError::Transfer { .. }) => Ok(false),
            answer => answer.map(|_| true),
        }
    }

    /// The content is not checked against `digest`.
    pub fn blob(&self, digest: Sha256, limit: u64) -> Result<Option<Vec<u8>>, NetError> {
        self.retrying(|| {
            let response =
                self.request(Method::GET, &format!("blobs/sha256:{digest}"))?.unless_missing()?;
            response.map(|response| response.body(limit)).transpose()
        })
    }

    /// Passes the blob to `consume` as it arrives, once for each attempt. Its result is returned only once the
    /// whole blob has matched `digest`.
    pub fn stream_blob<T>(
        &self,
        digest: Sha256,
        on_progress: &dyn Fn(u64),
        consume: impl Fn(&mut dyn BufRead) -> io::Result<T>,
    ) -> Result<io::Result<T>, NetError> {
        self.retrying(|| {
            let response =
                self.request(Method::GET, &format!("blobs/sha256:{digest}"))?.successful()?;
            let (url, hasher) = (response.url().clone(), Sha256Writer::new(io::sink()));
            let mut body = BlobReader { response, hasher, failure: None, on_progress };
            let mut buffered = BufReader::with_capacity(256 << 10, &mut body);
            let result = consume(&mut buffered)
                .and_then(|result| io::copy(&mut buffered, &mut io::sink()).map(|_| result));
            match body.failure {
                Some(error) => Err(NetError::of_read(&url, error)),
                None if result.is_ok() && body.hasher.finish().1 != digest => {
                    Err(NetError::bad_response(&url, "does not match its digest"))
                }
                None => Ok(result),
            }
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
            let started = self
                .send_authorised(|| {
                    Ok(Request::new(Method::POST, url.clone()).header(header::CONTENT_LENGTH, "0"))
                })?
                .successful()?;
            let location =
                started.header(header::LOCATION).and_then(|it| started.url().join(it).ok());
            let mut location = location
                .ok_or_else(|| NetError::bad_response(&url, "did not say where to upload"))?;
            location.query_pairs_mut().append_pair("digest", &format!("sha256:{digest}"));
            let request = || {
                let request = Request::new(Method::PUT, location.clone())
                    .header(header::CONTENT_TYPE, "application/octet-stream");
                Ok(request.stream(open()?, size).on_progress(on_progress))
            };
            let start = Instant::now();
            match self.send_authorised(request).and_then(Response::successful) {
                // Another attempt would take as long.
                Err(error)
                    if self.limits_upload_time()
                        && start.elapsed() > MAX_UPLOAD_TIME
                        && !error.is_cancelled() =>
                {
                    Err(NetError::UploadTooSlow(error.into()))
                }
                result => result.map(drop),
            }
        })
    }

    pub fn manifest(&self, tag: &str) -> Result<Option<Vec<u8>>, NetError> {
        self.retrying(|| {
            let response =
                self.request(Method::GET, &format!("manifests/{tag}"))?.unless_missing()?;
            response.map(|response| response.body(MAX_MANIFEST_SIZE)).transpose()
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
            self.send_authorised(request)?.successful().map(drop)
        };
        // A registry may briefly not know one of the manifest's blobs, while another client uploads it too.
        let is_transient = |error: &NetError| {
            let code = error.code();
            let lacks_blob =
                matches!(code, "" | "DIGEST_INVALID") || code.ends_with("BLOB_UNKNOWN");
            error.is_outage() || error.status() == Some(StatusCode::BAD_REQUEST) && lacks_blob
        };
        self.net.with_retries_if(is_transient, self.on_timeout, attempt)
    }

    /// Removes a manifest with all its tags.
    pub fn delete_manifest(&self, digest: Sha256) -> Result<(), NetError> {
        if let Some(package) = &self.github {
            return package.delete(&self.net, digest);
        }
        self.retrying(|| {
            self.request(Method::DELETE, &format!("manifests/sha256:{digest}"))?
                .unless_missing()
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
                let Some(response) = self
                    .send_authorised(|| Ok(Request::new(Method::GET, url.clone())))?
                    .unless_missing()?
                else {
                    return Ok(None);
                };
                next = response.next_page().filter(|next| *next != url);
                let page = serde_json::from_slice::<Page>(&response.body(MAX_TAG_PAGE_SIZE)?);
                Ok(page.map_err(|_| NetError::bad_response(&url, "is not a list of tags"))?.tags)
            })?;
            tags.extend(page.unwrap_or_default());
        }
        Ok(tags)
    }

    fn retrying<T>(&self, attempt: impl FnMut() -> Result<T, NetError>) -> Result<T, NetError> {
        self.net.with_retries(self.on_timeout, attempt)
    }

    fn request(&self, method: Method, path: &str) -> Result<Response, NetError> {
        let url = self.url(path)?;
        self.send_authorised(|| {
            Ok(Request::new(method.clone(), url.clone()).header(header::ACCEPT, ACCEPTED))
        })
    }

    /// Logs in when the registry asks for it. A refusal of the login is an `Err`.
    fn send_authorised<'r>(
        &self,
        request: impl Fn() -> Result<Request<'r>, NetError>,
    ) -> Result<Response, NetError> {
        let api = self.url("")?;
        let mut renewals = 0;
        loop {
            let used = self.authorisation.locked().header.clone();
            let response = self.send_following(&request, &api, used.as_ref())?;
            let status = response.status().as_u16();
            if ![400, 401, 403].contains(&status) || response.url().origin() != api.origin() {
                return Ok(response);
            }
            let challenge = response
                .header(header::WWW_AUTHENTICATE)
                .filter(|_| status == 401)
                .map(str::to_owned);
            let error = response.into_error();
            let may_renew = match challenge {
                Some(_) => renewals < MAX_RENEWALS,
                None => renewals == 0 && used.is_some() && may_have_expired(&error),
            };
            if !may_renew {
                return Err(error);
            }
            let mut authorisation = self.authorisation.locked();
            // Otherwise another thread has renewed it meanwhile.
            if authorisation.header == used {
                authorisation.challenge = challenge.or(authorisation.challenge.take());
                authorisation.renew(&self.net, &self.name, &api)?;
                renewals += 1;
            }
        }
    }

    /// Follows the redirects that `Net` leaves to us, those that ask for the body again.
    fn send_following<'r>(
        &self,
        request: impl Fn() -> Result<Request<'r>, NetError>,
        api: &Url,
        authorisation: Option<&HeaderValue>,
    ) -> Result<Response, NetError> {
        let mut moved_to = None;
        for _ in 0..=MAX_REDIRECTS {
            let mut request = request()?;
            request.url = moved_to.unwrap_or(request.url);
            // An upload may be sent on to a storage service, which must not see our token.
            let allowed = authorisation.filter(|_| request.url.origin() == api.origin());
            request.headers.extend(allowed.map(|it| (header::AUTHORIZATION, it.clone())));
            let response = self.net.send(request)?;
            let keeps_body = [307, 308].contains(&response.status().as_u16());
            moved_to = match redirect::target(&response)?.filter(|_| keeps_body) {
                Some(next) if api.scheme() == "https" && next.scheme() != "https" => {
                    return Err(NetError::bad_response(
                        response.url(),
                        "redirects an upload to plain HTTP",
                    ));
                }
                None => return Ok(response),
                next => next,
            };
        }
        Err(NetError::bad_response(api, "redirects too many times"))
    }

    fn url(&self, path: &str) -> Result<Url, NetError> {
        let invalid = |_| NetError::BadResponse {
            url: self.name.to_string(),
            problem: "is not a repository",
        };
        let api = match self.api.get() {
            Some(api) => api,
            None => {
                let scheme = if self.name.is_plain_http() || self.speaks_plain_http()? {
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

    /// As with Docker, only a registry on this machine may use plain HTTP without `http://` in its name.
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

/// ECR answers an expired token with 403, and its public registry with 400. A HEAD gets no reason.
fn may_have_expired(error: &NetError) -> bool {
    error.status() != Some(StatusCode::BAD_REQUEST) || ["", "DENIED"].contains(&error.code())
}

struct BlobReader<'a> {
    response: Response,
    hasher: Sha256Writer<io::Sink>,
    /// Kept apart, since the consumer would take it for a fault of the content.
    failure: Option<io::Error>,
    on_progress: &'a dyn Fn(u64),
}

impl Read for BlobReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.response.read(buffer).map_err(|error| {
            self.failure = Some(error);
            io::ErrorKind::ConnectionAborted
        })?;
        (self.on_progress)(count as u64);
        self.hasher.write_all(&buffer[..count]).map(|()| count)
    }
}
