//! One request and its answer.

use std::io::{self, Read};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use reqwest::blocking::{Body, RequestBuilder, Response};
use reqwest::header::{self, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Method, StatusCode};
use url::Url;

use super::encoding::Coding;
use super::redirect::{self, MAX_REDIRECTS, is_same_server};
use super::{Net, NetError, shown};

/// A server may need time to check and move a large upload before it answers.
const SLOWEST_DIGESTION: u64 = 20 << 20;
const NO_TIME_OUT: Duration = Duration::from_secs(30 * 24 * 3600);

pub struct Request<'a> {
    method: Method,
    pub(super) url: Url,
    pub(super) headers: HeaderMap,
    body: Option<Content>,
    on_progress: Option<&'a dyn Fn(u64)>,
    /// Whether the user's netrc may supply credentials.
    uses_netrc: bool,
}

enum Content {
    Bytes(Bytes),
    /// With its size. It can be sent only once.
    Stream(Box<dyn Read + Send>, u64),
}

impl<'a> Request<'a> {
    pub fn new(method: Method, url: Url) -> Self {
        Self {
            method,
            url,
            // Without this header, a server may compress as it likes.
            headers: HeaderMap::from_iter([(
                header::ACCEPT_ENCODING,
                HeaderValue::from_static("identity"),
            )]),
            body: None,
            on_progress: None,
            uses_netrc: false,
        }
    }

    pub fn with_netrc(self) -> Self {
        Self { uses_netrc: true, ..self }
    }

    pub fn header(mut self, name: HeaderName, value: &'static str) -> Self {
        self.headers.insert(name, HeaderValue::from_static(value));
        self
    }

    pub fn headers(mut self, headers: HeaderMap) -> Self {
        self.headers.extend(headers);
        self
    }

    pub fn bytes(self, bytes: Bytes) -> Self {
        Self { body: Some(Content::Bytes(bytes)), ..self }
    }

    pub fn stream(self, content: impl Read + Send + 'static, size: u64) -> Self {
        Self { body: Some(Content::Stream(Box::new(content), size)), ..self }
    }

    pub fn on_progress(self, on_progress: &'a dyn Fn(u64)) -> Self {
        Self { on_progress: Some(on_progress), ..self }
    }
}

impl Net {
    /// Any answer is `Ok`, whatever its status. Credentials in the address become Basic ones.
    /// Redirects are followed, but credentials and the body go only to the first server.
    pub fn send(&self, mut request: Request<'_>) -> Result<Response, NetError> {
        self.require_online(format_args!("`{}`", shown(&request.url)))?;
        self.authorize(&mut request);
        let Request { mut method, url: first, mut headers, mut body, on_progress, .. } = request;
        let mut url = first.clone();
        for _ in 0..=MAX_REDIRECTS {
            let allowed = match is_same_server(&first, &url) {
                true => headers.clone(),
                false => redirect::public_headers(&headers),
            };
            let builder = self.client()?.request(method.clone(), url.clone()).headers(allowed);
            let has_body = body.is_some();
            let response = match body.take() {
                None => builder.send().map_err(|error| NetError::transfer(&url, error)),
                Some(Content::Stream(content, size)) => {
                    self.upload(&url, builder, content, size, on_progress)
                }
                Some(Content::Bytes(bytes)) => {
                    body = Some(Content::Bytes(bytes.clone()));
                    let size = bytes.len() as u64;
                    self.upload(&url, builder, Box::new(io::Cursor::new(bytes)), size, on_progress)
                }
            }?;
            let Some(next) = redirect::target(&response)? else { return Ok(response) };
            let becomes_get = match response.status() {
                StatusCode::SEE_OTHER => method != Method::HEAD,
                StatusCode::MOVED_PERMANENTLY | StatusCode::FOUND => method == Method::POST,
                _ => false,
            };
            if becomes_get {
                (method, body) = (Method::GET, None);
                headers.remove(header::CONTENT_TYPE);
                headers.remove(header::CONTENT_LENGTH);
            } else if has_body && (body.is_none() || !is_same_server(&first, &next)) {
                return Ok(response);
            }
            url = next;
        }
        Err(NetError::nonsense(&first, "redirects too many times"))
    }

