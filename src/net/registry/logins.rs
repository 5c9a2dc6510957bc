//! The login for a repository, found as Docker and Podman find it.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::process::Command;

use serde::Deserialize;

use super::name::RepositoryName;
use crate::net::credentials::Login;
use crate::net::{Net, NetError};
use crate::runtime::{self, CancelToken};
use crate::store::fs;

/// The key under which Docker keeps the login for `docker.io`.
const DOCKER_HUB: &str = "https://index.docker.io/v1/";
/// The user name with which a credential helper marks its secret as an OAuth refresh token.
pub const IDENTITY_TOKEN: &str = "<token>";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Config {
    auths: BTreeMap<String, Entry>,
    creds_store: String,
    cred_helpers: HashMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    auth: String,
    username: String,
    password: String,
    identitytoken: String,
}

pub fn find(net: &Net, name: &RepositoryName) -> Result<Option<Login>, NetError> {
    if !net.may_log_in(&name.host) {
        return Ok(None);
    }
    let files = &net.config().credentials;
    for path in &files.registry_configs {
        let config = Config::read(path)?;
        let helped = config.ask_helper(&name.host, net.cancel_token())?;
        if let Some(login) = helped.or_else(|| config.stored_login(name)) {
            return Ok(Some(login));
        }
    }
    Ok(files.netrc_login(name.host.rsplit_once(':').map_or(&name.host, |(host, _port)| host)))
}

impl Config {
    fn read(path: &Path) -> Result<Self, NetError> {
        let bytes = fs::read_if_present(path)?.unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        match text.trim_start_matches('\u{feff}') {
            text if text.trim().is_empty() => Ok(Self::default()),
            // serde's own message may quote the value, which may be a secret.
            text => serde_json::from_str(text).map_err(|error| NetError::Credentials {
                from: path.display().to_string(),
                problem: format!("line {} is not as Docker writes it", error.line()),
            }),
        }
    }

    fn ask_helper(&self, host: &str, cancel: CancelToken) -> Result<Option<Login>, NetError> {
        let dockers_key = if canonical(host) == "docker.io" { DOCKER_HUB } else { host };
        let named =
            [dockers_key, host].into_iter().find_map(|it| Some((self.cred_helpers.get(it)?, it)));
        let (helper, server) = named.unwrap_or((&self.creds_store, dockers_key));
        if helper.is_empty() {
            return Ok(None);
        }
        let program = format!("docker-credential-{helper}");
        let failure = |problem: String| NetError::Credentials { from: program.clone(), problem };
        let output = runtime::output(Command::new(&program).arg("get"), server.as_bytes(), cancel)?;
        let output = output.map_err(|error| failure(error.to_string()))?;
        match serde_json::from_slice::<Login>(&output.stdout) {
            Ok(login) if output.status.success() => {
                Ok(Some(login).filter(|it| !it.password.is_empty()))
            }
            _ if String::from_utf8_lossy(&output.stdout).contains("credentials not found") => {
                Ok(None)
            }
            _ => Err(failure(format!("the helper gave none ({})", output.status))),
        }
    }

    /// The key with the longest matching path wins, as in Podman. Then comes Docker's key for the
    /// host, and last any address on the host, as old clients wrote them.
    fn stored_login(&self, name: &RepositoryName) -> Option<Login> {
        let (host, full_name) = (canonical(&name.host), name.to_string());
        let namespaces =
            std::iter::successors(Some(&*full_name), |it| Some(it.rsplit_once('/')?.0));
        let addresses =
            self.auths.keys().map(String::as_str).filter(|key| host_of(key) == Some(host));
        let keys = namespaces.chain((host == "docker.io").then_some(DOCKER_HUB)).chain(addresses);
        keys.filter_map(|key| self.auths.get(key)).find_map(Entry::login)
    }
}

/// `None` for a key that holds no login for the whole of its host.
fn host_of(key: &str) -> Option<&str> {
    let address = key.strip_prefix("https://").or(key.strip_prefix("http://"));
    let rest = address.unwrap_or(key);
    let (host, path) = rest.split_once('/').unwrap_or((rest, ""));
    let is_login = match address {
        // Docker's login through a browser keeps its OAuth tokens beside the registry's password.
        Some(_) => !path.ends_with("/access-token") && !path.ends_with("/refresh-token"),
        None => ["", "v1/", "v2/"].contains(&path),
    };
    is_login.then(|| canonical(host))
}

fn canonical(host: &str) -> &str {
    if ["index.docker.io", "registry-1.docker.io"].contains(&host) { "docker.io" } else { host }
}

impl Entry {
    fn login(&self) -> Option<Login> {
        let login = |user: &str, password: &String| {
            Some(Login { user: user.to_owned(), password: password.clone() })
                .filter(|_| !password.is_empty())
        };
        login(IDENTITY_TOKEN, &self.identitytoken)
            .or_else(|| Login::decode(&self.auth))
            .or_else(|| login(&self.username, &self.password))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_most_specific_key_wins_and_never_another_namespaces() {
        let keys = [
            DOCKER_HUB,
            "https://index.docker.io/v1/access-token",
            "https://index.docker.io/v1/refresh-token",
            "docker.io/team",
            "a.example/b",
            "a.example/b/c",
            "https://old.example/v2/",
        ];
        let entry =
            |key: &str| (key.to_owned(), Entry { password: key.to_owned(), ..Entry::default() });
        let config = Config { auths: keys.map(entry).into(), ..Config::default() };
        for (name, expected) in [
            ("docker.io/library/debian", Some(DOCKER_HUB)),
            ("registry-1.docker.io/me/a", Some(DOCKER_HUB)),
            ("docker.io/team/a", Some("docker.io/team")),
            ("a.example/b/c/d", Some("a.example/b/c")),
            ("a.example/b/cd", Some("a.example/b")),
            ("a.example/other", None),
            ("old.example/a", Some("https://old.example/v2/")),
        ] {
            let login = config.stored_login(&name.parse().unwrap());
            assert_eq!(login.map(|it| it.password).as_deref(), expected, "{name}");
        }
    }
}
