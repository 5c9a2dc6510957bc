//! The content of files that git keeps only a pointer to.

use std::collections::HashMap;
use std::path::PathBuf;

use reqwest::header::{self, HeaderMap};
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde_json::json;
use url::Url;

use super::address::as_url;
use super::error::GitError;
use super::lfs_server::{Access, batch_api};
use super::remote::Remote;
use crate::model::{Sha256, TreePath};
use crate::net::{Login, NetError, OnTimeout, Request, is_same_server, redacted, shown};
use crate::runtime::parallel_map;
use crate::source::SourceError;
use crate::store::Staging;

const MEDIA_TYPE: &str = "application/vnd.git-lfs+json";
const OBJECTS_PER_REQUEST: usize = 100;
const MAX_RESPONSE_SIZE: u64 = 16 << 20;

#[derive(Clone, Copy, serde::Serialize)]
pub struct Pointer {
    oid: Sha256,
    size: u64,
}

impl Pointer {
    pub fn parse(content: &[u8]) -> Option<Self> {
        let text = str::from_utf8(content)
            .ok()?
            .strip_prefix("version https://git-lfs.github.com/spec/v1")?;
        let field = |name: &str| text.lines().find_map(|line| line.strip_prefix(name));
        Some(Self { oid: field("oid sha256:")?.parse().ok()?, size: field("size ")?.parse().ok()? })
    }
}

#[derive(Deserialize)]
struct Batch {
    objects: Vec<Object>,
}

#[derive(Deserialize)]
struct Object {
    oid: Sha256,
    #[serde(default)]
    actions: HashMap<String, Access>,
    error: Option<Refusal>,
}

#[derive(Deserialize)]
struct Refusal {
    message: String,
}

/// Gives a file for each pointer. `named` is the server that the repository's `.lfsconfig` names.
pub fn download(
    remote: Remote<'_>,
    named: Option<&str>,
    pointers: &[(TreePath, Pointer)],
    staging: &Staging<'_>,
) -> Result<Vec<PathBuf>, SourceError> {
    let mut files = Vec::new();
    for batch in pointers.chunks(OBJECTS_PER_REQUEST) {
        let earlier = batch.iter().map(|(_, pointer)| staging.earlier_download(pointer.oid));
        let batch: Vec<_> = batch.iter().zip(earlier.collect::<Result<Vec<_>, _>>()?).collect();
        let missing =
            batch.iter().filter(|(_, file)| file.is_none()).map(|((_, pointer), _)| *pointer);
        let objects = locate(remote, named, &Vec::from_iter(missing))?;
        let fetched = parallel_map(&batch, |((path, pointer), earlier)| match earlier {
            Some(file) => Ok(file.clone()),
            None => {
                transfer(remote, path, objects.iter().find(|it| it.oid == pointer.oid), staging)
            }
        });
        files.extend(fetched.into_iter().collect::<Result<Vec<_>, _>>()?);
    }
    Ok(files)
}

fn transfer(
    remote: Remote<'_>,
    path: &TreePath,
    object: Option<&Object>,
    staging: &Staging<'_>,
) -> Result<PathBuf, SourceError> {
    let Some((expected, transfer)) =
        object.and_then(|it| Some((it.oid, it.actions.get("download")?)))
    else {
        let refusal = object.and_then(|it| it.error.as_ref());
        let problem = refusal.map_or("the server does not list the object", |it| &it.message);
        let problem = redacted(problem, &remote.mirrored());
        return Err(GitError::Lfs { path: path.clone(), problem }.into());
    };
    let file = staging.fresh_path();
    let (net, headers) = (remote.sources.net, transfer.headers());
    let actual =
        crate::net::download(net, &transfer.href, &headers, Some(expected), &file, remote.task)?;
    if actual != expected {
        return Err(SourceError::Checksum { name: path.to_string(), expected, actual });
    }
    staging.keep_download(&file, actual)?;
    Ok(file)
}