    /// Moves the login from the address, or else from netrc, into a header, unless there is one.
    fn authorize(&self, request: &mut Request<'_>) {
        let Request { url, headers, uses_netrc, .. } = request;
        let login = if !url.username().is_empty() || url.password().is_some() {
            let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
            Some(percent_encoding::percent_decode_str(&pair).collect())
        } else {
            let host = url.host_str().filter(|_| *uses_netrc);
            let login = host.and_then(|host| self.config.credentials.netrc_login(host));
            login.map(|login| format!("{}:{}", login.user, login.password).into_bytes())
        };
        let _ = url.set_password(None).and(url.set_username(""));
        let value = login.map(|login| format!("Basic {}", BASE64_STANDARD.encode(login)));
        if let Some(mut value) = value.and_then(|value| HeaderValue::try_from(value).ok()) {
            value.set_sensitive(true);
            headers.entry(header::AUTHORIZATION).or_insert(value);
        }
    }

    /// The client's own time-out would cover the whole upload. So the request runs without one on
    /// another thread, and this one watches that the bytes keep moving.
    fn upload(
        &self,
        url: &Url,
        builder: RequestBuilder,
        content: Box<dyn Read + Send>,
        size: u64,
        on_progress: Option<&dyn Fn(u64)>,
    ) -> Result<Response, NetError> {
        let sent = Arc::new(AtomicU64::new(0));
        let body = Body::sized(Counted { content, sent: Arc::clone(&sent) }, size);
        let (sender, receiver) = mpsc::channel();
        std::thread::spawn(move || {
            sender.send(builder.timeout(NO_TIME_OUT).body(body).send()).is_ok()
        });
        let (mut seen, mut since) = (0, Instant::now());
        loop {
            if let Ok(response) = receiver.recv_timeout(Duration::from_millis(100)) {
                return response.map_err(|error| NetError::transfer(url, error));
            }
            (self.config.check_cancelled)()?;
            let now = sent.load(Ordering::Relaxed);
            if now != seen {
                (seen, since) = (now, Instant::now());
                on_progress.inspect(|report| report(now));
            }
            let digestion =
                Duration::from_secs(if seen == size { size / SLOWEST_DIGESTION } else { 0 });
            if since.elapsed() > self.config.idle_timeout + digestion {
                return Err(NetError::Silent { url: shown(url) });
            }
        }
    }
}

struct Counted {
    content: Box<dyn Read + Send>,
    sent: Arc<AtomicU64>,
}

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.content
            .read(buffer)
            .inspect(|&count| _ = self.sent.fetch_add(count as u64, Ordering::Relaxed))
    }
}

/// Turns any answer but success into an error.
pub fn successful(response: Response) -> Result<Response, NetError> {
    if response.status().is_success() {
        return Ok(response);
    }
    let seconds = response
        .headers()
        .get(header::RETRY_AFTER)
        .and_then(|value| value.to_str().ok()?.parse().ok());
    Err(NetError::Status {
        url: shown(response.url()),
        status: response.status(),
        retry_after: seconds.map(Duration::from_secs),
    })
}

/// `None` for "not found"; any other answer but success is an error.
pub fn unless_missing(response: Response) -> Result<Option<Response>, NetError> {
    if response.status() == StatusCode::NOT_FOUND {
        Ok(None)
    } else {
        successful(response).map(Some)
    }
}

/// The body, with any `Content-Encoding` undone.
pub fn read_body(response: Response, limit: u64) -> Result<Vec<u8>, NetError> {
    let (url, codings) = (response.url().clone(), Coding::all_in(response.headers()));
    let mut body = Vec::with_capacity(response.content_length().unwrap_or(0).min(limit) as usize);
    response
        .take(limit + 1)
        .read_to_end(&mut body)
        .map_err(|error| NetError::cut_off(&url, error))?;
    for coding in codings {
        if body.len() as u64 > limit {
            break;
        }
        let encoded = std::mem::take(&mut body);
        let decoded =
            coding.decoder(&encoded[..]).and_then(|it| it.take(limit + 1).read_to_end(&mut body));
        decoded.map_err(|error| NetError::undecodable(&url, error))?;
    }
    if body.len() as u64 > limit {
        Err(NetError::nonsense(&url, "sent more than could be right"))
    } else {
        Ok(body)
    }
}
