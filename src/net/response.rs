//! A response, whose body is read like a file.

use std::io::{self, Read};
use std::time::{Duration, Instant, SystemTime};

use bytes::Bytes;
use reqwest::StatusCode;
use reqwest::header::{self, HeaderMap, HeaderName};
use url::Url;

use super::address::{HIDDEN, redacted, shown};
use super::encoding::Coding;
use super::error::NetError;
use super::reason::Reason;
use crate::runtime::{CancelToken, IdleClock};

const MAX_REASON_SIZE: usize = 64 << 10;
/// An error's body is worth only a short wait.
const REASON_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Response {
    inner: reqwest::Response,
    /// Received, and not yet read.
    chunk: Bytes,
    idle_timeout: Duration,
    cancel: CancelToken,
    /// Never reset: a response that drips must not keep an upload going past the deadline.
    age: IdleClock,
    /// The credentials of the request, which a server might repeat in an error.
    pub(super) secrets: Vec<String>,
}

impl Response {
    pub(super) fn new(
        inner: reqwest::Response,
        idle_timeout: Duration,
        cancel: CancelToken,
    ) -> Self {
        let (chunk, age, secrets) = Default::default();
        Self { inner, chunk, idle_timeout, cancel, age, secrets }
    }

    pub fn status(&self) -> StatusCode {
        self.inner.status()
    }

    /// After redirects.
    pub fn url(&self) -> &Url {
        self.inner.url()
    }

    pub fn headers(&self) -> &HeaderMap {
        self.inner.headers()
    }

    /// `None` if the header is absent, or is not text.
    pub fn header(&self, name: HeaderName) -> Option<&str> {
        self.headers().get(name)?.to_str().ok()
    }

    pub(super) fn content_length(&self) -> Option<u64> {
        self.inner.content_length()
    }

    /// The address that a `Link` header gives for the next page of a list.
    pub fn next_page(&self) -> Option<Url> {
        let mut links = self.header(header::LINK)?.split('<').filter_map(|it| it.split_once('>'));
        let (next, _) = links.find(|(_, about)| about.replace('"', "").contains("rel=next"))?;
        self.url().join(next).ok()
    }

    /// Turns any status but success into an error.
    pub fn successful(self) -> Result<Self, NetError> {
        if self.status().is_success() { Ok(self) } else { Err(self.into_error()) }
    }

    /// The status, with the reason that the body gives.
    pub fn into_error(mut self) -> NetError {
        let retry_after = self.header(header::RETRY_AFTER).and_then(|value| {
            let until =
                || httpdate::parse_http_date(value).ok()?.duration_since(SystemTime::now()).ok();
            value.parse().map(Duration::from_secs).ok().or_else(until)
        });
        let reason = self.read_reason().map(Box::new);
        NetError::Status { url: shown(self.url()), status: self.status(), retry_after, reason }
    }

    fn read_reason(&mut self) -> Option<Reason> {
        let (start, mut body) = (Instant::now(), Vec::new());
        self.idle_timeout = self.idle_timeout.min(REASON_TIMEOUT);
        while body.len() < MAX_REASON_SIZE
            && start.elapsed() < REASON_TIMEOUT
            && let Ok(Some(chunk)) = self.next_chunk()
        {
            body.extend_from_slice(&chunk);
        }
        Reason::parse(&body, |text| {
            let text = redacted(text, self.url().as_str());
            self.secrets.iter().fold(text, |text, secret| text.replace(secret, HIDDEN))
        })
    }

    /// `None` for "not found"; any other status but success is an error.
    pub fn unless_missing(self) -> Result<Option<Self>, NetError> {
        if self.status() == StatusCode::NOT_FOUND { Ok(None) } else { self.successful().map(Some) }
    }

    /// The whole body, with any `Content-Encoding` undone.
    pub fn body(self, limit: u64) -> Result<Vec<u8>, NetError> {
        let (url, codings) = (self.url().clone(), Coding::all_in(self.headers()));
        let mut body = Vec::with_capacity(self.content_length().unwrap_or(0).min(limit) as usize);
        self.take(limit + 1)
            .read_to_end(&mut body)
            .map_err(|error| NetError::of_read(&url, error))?;
        for coding in codings {
            if body.len() as u64 > limit {
                break;
            }
            let encoded = std::mem::take(&mut body);
            let decoded = coding
                .decoder(&encoded[..])
                .and_then(|it| it.take(limit + 1).read_to_end(&mut body));
            decoded.map_err(|error| NetError::undecodable(&url, error))?;
        }
        if body.len() as u64 > limit {
            Err(NetError::bad_response(&url, "sent a response that is too large"))
        } else {
            Ok(body)
        }
    }

    fn next_chunk(&mut self) -> Result<Option<Bytes>, NetError> {
        let chunk = async { tokio::time::timeout(self.idle_timeout, self.inner.chunk()).await };
        match self.cancel.block_on_transfer(&self.age, chunk)? {
            Ok(chunk) => chunk.map_err(|error| NetError::transfer(self.url(), error)),
            Err(_) => Err(NetError::timeout(self.url())),
        }
    }
}

/// The body as it was sent. [`NetError::of_read`] unwraps the errors.
impl Read for Response {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() {
            match self.next_chunk().map_err(io::Error::other)? {
                Some(chunk) => self.chunk = chunk,
                None => return Ok(0),
            }
        }
        let count = buffer.len().min(self.chunk.len());
        buffer[..count].copy_from_slice(&self.chunk.split_to(count));
        Ok(count)
    }
}