fn locate(
    remote: Remote<'_>,
    named: Option<&str>,
    pointers: &[Pointer],
) -> Result<Vec<Object>, SourceError> {
    if pointers.is_empty() {
        return Ok(Vec::new());
    }
    // With the user's `insteadOf` applied, which often turns HTTPS into SSH.
    let origin = remote.ask(&["ls-remote", "--get-url", "origin"], b"")?;
    let Some(repository) = as_url(&origin) else { return Ok(Vec::new()) };
    let mirrors = remote.sources.net.mirrors();
    let address = named.map_or(origin, |named| mirrors.rewrite(named));
    let server = match named {
        // A repository on the network must not lead to this machine's files.
        Some(named) => as_url(named)
            .filter(|it| it.scheme() != "file" || repository.scheme() == "file")
            .and_then(|_| as_url(&address))
            .ok_or_else(|| GitError::BadLfsServer(shown(named)))?,
        None => repository,
    };
    if server.scheme() == "file" {
        return Ok(pointers.iter().filter_map(|it| on_disk(&server, it.oid)).collect());
    }
    let may_log_in = |url: &Url| remote.sources.net.may_log_in(crate::net::authority(url));
    if server.scheme() == "ssh" && !may_log_in(&server) {
        return Err(GitError::BadLfsServer(shown(&server)).into());
    }
    let api = batch_api(remote, (&address, server), named.is_some())?;
    let url = &api.href;
    let mut objects = match request_batch(remote, url, pointers, &api.headers()) {
        Err(error) if error.status() == Some(StatusCode::UNAUTHORIZED) && may_log_in(url) => {
            request_batch(remote, url, pointers, &credentials(remote, url)?)
        }
        answer => answer,
    }?;
    let is_on_network =
        |it: &Object| it.actions.values().all(|it| it.href.scheme().starts_with("http"));
    objects.retain(is_on_network);
    for transfer in objects.iter_mut().flat_map(|it| it.actions.values_mut()) {
        // The headers hold a token, which a mirror gets only if it handed the token out.
        let target = mirrors.rewrite_url(&transfer.href)?;
        if !is_same_server(&transfer.href, &target) && !is_same_server(url, &target) {
            transfer.header = None;
        }
    }
    Ok(objects)
}

fn request_batch(
    remote: Remote<'_>,
    url: &Url,
    pointers: &[Pointer],
    headers: &HeaderMap,
) -> Result<Vec<Object>, NetError> {
    let (net, body) = (
        remote.sources.net,
        json!({"operation": "download", "transfers": ["basic"], "objects": pointers}),
    );
    net.with_retries(OnTimeout::Retry, || {
        let request = Request::new(Method::POST, url.clone())
            .header(header::ACCEPT, MEDIA_TYPE)
            .header(header::CONTENT_TYPE, MEDIA_TYPE)
            .headers(headers.clone());
        let response =
            net.send(request.with_netrc().bytes(body.to_string().into()))?.successful()?;
        let batch = serde_json::from_slice::<Batch>(&response.body(MAX_RESPONSE_SIZE)?);
        Ok(batch.map_err(|_| NetError::bad_response(url, "is not an LFS server"))?.objects)
    })
}

/// What the user's credential helpers hold for the server.
fn credentials(remote: Remote<'_>, url: &Url) -> Result<HeaderMap, SourceError> {
    let filled = remote.ask(&["credential", "fill"], format!("url={url}\n").as_bytes())?;
    let field = |name: &str| filled.lines().find_map(|line| line.strip_prefix(name));
    let login = field("username=")
        .zip(field("password="))
        .map(|(user, password)| Login { user: user.to_owned(), password: password.to_owned() });
    let value = login.and_then(|login| login.header());
    Ok(value.map(|value| (header::AUTHORIZATION, value)).into_iter().collect())
}

fn on_disk(repository: &Url, oid: Sha256) -> Option<Object> {
    let (folder, name) = (repository.to_file_path().ok()?, oid.to_string());
    let place = format!("lfs/objects/{}/{}/{name}", &name[..2], &name[2..4]);
    let file = [folder.join(&place), folder.join(".git").join(&place)]
        .into_iter()
        .find(|it| it.is_file())?;
    let transfer = Access { href: Url::from_file_path(file).ok()?, header: None };
    Some(Object { oid, actions: [("download".to_owned(), transfer)].into(), error: None })
}
