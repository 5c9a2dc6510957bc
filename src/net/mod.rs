//! HTTP and registries: one client for the process, with retries, idle timeouts and cancellation.

mod address;
mod aws;
mod client;
mod credentials;
mod download;
mod encoding;
mod error;
mod mirrors;
mod page;
mod reason;
mod redirect;
mod registry;
mod request;
mod response;
mod retry;

pub use address::{authority, redacted, shown};
pub use aws::Aws;
pub use client::{Net, NetConfig};
pub use credentials::{CredentialFiles, Login};
pub use download::download;
pub use error::NetError;
pub use mirrors::Mirrors;
pub use page::{Link, get_links, get_page};
pub use redirect::{MAX_REDIRECTS, is_same_server};
pub use registry::{INDEX, MANIFEST, Registry, RepositoryName};
pub use request::Request;
pub use response::Response;
pub use retry::OnTimeout;
