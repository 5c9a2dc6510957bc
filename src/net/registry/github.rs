//! GitHub's registry, which has no DELETE. Each manifest is a *version* of a package in GitHub's
//! REST API, and is deleted there.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use reqwest::{Method, StatusCode, header};
use serde::Deserialize;
use url::Url;

use super::logins;
use super::name::RepositoryName;
use crate::model::Sha256;
use crate::net::credentials::sensitive_header;
use crate::net::{Net, NetError, OnTimeout, Request, Response};
use crate::runtime::Locked;

/// The registry ends an upload after ten minutes. Our clock starts a little later than its own.
pub const MAX_UPLOAD_TIME: Duration = Duration::from_secs(595);
const PAGE_SIZE: usize = 100;
const MAX_PAGE_SIZE: u64 = 16 << 20;

pub struct Package {
    name: RepositoryName,
    api: Url,
    /// Locked for a whole deletion: GitHub wants one request at a time, and a deletion shifts the pages.
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    is_of_user: bool,
    /// By `sha256:` and the manifest's digest.
    ids: HashMap<String, u64>,
}

#[derive(Deserialize)]
struct Version {
    id: u64,
    name: String,
}

impl Package {
    /// `None` for a repository in any other registry.
    pub fn of(net: &Net, name: &RepositoryName) -> Option<Self> {
        let api = match &net.config().github_enterprise {
            _ if name.host == "ghcr.io" => "https://api.github.com".parse().ok()?,
            Some((host, api)) if name.host.eq_ignore_ascii_case(host) => api.clone(),
            _ => return None,
        };
        Some(Self { name: name.clone(), api, known: Mutex::default() })
    }

    pub fn delete(&self, net: &Net, manifest: Sha256) -> Result<(), NetError> {
        let mut known = self.known.locked();
        let deleted = self.take_id(net, &mut known, &format!("sha256:{manifest}")).and_then(|id| {
            let mut url = self.versions_url(&known);
            url.path_segments_mut().iter_mut().for_each(|path| _ = path.push(&id.to_string()));
            // GitHub also says 404 to a token that may not delete, so that is no success.
            self.send(net, Method::DELETE, &url).map(drop)
        });
        deleted.map_err(|error| match error.status() {
            Some(_) if !error.is_outage() => {
                NetError::GithubPackages { repository: self.name.to_string(), source: error.into() }
            }
            _ => error,
        })
    }

    /// Reads no more pages than it must. The newest versions come first.
    fn take_id(&self, net: &Net, known: &mut Known, digest: &str) -> Result<u64, NetError> {
        let (mut page, mut has_more) = (1, true);
        loop {
            if let Some(id) = known.ids.remove(digest) {
                return Ok(id);
            }
            let mut url = self.versions_url(known);
            if !has_more {
                return Err(NetError::bad_response(
                    &url,
                    "does not list a manifest that the registry has",
                ));
            }
            url.set_query(Some(&format!("per_page={PAGE_SIZE}&page={page}")));
            let response = match self.send(net, Method::GET, &url) {
                Err(error)
                    if error.status() == Some(StatusCode::NOT_FOUND) && !known.is_of_user =>
                {
                    known.is_of_user = true;
                    continue;
                }
                response => response?,
            };
            has_more = response.next_page().is_some();
            let versions: Vec<Version> = serde_json::from_slice(&response.body(MAX_PAGE_SIZE)?)
                .map_err(|_| NetError::bad_response(&url, "is not a list of versions"))?;
            known.ids.extend(versions.into_iter().map(|it| (it.name, it.id)));
            page += 1;
        }
    }

    fn versions_url(&self, known: &Known) -> Url {
        let (owner, package) = self.name.path.split_once('/').unwrap_or((&self.name.path, ""));
        let (mut url, owners) = (self.api.clone(), if known.is_of_user { "users" } else { "orgs" });
        if let Ok(mut path) = url.path_segments_mut() {
            // This escapes the slashes in the package's name.
            path.pop_if_empty().extend([
                owners,
                owner,
                "packages",
                "container",
                package,
                "versions",
            ]);
        }
        url
    }

    /// The password for the registry is a token for the API too.
    fn send(&self, net: &Net, method: Method, url: &Url) -> Result<Response, NetError> {
        let login = logins::find(net, &self.name)?;
        let token = login.and_then(|it| sensitive_header(format!("Bearer {}", it.password)));
        net.with_retries(OnTimeout::GiveUp, || {
            let mut request = Request::new(method.clone(), url.clone())
                .header(header::ACCEPT, "application/vnd.github+json");
            request.headers.extend(token.clone().map(|it| (header::AUTHORIZATION, it)));
            net.send(request)?.successful()
        })
    }
}
