//! What reqsign needs from its host. Each method blocks, so reqsign's futures never have to wait.

use std::fmt;
use std::process::Command;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use reqsign_core::crypto::CryptoProvider;
use reqsign_core::{
    CommandExecute, CommandOutput, Context, Env, Error, FileRead, HttpSend, Result, StaticEnv,
};
use ring::hmac;
use sha2::Digest;
use url::Url;

use crate::net::{Net, NetError, OnTimeout, Request};
use crate::runtime::{self, Locked};

const MAX_RESPONSE_SIZE: u64 = 1 << 20;
/// The start of each service's host name, and the variable that gives the service another address.
const SERVICES: [(&str, &str); 3] = [
    ("sts.", "AWS_ENDPOINT_URL_STS"),
    ("portal.sso.", "AWS_ENDPOINT_URL_SSO"),
    ("oidc.", "AWS_ENDPOINT_URL_SSO_OIDC"),
];

#[derive(Clone)]
pub struct Host {
    net: Net,
    env: StaticEnv,
    retries: bool,
    /// Why the last request got no answer. reqsign does not pass that on.
    failure: Arc<Mutex<Option<NetError>>>,
}

impl Host {
    pub fn new(net: Net, env: &StaticEnv) -> Self {
        Self { net, env: env.clone(), retries: true, failure: Arc::default() }
    }

    pub fn without_retries(self) -> Self {
        Self { retries: false, ..self }
    }

    /// Runs one of reqsign's functions.
    pub fn call<T>(
        &self,
        work: impl AsyncFnOnce(&Context) -> Result<T>,
    ) -> std::result::Result<T, NetError> {
        let context = Context::new()
            .with_env(self.env.clone())
            .with_file_read(self.clone())
            .with_http_send(self.clone())
            .with_command_execute(self.clone())
            .with_crypto(Hashes);
        let result = futures_util::FutureExt::now_or_never(work(&context));
        let failure = self.failure.locked().take();
        let result = result.unwrap_or_else(|| Err(Error::unexpected("their source is busy")));
        result.map_err(|error| {
            let message = error.to_string().trim().replace(char::is_control, " ");
            failure.unwrap_or(NetError::AwsCredentials(message))
        })
    }

    fn failed(&self, error: NetError) -> Error {
        let copy = Error::unexpected(error.to_string());
        *self.failure.locked() = Some(error);
        copy
    }

    /// Applies the variables for endpoints, which reqsign reads only for a web identity.
    fn endpoint_for(&self, url: Url) -> Result<Url> {
        let host = url.host_str().filter(|it| it.contains(".amazonaws.")).unwrap_or_default();
        let service = SERVICES.iter().find(|(start, _)| host.starts_with(start));
        let is_ignored = self
            .env
            .var("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS")
            .is_some_and(|it| it.eq_ignore_ascii_case("true"));
        let named =
            service.and_then(|(_, name)| self.env.var(name).or(self.env.var("AWS_ENDPOINT_URL")));
        let Some(endpoint) = named.filter(|_| !is_ignored) else { return Ok(url) };
        let moved =
            format!("{}{}", endpoint.trim_end_matches('/'), &url[url::Position::BeforePath..]);
        moved
            .parse()
            .map_err(|_| Error::config_invalid("an AWS_ENDPOINT_URL variable is not an address"))
    }
}

impl HttpSend for Host {
    async fn http_send(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>> {
        let url = request.uri().to_string().parse();
        let url = self.endpoint_for(
            url.map_err(|_| Error::config_invalid("their source has no valid address"))?,
        )?;
        let attempt = || {
            let ours = Request::new(request.method().clone(), url.clone())
                .headers(request.headers().clone());
            let body = request.body().clone();
            let response = self.net.send(if body.is_empty() { ours } else { ours.bytes(body) })?;
            let status = response.status();
            if status.is_server_error() || status == http::StatusCode::TOO_MANY_REQUESTS {
                return Err(response.into_error());
            }
            let mut answer = http::Response::new(Bytes::from(response.body(MAX_RESPONSE_SIZE)?));
            *answer.status_mut() = status;
            Ok(answer)
        };
        let answer = self.net.with_retries_if(
            |it| self.retries && it.is_outage(),
            OnTimeout::GiveUp,
            attempt,
        );
        answer.map_err(|error| self.failed(error))
    }
}

impl FileRead for Host {
    async fn file_read(&self, path: &str) -> Result<Vec<u8>> {
        Ok(std::fs::read(path)?)
    }
}

impl CommandExecute for Host {
    async fn command_execute<'a>(
        &'a self,
        program: &'a str,
        arguments: &'a [&'a str],
    ) -> Result<CommandOutput> {
        let output =
            runtime::output(Command::new(program).args(arguments), b"", self.net.cancel_token())
                .map_err(|cancelled| self.failed(cancelled.into()))?
                .map_err(|error| {
                    Error::config_invalid(format!("cannot run `{program}`: {error}"))
                })?;
        let status = output.status.code().unwrap_or(-1);
        Ok(CommandOutput { status, stdout: output.stdout, stderr: output.stderr })
    }
}

/// The variables hold secrets.
impl fmt::Debug for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Host").finish_non_exhaustive()
    }
}

#[derive(Debug)]
struct Hashes;

impl CryptoProvider for Hashes {
    fn sha1(&self, input: &[u8]) -> Result<[u8; 20]> {
        Ok(sha1::Sha1::digest(input).into())
    }

    fn sha256(&self, input: &[u8]) -> Result<[u8; 32]> {
        Ok(sha2::Sha256::digest(input).into())
    }

    fn hmac_sha1(&self, key: &[u8], input: &[u8]) -> Result<[u8; 20]> {
        sign(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, key, input)
    }

    fn hmac_sha256(&self, key: &[u8], input: &[u8]) -> Result<[u8; 32]> {
        sign(hmac::HMAC_SHA256, key, input)
    }
}

fn sign<const N: usize>(algorithm: hmac::Algorithm, key: &[u8], input: &[u8]) -> Result<[u8; N]> {
    let tag = hmac::sign(&hmac::Key::new(algorithm, key), input);
    tag.as_ref().try_into().map_err(|_| Error::unexpected("an HMAC has the wrong length"))
}
