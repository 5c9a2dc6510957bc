//! Fetching one address into one file.

use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;

use reqwest::header::HeaderMap;
use reqwest::{Method, StatusCode, header};
use url::Url;

use super::{Net, NetError, Request, Silence, successful};
use crate::model::limits::{Excess, MOST_BYTES};
use crate::model::{Sha256, Sha256Writer, Task};
use crate::store::StoreError;
use crate::store::fs::At;

struct Download<'a> {
    path: &'a Path,
    file: Sha256Writer<File>,
    /// The version of the resource that the file holds the start of, where the server names one.
    version: Option<header::HeaderValue>,
    task: &'a dyn Task,
}

impl Net {
    /// Writes `url`, or its mirror, to `path` and returns its checksum. A transfer that breaks goes on from where
    /// it was, if the server allows.
    pub fn download(&self, url: &Url, path: &Path, task: &dyn Task) -> Result<Sha256, NetError> {
        self.download_with(url, &HeaderMap::new(), path, task)
    }

    pub fn download_with(
        &self,
        url: &Url,
        headers: &HeaderMap,
        path: &Path,
        task: &dyn Task,
    ) -> Result<Sha256, NetError> {
        let url = &self.mirrors().rewrite_url(url)?;
        let mut download = Download::start(path, task)?;
        if url.scheme() == "file" {
            let source = url.to_file_path().unwrap_or_else(|()| url.as_str().into());
            let mut file = File::open(&source).at("open", &source)?;
            let size = file.metadata().at("read", &source)?.len();
            download.append(Some(size), |buffer| Ok(file.read(buffer).at("read", &source)?))?;
        } else {
            self.with_retries(Silence::Retry, || download.attempt(self, url, headers))?;
        }
        Ok(download.file.finish().1)
    }
}

impl<'a> Download<'a> {
    fn start(path: &'a Path, task: &'a dyn Task) -> Result<Self, NetError> {
        let file = Sha256Writer::new(File::create(path).at("create", path)?);
        Ok(Self { path, file, version: None, task })
    }

    fn attempt(&mut self, net: &Net, url: &Url, headers: &HeaderMap) -> Result<(), NetError> {
        let mut request =
            Request::new(Method::GET, url.clone()).with_netrc().headers(headers.clone());
        let offset = self.file.size();
        let range = format!("bytes={offset}-").parse().ok().filter(|_| offset > 0);
        if let (Some(range), Some(version)) = (range, self.version.take()) {
            request.headers.extend([(header::RANGE, range), (header::IF_RANGE, version)]);
        }
        let mut response = successful(net.send(request)?)?;
        if response.status() != StatusCode::PARTIAL_CONTENT {
            *self = Self::start(self.path, self.task)?;
        }
        let headers = response.headers();
        self.version = headers.get(header::ETAG).or(headers.get(header::LAST_MODIFIED)).cloned();
        let total = response.content_length().map(|rest| self.file.size().saturating_add(rest));
        self.append(total, |buffer| {
            response.read(buffer).map_err(|error| NetError::cut_off(url, error))
        })
    }

    fn append(
        &mut self,
        total: Option<u64>,
        mut read: impl FnMut(&mut [u8]) -> Result<usize, NetError>,
    ) -> Result<(), NetError> {
        let mut buffer = vec![0; 256 << 10];
        while let count @ 1.. = read(&mut buffer)? {
            if total.unwrap_or(0).max(self.file.size()) > MOST_BYTES {
                return Err(StoreError::from(Excess::Bytes).into());
            }
            self.file.write_all(&buffer[..count]).at("write", self.path)?;
            self.task.bytes(self.file.size(), total);
            self.task.go_on()?;
        }
        Ok(())
    }
}
