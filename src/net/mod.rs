//! HTTP and registries: one client for the process, with retries and time-outs for silence.

mod address;
mod credentials;
mod download;
mod encoding;
mod error;
mod mirrors;
mod page;
mod redirect;
mod registry;
mod request;
mod retry;

use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Duration;

pub use address::{redacted, shown};
pub use credentials::CredentialFiles;
pub use error::NetError;
pub use mirrors::Mirrors;
pub use page::Link;
pub use redirect::{MAX_REDIRECTS, is_same_server};
pub use registry::{INDEX, MANIFEST, Registry, RepositoryName};
pub use request::{Request, read_body, successful, unless_missing};
use reqwest::Certificate;
use reqwest::blocking::Client;
pub use retry::Silence;

use crate::model::Cancelled;
use crate::store::fs::At;

pub struct NetConfig {
    pub is_offline: bool,
    /// How long a server may say nothing. A transfer as a whole may take any time.
    pub idle_timeout: Duration,
    pub credentials: CredentialFiles,
    /// Trusted beside the system's own certificates.
    pub ca_bundles: Vec<PathBuf>,
    pub mirrors: Mirrors,
    /// Asked while waiting.
    pub check_cancelled: Box<dyn Fn() -> Result<(), Cancelled> + Send + Sync>,
}

pub struct Net {
    config: NetConfig,
    /// Made on first use: loading the root certificates takes longer than a run with nothing to do.
    client: OnceLock<Client>,
}

impl Net {
    pub fn new(config: NetConfig) -> Self {
        Self { config, client: OnceLock::new() }
    }

    pub fn is_offline(&self) -> bool {
        self.config.is_offline
    }

    pub fn mirrors(&self) -> &Mirrors {
        &self.config.mirrors
    }

    pub fn idle_timeout(&self) -> Duration {
        self.config.idle_timeout
    }

    /// Fails under `--offline`, naming `what` needed the network.
    pub fn require_online(&self, what: impl ToString) -> Result<(), NetError> {
        if self.is_offline() { Err(NetError::Offline(what.to_string())) } else { Ok(()) }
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
        // It fails only if another thread has just done the same.
        let _ = rustls::crypto::ring::default_provider().install_default();
        let client = Client::builder()
            .user_agent(concat!("rdrv/", env!("CARGO_PKG_VERSION")))
            // `send` follows redirects, and sends no Referer.
            .redirect(reqwest::redirect::Policy::none())
            // The blocking client applies this to each read, not to the response.
            .timeout(self.config.idle_timeout)
            .tls_certs_merge(certificates)
            .build()
            .map_err(NetError::Client)?;
        Ok(self.client.get_or_init(|| client))
    }
}
