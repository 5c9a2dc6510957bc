//! A request, and its body on the way out.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bytes::Bytes;
use reqwest::Method;
use reqwest::header::{self, HeaderMap, HeaderName, HeaderValue};
use url::Url;

use crate::runtime::IdleClock;

const CHUNK_SIZE: usize = 128 << 10;
/// Bytes that were handed over may still wait in the kernel's buffers, and drain unseen.
const SOCKET_BUFFER_SIZE: u64 = 4 << 20;
/// Bytes a second at which those buffers are assumed to drain.
const MIN_DRAIN_RATE: f64 = (1 << 20) as f64;
/// Bytes a second at which a server checks and stores an upload before it answers.
const MIN_SERVER_RATE: u64 = 20 << 20;

pub struct Request<'a> {
    pub(super) method: Method,
    pub(super) url: Url,
    pub(super) headers: HeaderMap,
    pub(super) body: Option<Body>,
    pub(super) on_progress: Option<&'a dyn Fn(u64)>,
    /// Whether the user's netrc may supply credentials.
    pub(super) uses_netrc: bool,
}

pub(super) enum Body {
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
        Self { body: Some(Body::Bytes(bytes)), ..self }
    }

    pub fn stream(self, content: impl Read + Send + 'static, size: u64) -> Self {
        Self { body: Some(Body::Stream(Box::new(content), size)), ..self }
    }

    pub fn on_progress(self, on_progress: &'a dyn Fn(u64)) -> Self {
        Self { on_progress: Some(on_progress), ..self }
    }
}

impl Body {
    pub fn size(&self) -> u64 {
        match self {
            Self::Bytes(bytes) => bytes.len() as u64,
            Self::Stream(_, size) => *size,
        }
    }

    pub fn try_clone(&self) -> Option<Self> {
        match self {
            Self::Bytes(bytes) => Some(Self::Bytes(bytes.clone())),
            Self::Stream(..) => None,
        }
    }

    /// The next chunk, which is empty at the end, and the rest.
    async fn split(self) -> io::Result<(Bytes, Self)> {
        match self {
            Self::Bytes(mut bytes) => {
                Ok((bytes.split_to(bytes.len().min(CHUNK_SIZE)), Self::Bytes(bytes)))
            }
            Self::Stream(mut reader, size) => {
                let read = move || {
                    let mut chunk = Vec::with_capacity(CHUNK_SIZE);
                    reader.by_ref().take(CHUNK_SIZE as u64).read_to_end(&mut chunk)?;
                    Ok((chunk.into(), Self::Stream(reader, size)))
                };
                tokio::task::spawn_blocking(read).await?
            }
        }
    }
}

/// How far the body of one request has got.
#[derive(Clone, Default)]
pub(super) struct BodyProgress {
    pub sent: Arc<AtomicU64>,
    pub idle: IdleClock,
}

impl BodyProgress {
    pub fn stream(&self, body: Body) -> reqwest::Body {
        let size = body.size();
        let next = move |(body, upload): (Body, Self)| async move {
            let (chunk, rest) = body.split().await?;
            upload.advance(chunk.len() as u64, size);
            io::Result::Ok((!chunk.is_empty()).then_some((chunk, (rest, upload))))
        };
        reqwest::Body::wrap_stream(futures_util::stream::try_unfold((body, self.clone()), next))
    }

    fn advance(&self, count: u64, size: u64) {
        let sent = self.sent.fetch_add(count, Ordering::Relaxed) + count;
        let draining =
            Duration::from_secs_f64(sent.min(SOCKET_BUFFER_SIZE) as f64 / MIN_DRAIN_RATE);
        let storing = Duration::from_secs(if sent == size { size / MIN_SERVER_RATE } else { 0 });
        self.idle.reset(draining + storing);
    }
}
