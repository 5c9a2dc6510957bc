//! What rdrv takes from its environment.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use super::failure::Failure;
use crate::gpu;
use crate::model::Arch;
use crate::net::{Aws, CredentialFiles};
use crate::source::Tools;
use crate::source::debian::AptConfig;
use crate::source::wheels::Indexes;

const DEFAULT_IDLE_TIMEOUT: Duration = Duration::from_secs(60);

pub fn working_folder() -> Result<PathBuf, Failure> {
    std::env::current_dir()
        .map_err(|error| Failure::new(format!("cannot tell the working folder: {error}")))
}

pub fn cache_folder() -> Result<PathBuf, Failure> {
    users_folder("XDG_CACHE_HOME", ".cache")
}

pub fn state_folder() -> Result<PathBuf, Failure> {
    users_folder("XDG_STATE_HOME", ".local/state")
}

pub fn config_file() -> Option<PathBuf> {
    Some(users_folder("XDG_CONFIG_HOME", ".config").ok()?.join("rdrv.toml"))
}

fn users_folder(variable: &str, below_home: &str) -> Result<PathBuf, Failure> {
    let named = path(variable).filter(|folder| folder.is_absolute());
    let folder = named.or_else(|| Some(std::env::home_dir()?.join(below_home)));
    Ok(folder
        .ok_or_else(|| {
            Failure::new("cannot find your home folder").hint(format!("set HOME or {variable}"))
        })?
        .join("rdrv"))
}

pub fn apt_config() -> AptConfig {
    AptConfig {
        mirror: text("RDRV_DEBIAN_MIRROR"),
        keyring: path("RDRV_DEBIAN_KEYRING"),
        snapshot: text("RDRV_DEBIAN_SNAPSHOT"),
    }
}

pub fn indexes() -> Result<Indexes, Failure> {
    let named = ["PIP_INDEX_URL", "UV_DEFAULT_INDEX", "UV_INDEX_URL"]
        .into_iter()
        .find_map(|it| Some((it, text(it)?)));
    let url = named.map(|(variable, address)| {
        let url = address.parse().ok().or_else(|| url::Url::from_directory_path(&address).ok());
        url.ok_or_else(|| {
            Failure::bad_input(format!("{variable} is not an address"))
                .hint("correct it, or unset it")
        })
    });
    Ok(Indexes::new(url.transpose()?))
}

pub fn tools() -> Tools {
    let is_proxy =
        |name: &OsString| name.to_ascii_lowercase().as_encoded_bytes().ends_with(b"_proxy");
    Tools::new(
        std::env::vars_os().filter(|(name, _)| is_proxy(name)).collect(),
        path("SSL_CERT_FILE"),
    )
}

pub fn idle_timeout() -> Result<Duration, Failure> {
    let Some(text) = path("RDRV_HTTP_TIMEOUT") else { return Ok(DEFAULT_IDLE_TIMEOUT) };
    let seconds = text.to_str().and_then(|text| text.parse::<std::num::NonZeroU32>().ok());
    seconds.map(|seconds| Duration::from_secs(seconds.get().into())).ok_or_else(|| {
        Failure::bad_input(format!("RDRV_HTTP_TIMEOUT is `{}`", text.display()))
            .hint("give a number of seconds")
    })
}

/// Where the user keeps credentials, as curl, Docker and Podman look for them.
pub fn credential_files() -> CredentialFiles {
    let at_home = |name: &str| Some(std::env::home_dir()?.join(name));
    let docker = path("DOCKER_CONFIG")
        .or_else(|| at_home(".docker"))
        .map(|folder| folder.join("config.json"));
    let podman = |folder: PathBuf| folder.join("containers/auth.json");
    let of_session = path("XDG_RUNTIME_DIR").map(podman).or_else(|| {
        let usual = format!("/run/containers/{}/auth.json", nix::unistd::getuid());
        Some(PathBuf::from(usual)).filter(|it| it.is_file())
    });
    let lasting = path("XDG_CONFIG_HOME").or_else(|| at_home(".config")).map(podman);
    let in_order = [path("REGISTRY_AUTH_FILE"), of_session, lasting, docker];
    CredentialFiles {
        netrc: path("NETRC").or_else(|| at_home(".netrc")),
        registry_configs: in_order.into_iter().flatten().collect(),
    }
}

/// The host of a GitHub Enterprise Server's registry, and the address of the server's API.
pub fn github_enterprise() -> Result<Option<(String, url::Url)>, Failure> {
    let Some(host) = text("RDRV_GITHUB_REGISTRY") else { return Ok(None) };
    let api = text("GITHUB_API_URL").and_then(|it| it.parse().ok()).ok_or_else(|| {
        Failure::bad_input("RDRV_GITHUB_REGISTRY is set, but GITHUB_API_URL is not an address")
            .hint("set it to the server's API, as in https://github.example/api/v3")
    })?;
    Ok(Some((host, api)))
}

/// The TLS library reads SSL_CERT_FILE and SSL_CERT_DIR itself.
pub fn ca_bundles() -> Vec<PathBuf> {
    let named =
        ["AWS_CA_BUNDLE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"].into_iter().filter_map(path);
    Vec::from_iter(BTreeSet::from_iter(named))
}

pub fn aws() -> Aws {
    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let variables =
        names.filter(|it| it.starts_with("AWS_")).filter_map(|it| Some((it.clone(), text(&it)?)));
    Aws::new(variables.collect(), std::env::home_dir())
}

pub fn local_arches() -> BTreeSet<Arch> {
    gpu::local_arches(&path("RDRV_KFD_TOPOLOGY").unwrap_or_else(|| gpu::TOPOLOGY.into()))
}

/// An empty variable counts as unset.
pub fn text(variable: &str) -> Option<String> {
    Some(std::env::var(variable).ok()?.trim().to_owned()).filter(|value| !value.is_empty())
}

fn path(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from)
}
