use std::time::Duration;

use reqwest::StatusCode;
use url::Url;

use super::address::shown;
use super::reason::Reason;
use crate::model::{Cancelled, Diagnostic};
use crate::store::StoreError;

#[derive(Debug, thiserror::Error)]
pub enum NetError {
    #[error("{0} needs the network, which `--offline` forbids")]
    Offline(String),
    #[error("cannot set up an HTTP client")]
    Client(#[source] reqwest::Error),
    #[error("`{url}` answered {status}{}", reason.as_ref().map(|it| format!(": {it}")).unwrap_or_default())]
    Status {
        url: String,
        status: StatusCode,
        retry_after: Option<Duration>,
        reason: Option<Box<Reason>>,
    },
    #[error("`{url}` timed out")]
    Timeout { url: String },
    #[error("the transfer with `{url}` failed")]
    Transfer { url: String, source: Box<dyn std::error::Error + Send + Sync> },
    #[error("`{url}` sent data that does not match its `Content-Encoding`")]
    Undecodable { url: String, source: std::io::Error },
    #[error("`{url}` {problem}")]
    BadResponse { url: String, problem: &'static str },
    #[error("the mirror of `{0}` is not an address")]
    BadMirror(String),
    #[error("cannot get credentials from `{from}`: {problem}")]
    Credentials { from: String, problem: String },
    #[error("cannot get AWS credentials: {0}")]
    AwsCredentials(String),
    #[error("the upload took longer than the ten minutes that GitHub's registry allows")]
    UploadTooSlow(#[source] Box<Self>),
    #[error("GitHub's packages API refuses to delete from `{repository}`")]
    GithubPackages { repository: String, source: Box<Self> },
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl NetError {
    pub(super) fn transfer(url: &Url, error: reqwest::Error) -> Self {
        match error.is_timeout() {
            true => Self::timeout(url),
            false => Self::Transfer { url: shown(url), source: Box::new(error.without_url()) },
        }
    }

    pub(super) fn timeout(url: &Url) -> Self {
        Self::Timeout { url: shown(url) }
    }

    /// For an error from reading a response's body.
    pub(super) fn of_read(url: &Url, error: std::io::Error) -> Self {
        let other = |error| Self::Transfer { url: shown(url), source: Box::new(error) };
        error.downcast().unwrap_or_else(other)
    }

    pub(super) fn undecodable(url: &Url, source: std::io::Error) -> Self {
        Self::Undecodable { url: shown(url), source }
    }

    pub fn bad_response(url: &Url, problem: &'static str) -> Self {
        Self::BadResponse { url: shown(url), problem }
    }

    pub fn status(&self) -> Option<StatusCode> {
        match self {
            Self::Status { status, .. } => Some(*status),
            _ => None,
        }
    }

    /// What the service itself has said.
    pub fn reason(&self) -> Option<&Reason> {
        match self {
            Self::Status { reason, .. } => reason.as_deref(),
            _ => None,
        }
    }

    /// The service's own code for the error, or else nothing.
    pub fn code(&self) -> &str {
        self.reason().map_or("", |it| &it.code)
    }

    pub fn is_cancelled(&self) -> bool {
        matches!(self, Self::Store(StoreError::Cancelled(_)))
    }

    /// Whether the server or the network is failing, as opposed to refusing this request.
    pub fn is_outage(&self) -> bool {
        matches!(self, Self::Timeout { .. } | Self::Transfer { .. })
            // S3 gives these the statuses 400 and 409.
            || ["RequestTimeout", "OperationAborted", "ConditionalRequestConflict"].contains(&self.code())
            || self.status().is_some_and(|status| {
                status.is_server_error()
                    || [StatusCode::REQUEST_TIMEOUT, StatusCode::TOO_MANY_REQUESTS]
                        .contains(&status)
            })
    }
}

impl From<Cancelled> for NetError {
    fn from(cancelled: Cancelled) -> Self {
        Self::Store(cancelled.into())
    }
}

impl Diagnostic for NetError {
    fn hint(&self) -> Option<String> {
        if let Some(hint) = self.reason().and_then(Reason::hint) {
            return Some(hint.to_owned());
        }
        let hint = match self {
            Self::Offline(_) => "run once without `--offline`",
            Self::Client(_) => {
                "install the system's CA certificates, or name a bundle in SSL_CERT_FILE"
            }
            Self::BadMirror(_) => "check `[mirrors]`: each value replaces its prefix literally",
            Self::Credentials { .. } => "correct the file or the helper, or log in again",
            Self::AwsCredentials(_) => {
                "correct the profile or the role, or run `aws sso login`; a public bucket can be read as s3://bucket?anonymous"
            }
            Self::UploadTooSlow(_) => "push from a faster network, or make the layers smaller",
            Self::GithubPackages { .. } => {
                "log in with a token that has read:packages and delete:packages; a workflow needs the package's Admin role"
            }
            Self::Status { status: StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, .. } => {
                "check your credentials: `docker login` for a registry, an AWS profile and s3:ListBucket for S3, ~/.netrc for other servers"
            }
            Self::Status { status: StatusCode::METHOD_NOT_ALLOWED, .. } => {
                "the server must allow this kind of request"
            }
            Self::Store(error) => return error.hint(),
            _ if self.is_outage() => "check the address, the network and any proxy, then try again",
            _ if self.reason().is_some() => "correct what the server names, then try again",
            _ => "check the address",
        };
        Some(hint.to_owned())
    }
}
