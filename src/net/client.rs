//! Sending requests.

use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use reqwest::{Certificate, Client, Method, RequestBuilder, StatusCode, header};
use url::Url;

use super::address::{authority, shown};
use super::credentials::{CredentialFiles, Login, secrets_in};
use super::error::NetError;
use super::mirrors::Mirrors;
use super::redirect::{self, MAX_REDIRECTS, is_same_server};
use super::request::{Body, BodyProgress, Request};
use super::response::Response;
use super::retry::{self, OnTimeout};
use crate::model::Logins;
use crate::runtime::{self, CancelToken};
use crate::store::fs::At;

const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

pub struct NetConfig {
    pub is_offline: bool,
    /// How long a server may say nothing. A transfer as a whole may take any time.
    pub idle_timeout: Duration,
    pub credentials: CredentialFiles,
    /// Trusted beside the system's own certificates.
    pub ca_bundles: Vec<PathBuf>,
    pub mirrors: Mirrors,
    /// The registry of a GitHub Enterprise Server: its host, and the address of the server's API.
    pub github_enterprise: Option<(String, Url)>,
}

/// Clones share their connections.
#[derive(Clone)]
pub struct Net {
    config: Arc<NetConfig>,
    /// Made on first use: loading the root certificates takes longer than a run with nothing to do.
    client: Arc<OnceLock<Client>>,
    cancel: CancelToken,
    idle_timeout: Duration,
    uses_proxies: bool,
    logins: Logins,
}

impl Net {
    pub fn new(config: NetConfig) -> Self {
        Self {
            idle_timeout: config.idle_timeout,
            config: config.into(),
            client: Arc::default(),
            cancel: CancelToken::Work,
            uses_proxies: true,
            logins: Logins::AnyHost,
        }
    }

    /// A clone for a service beside this machine, whose answers no proxy may see.
    pub(super) fn without_proxies(&self, idle_timeout: Duration) -> Self {
        Self { client: Arc::default(), idle_timeout, uses_proxies: false, ..self.clone() }
    }

    /// A clone whose requests and retries are cancelled by `cancel`.
    pub fn with_cancel(&self, cancel: CancelToken) -> Self {
        Self { cancel, ..self.clone() }
    }

    pub fn with_logins(&self, logins: Logins) -> Self {
        Self { logins, ..self.clone() }
    }

    /// Whether the server at `authority`, a host with any port, may be sent the user's credentials.
    /// A mirror is the user's own choice, whoever has named the address that it stands for.
    pub fn may_log_in(&self, authority: &str) -> bool {
        let port_start = authority.rfind(':').filter(|_| !authority.ends_with(']'));
        self.logins.allow(&authority[..port_start.unwrap_or(authority.len())])
            || self.config.mirrors.has_server(authority)
    }

    pub fn is_offline(&self) -> bool {
        self.config.is_offline
    }

    pub fn mirrors(&self) -> &Mirrors {
        &self.config.mirrors
    }

    pub fn idle_timeout(&self) -> Duration {
        self.idle_timeout
    }

    /// Fails under `--offline`, naming `what` needed the network.
    pub fn require_online(&self, what: impl ToString) -> Result<(), NetError> {
        if self.is_offline() { Err(NetError::Offline(what.to_string())) } else { Ok(()) }
    }

    pub(super) fn config(&self) -> &NetConfig {
        &self.config
    }

    pub(super) fn cancel_token(&self) -> CancelToken {
        self.cancel
    }

    /// Tries again, with exponential back-off, while the error is an outage.
    pub fn with_retries<T>(
        &self,
        on_timeout: OnTimeout,
        attempt: impl FnMut() -> Result<T, NetError>,
    ) -> Result<T, NetError> {
        self.with_retries_if(NetError::is_outage, on_timeout, attempt)
    }

    pub fn with_retries_if<T>(
        &self,
        is_transient: impl Fn(&NetError) -> bool,
        on_timeout: OnTimeout,
        attempt: impl FnMut() -> Result<T, NetError>,
    ) -> Result<T, NetError> {
        runtime::retry(self.cancel, attempt, |attempts, result| {
            let error = result.as_ref().err().filter(|error| is_transient(error))?;
            retry::pause_after(attempts, error, on_timeout)
        })
    }

    /// Any response is `Ok`, whatever its status. Credentials in the address become Basic ones.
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
            let (has_body, copy) = (body.is_some(), body.as_ref().and_then(Body::try_clone));
            let mut response =
                self.send_once(&url, builder, std::mem::replace(&mut body, copy), on_progress)?;
            response.secrets = secrets_in(&headers);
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
        Err(NetError::bad_response(&first, "redirects too many times"))
    }

    /// reqwest's own timeouts would cover the whole of an upload, however well it is going.
    fn send_once(
        &self,
        url: &Url,
        mut builder: RequestBuilder,
        body: Option<Body>,
        on_progress: Option<&dyn Fn(u64)>,
    ) -> Result<Response, NetError> {
        let upload = BodyProgress::default();
        if let Some(body) = body {
            builder = builder.header(header::CONTENT_LENGTH, body.size()).body(upload.stream(body));
        }
        let report_progress = async {
            while let Some(report) = on_progress {
                tokio::time::sleep(PROGRESS_INTERVAL).await;
                report(upload.sent.load(Ordering::Relaxed));
            }
            std::future::pending().await
        };
        let response = self.cancel.block_on_transfer(&upload.idle, async {
            tokio::select! {
                biased;
                response = builder.send() => response.map_err(|error| NetError::transfer(url, error)),
                () = upload.idle.exceeds(self.idle_timeout()) => Err(NetError::timeout(url)),
                never = report_progress => never,
            }
        })??;
        Ok(Response::new(response, self.idle_timeout(), self.cancel))
    }

    /// Moves the login from the address, or else from netrc, into a header, unless there is one.
    fn authorize(&self, request: &mut Request<'_>) {
        let Request { url, headers, uses_netrc, .. } = request;
        let login = Login::header_for_url(url).or_else(|| {
            let host = url.host_str().filter(|_| *uses_netrc && self.may_log_in(authority(url)))?;
            self.config.credentials.netrc_login(host)?.header()
        });
        let _ = url.set_password(None).and(url.set_username(""));
        if let Some(value) = login {
            headers.entry(header::AUTHORIZATION).or_insert(value);
        }
    }

    fn client(&self) -> Result<&Client, NetError> {
        if let Some(client) = self.client.get() {
            return Ok(client);
        }
        let mut certificates = Vec::new();
        for bundle in &self.config.ca_bundles {
            let pem = std::fs::read(bundle).at("read", bundle)?;
            certificates.extend(Certificate::from_pem_bundle(&pem).map_err(NetError::Client)?);
        }
        // This fails only if another thread has just done the same.
        #[expect(
            deprecated,
            reason = "ring lacks post-quantum key exchange, but builds much faster than aws-lc"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let builder = Client::builder();
        let client = if self.uses_proxies { builder } else { builder.no_proxy() }
            .user_agent(concat!("rdrv/", env!("CARGO_PKG_VERSION")))
            // `send` follows redirects, and sends no Referer.
            .redirect(reqwest::redirect::Policy::none())
            .tls_certs_merge(certificates)
            .build()
            .map_err(NetError::Client)?;
        Ok(self.client.get_or_init(|| client))
    }
}
