//! A cache on a web server. Reading needs only GET; writing needs PUT, as WebDAV has it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::SystemTime;

use crate::runtime::CancelToken;
use bytes::Bytes;
use reqwest::header::{self, HeaderName};
use reqwest::{Method, StatusCode};
use url::Url;

use super::storage::{Backend, Kind, Name, Stat, is_hash};
use crate::net::{Net, NetError, OnTimeout, Request, Response};

pub(super) const MAX_LISTING_SIZE: u64 = 1 << 30;

pub struct Http {
    net: Net,
    base: Url,
}

impl Http {
    pub fn new(net: &Net, base: &Url) -> Self {
        Self { net: net.clone(), base: base.clone() }
    }

    fn request(&self, method: Method, path: impl ToString) -> Request<'static> {
        let mut url = self.base.clone();
        url.set_path(&format!("{}/{}", self.base.path().trim_end_matches('/'), path.to_string()));
        Request::new(method, url).with_netrc()
    }

    fn write(&self, name: &Name, request: impl Fn() -> Request<'static>) -> Result<(), NetError> {
        self.net.with_retries(OnTimeout::GiveUp, || {
            let mut response = self.net.send(request())?;
            // Servers differ in how they say that the folder does not exist yet.
            if [StatusCode::NOT_FOUND, StatusCode::CONFLICT, StatusCode::INTERNAL_SERVER_ERROR]
                .contains(&response.status())
            {
                for folder in [String::new(), format!("{}/", name.kind.folder())] {
                    self.net.send(self.request(webdav("MKCOL"), folder))?;
                }
                response = self.net.send(request())?;
            }
            written(response)
        })
    }
}

impl Backend for Http {
    fn with_cancel(self: Arc<Self>, cancel: CancelToken) -> Arc<dyn Backend> {
        Arc::new(Self::new(&self.net.with_cancel(cancel), &self.base))
    }

    fn get(&self, name: &Name, limit: u64) -> Result<Option<Vec<u8>>, NetError> {
        get(&self.net, || self.request(Method::GET, name), limit)
    }

    fn stat(&self, name: &Name) -> Result<Option<Stat>, NetError> {
        let head = || self.net.send(self.request(Method::HEAD, name))?.unless_missing();
        Ok(self.net.with_retries(OnTimeout::GiveUp, head)?.as_ref().map(stat_of))
    }

    fn put(&self, name: &Name, content: Bytes) -> Result<(), NetError> {
        self.write(name, || self.request(Method::PUT, name).bytes(content.clone()))
    }

    fn create(&self, name: &Name, content: Bytes) -> Result<(), NetError> {
        self.write(name, || {
            self.request(Method::PUT, name)
                .header(header::IF_NONE_MATCH, "*")
                .bytes(content.clone())
        })
    }

    /// From WebDAV's listing or else from an index page. In either, any word that is a hash names an object.
    fn list(&self, kind: Kind) -> Result<Vec<(String, Option<Stat>)>, NetError> {
        let folder = format!("{}/", kind.folder());
        let find = || {
            self.request(webdav("PROPFIND"), &folder).header(HeaderName::from_static("depth"), "1")
        };
        let page = match get(&self.net, find, MAX_LISTING_SIZE) {
            Err(error) if error.status().is_some() => {
                get(&self.net, || self.request(Method::GET, &folder), MAX_LISTING_SIZE)?
            }
            page => page?,
        };
        let page = String::from_utf8_lossy(page.as_deref().unwrap_or_default());
        let ids: BTreeSet<_> =
            page.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| is_hash(word)).collect();
        Ok(ids.into_iter().map(|id| (id.to_owned(), None)).collect())
    }

    fn delete(&self, name: &Name) -> Result<(), NetError> {
        self.net.with_retries(OnTimeout::GiveUp, || {
            self.net.send(self.request(Method::DELETE, name))?.unless_missing().map(drop)
        })
    }
}

fn webdav(method: &'static str) -> Method {
    Method::from_bytes(method.as_bytes()).expect("a word in capitals is a method")
}

fn get(
    net: &Net,
    request: impl Fn() -> Request<'static>,
    limit: u64,
) -> Result<Option<Vec<u8>>, NetError> {
    net.with_retries(OnTimeout::GiveUp, || {
        net.send(request())?.unless_missing()?.map(|it| it.body(limit)).transpose()
    })
}

pub(super) fn stat_of(response: &Response) -> Stat {
    let header = |name| response.header(name);
    Stat {
        size: header(header::CONTENT_LENGTH).and_then(|size| size.parse().ok()).unwrap_or(0),
        modified: header(header::LAST_MODIFIED)
            .and_then(|time| httpdate::parse_http_date(time).ok())
            .unwrap_or_else(SystemTime::now),
    }
}

/// A failed precondition means that another writer's object is there.
fn written(response: Response) -> Result<(), NetError> {
    if response.status() == StatusCode::PRECONDITION_FAILED {
        Ok(())
    } else {
        response.successful().map(drop)
    }
}
