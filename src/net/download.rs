//! Fetching one address into one file.

use std::fs::File;
use std::io::{BufReader, Read, Write};
use std::path::Path;

use reqwest::header::{HeaderMap, HeaderValue};
use reqwest::{Method, StatusCode, header};
use url::Url;

use super::encoding::Coding;
use super::{Net, NetError, OnTimeout, Request, Response, shown};
use crate::model::limits::{LimitExceeded, MAX_BYTES};
use crate::model::{Sha256, Sha256Writer, Task};
use crate::store::StoreError;
use crate::store::fs::{self, At};

/// The file holds the bytes as they were sent, since a range counts those.
struct Download<'a> {
    path: &'a Path,
    file: Sha256Writer<File>,
    /// For `If-Range`: the ETag or the date of what has been received so far.
    version: Option<HeaderValue>,
    codings: Vec<Coding>,
    task: &'a dyn Task,
}

/// Writes `url`, or its mirror, to `path` and returns its checksum. A transfer that breaks is
/// resumed, if the server allows.
///
/// `expected` is not enforced. It only settles whether a `Content-Encoding` is part of the file.
pub fn download(
    net: &Net,
    url: &Url,
    headers: &HeaderMap,
    expected: Option<Sha256>,
    path: &Path,
    task: &dyn Task,
) -> Result<Sha256, NetError> {
    let url = &net.mirrors().rewrite_url(url)?;
    let mut download = Download::start(path, task)?;
    if url.scheme() == "file" {
        let source = url.to_file_path().unwrap_or_else(|()| shown(url).into());
        let mut file = File::open(&source).at("open", &source)?;
        let size = file.metadata().at("read", &source)?.len();
        download.append(Some(size), |buffer| Ok(file.read(buffer).at("read", &source)?))?;
        return Ok(download.file.finish().1);
    }
    let final_url = net.with_retries(OnTimeout::Retry, || download.attempt(net, url, headers))?;
    download.decode([url, &final_url], expected)
}

impl<'a> Download<'a> {
    fn start(path: &'a Path, task: &'a dyn Task) -> Result<Self, NetError> {
        let file = Sha256Writer::new(File::create(path).at("create", path)?);
        Ok(Self { path, file, version: None, codings: Vec::new(), task })
    }

    /// Returns the address that answered.
    fn attempt(&mut self, net: &Net, url: &Url, headers: &HeaderMap) -> Result<Url, NetError> {
        let whole = || Request::new(Method::GET, url.clone()).with_netrc().headers(headers.clone());
        let (mut request, offset) = (whole(), self.file.size());
        let range = format!("bytes={offset}-").parse().ok().filter(|_| offset > 0);
        let resumption = range.zip(self.version.clone());
        if let Some((range, version)) = resumption.clone() {
            request.headers.extend([(header::RANGE, range), (header::IF_RANGE, version)]);
        }
        let mut response = net.send(request)?;
        let is_partial = |response: &Response| response.status() == StatusCode::PARTIAL_CONTENT;
        let is_rest = resumption.is_some() && is_partial(&response) && self.continues_in(&response);
        let is_refused = response.status() == StatusCode::RANGE_NOT_SATISFIABLE;
        if resumption.is_some() && !is_rest && (is_partial(&response) || is_refused) {
            response = net.send(whole())?;
        }
        let mut response = response.successful()?;
        if !is_rest {
            if is_partial(&response) {
                return Err(NetError::bad_response(url, "sent only a part of the file"));
            }
            *self = Self::start(self.path, self.task)?;
            self.codings = Coding::all_in(response.headers());
            self.version = self.version_in(response.headers());
        }
        let total = response.content_length().map(|rest| self.file.size().saturating_add(rest));
        self.append(total, |buffer| {
            response.read(buffer).map_err(|error| NetError::of_read(url, error))
        })?;
        Ok(response.url().clone())
    }

    /// Only a strong ETag identifies compressed bytes: a server may compress differently each time.
    fn version_in(&self, headers: &HeaderMap) -> Option<HeaderValue> {
        let tag = headers.get(header::ETAG).filter(|tag| !tag.as_bytes().starts_with(b"W/"));
        tag.or(headers.get(header::LAST_MODIFIED).filter(|_| self.codings.is_empty())).cloned()
    }

    fn continues_in(&self, response: &Response) -> bool {
        let start = format!("bytes {}-", self.file.size());
        let range = response.headers().get(header::CONTENT_RANGE);
        range.is_none_or(|range| range.as_bytes().starts_with(start.as_bytes()))
            && Coding::all_in(response.headers()) == self.codings
    }

    /// Undoes the codings that are not part of the file, and returns the file's checksum.
    fn decode(self, addresses: [&Url; 2], expected: Option<Sha256>) -> Result<Sha256, NetError> {
        let Self { path, file, codings, task, .. } = self;
        let (mut actual, decoded_path) = (file.finish().1, path.with_extension("decoded"));
        let open = || File::open(path).map(BufReader::new).at("open", path);
        for coding in codings {
            if expected == Some(actual) {
                break;
            }
            let is_part = coding.is_part_of_file(open()?, addresses).at("read", path)?;
            if is_part && expected.is_none() {
                break;
            }
            let mut decoder = coding.decoder(open()?).at("read", path)?;
            let mut decoded = Download::start(&decoded_path, task)?;
            decoded.append(None, |buffer| {
                decoder.read(buffer).map_err(|error| NetError::undecodable(addresses[1], error))
            })?;
            let checksum = decoded.file.finish().1;
            if is_part && expected != Some(checksum) {
                fs::remove(&decoded_path)?;
                break;
            }
            std::fs::rename(&decoded_path, path).at("write", path)?;
            actual = checksum;
        }
        Ok(actual)
    }

    fn append(
        &mut self,
        total: Option<u64>,
        mut read: impl FnMut(&mut [u8]) -> Result<usize, NetError>,
    ) -> Result<(), NetError> {
        let mut buffer = vec![0; 256 << 10];
        while let count @ 1.. = read(&mut buffer)? {
            if total.unwrap_or(0).max(self.file.size()) > MAX_BYTES {
                return Err(StoreError::from(LimitExceeded::Bytes).into());
            }
            self.file.write_all(&buffer[..count]).at("write", self.path)?;
            self.task.bytes(self.file.size(), total);
            self.task.check_cancelled()?;
        }
        Ok(())
    }
}
