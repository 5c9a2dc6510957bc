//! A cache in an S3 bucket: `s3://BUCKET/PREFIX`, with `?endpoint=` and `&region=` if need be.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use reqwest::{Method, StatusCode, header};
use rusty_s3::actions::ListObjectsV2;
use rusty_s3::{Bucket, Credentials, S3Action, UrlStyle};
use url::Url;

use super::http::{self, MAX_LISTING_SIZE};
use super::storage::{Backend, Kind, Name, Stat, is_hash};
use crate::net::{self, Net, NetError, OnTimeout, Request};
use crate::runtime::CancelToken;

/// Each request is signed just before it is sent; this only has to cover a wrong clock.
const VALIDITY: Duration = Duration::from_secs(900);

/// What the AWS variables say. Without keys, requests are anonymous.
#[derive(Default)]
pub struct Aws {
    pub access_key: Option<String>,
    pub secret_key: Option<String>,
    pub session_token: Option<String>,
    pub region: Option<String>,
    pub endpoint: Option<String>,
}

#[derive(Clone)]
pub struct S3 {
    net: Net,
    bucket: Bucket,
    /// Empty, or ends with a slash.
    prefix: String,
    credentials: Option<Credentials>,
}

impl S3 {
    pub fn new(net: &Net, address: &Url, aws: &Aws) -> Result<Self, &'static str> {
        if !address.username().is_empty()
            || address.password().is_some()
            || address.query_pairs().any(|(name, _)| name != "endpoint" && name != "region")
        {
            return Err(
                "its address may add only `endpoint` and `region`; keys go in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
            );
        }
        let option = |wanted| {
            address
                .query_pairs()
                .find(|(name, _)| name == wanted)
                .map(|(_, value)| value.into_owned())
        };
        let region = option("region").or(aws.region.clone()).unwrap_or("us-east-1".to_owned());
        let name = address.host_str().unwrap_or_default().to_owned();
        let (endpoint, style) = match option("endpoint").or(aws.endpoint.clone()) {
            Some(endpoint) => (format!("{}/", endpoint.trim_end_matches('/')), UrlStyle::Path),
            // Amazon's wildcard TLS certificate does not match a bucket name with a dot.
            None => (
                format!("https://s3.{region}.amazonaws.com/"),
                if name.contains('.') { UrlStyle::Path } else { UrlStyle::VirtualHost },
            ),
        };
        let bucket = endpoint
            .parse()
            .ok()
            .and_then(|endpoint| Bucket::new(endpoint, style, name, region).ok());
        let credentials = match (&aws.access_key, &aws.secret_key, &aws.session_token) {
            (Some(key), Some(secret), Some(token)) => {
                Some(Credentials::new_with_token(key, secret, token))
            }
            (Some(key), Some(secret), None) => Some(Credentials::new(key, secret)),
            (None, None, _) => None,
            _ => return Err("AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY must be set together"),
        };
        let path = percent_encoding::percent_decode_str(address.path()).decode_utf8_lossy();
        let prefix = path
            .split('/')
            .filter(|part| !part.is_empty())
            .map(|part| format!("{part}/"))
            .collect();
        Ok(Self {
            net: net.clone(),
            bucket: bucket.ok_or("its endpoint is not an http:// or https:// address")?,
            prefix,
            credentials,
        })
    }

    fn object(&self, name: &Name) -> String {
        format!("{}{name}", self.prefix)
    }

    fn write(&self, name: &Name, content: &Bytes, only_if_absent: bool) -> Result<(), NetError> {
        let object = self.object(name);
        self.net.with_retries(OnTimeout::GiveUp, || {
            let mut action = self.bucket.put_object(self.credentials.as_ref(), &object);
            if only_if_absent {
                action.headers_mut().insert("if-none-match", "*");
            }
            let request = Request::new(Method::PUT, action.sign(VALIDITY)).bytes(content.clone());
            let response = self.net.send(if only_if_absent {
                request.header(header::IF_NONE_MATCH, "*")
            } else {
                request
            })?;
            match response.status() {
                // Another conditional write of this object is under way.
                StatusCode::CONFLICT if only_if_absent => Ok(()),
                StatusCode::NOT_IMPLEMENTED if only_if_absent => self.write(name, content, false),
                _ => http::written(response),
            }
        })
    }
}

/// An address with its region and its endpoint, and nothing that could be a credential.
pub fn shown(address: &Url) -> String {
    let options = address.query_pairs().filter_map(|(name, value)| match &*name {
        "region" => Some(format!("region={value}")),
        "endpoint" => {
            Some(format!("endpoint={}", net::shown(&value.parse().ok().filter(Url::has_host)?)))
        }
        _ => None,
    });
    let query = options.collect::<Vec<_>>().join("&");
    net::shown(address) + if query.is_empty() { "" } else { "?" } + &query
}

impl Backend for S3 {
    fn with_cancel(self: Arc<Self>, cancel: CancelToken) -> Arc<dyn Backend> {
        Arc::new(Self { net: self.net.with_cancel(cancel), ..Self::clone(&self) })
    }

    fn get(&self, name: &Name, limit: u64) -> Result<Option<Vec<u8>>, NetError> {
        let url =
            || self.bucket.get_object(self.credentials.as_ref(), &self.object(name)).sign(VALIDITY);
        match http::get(&self.net, || Request::new(Method::GET, url()), limit) {
            // A public bucket answers 403 for a missing object. A private bucket is detected by its format file.
            Err(error)
                if error.status() == Some(StatusCode::FORBIDDEN)
                    && self.credentials.is_none()
                    && name.kind != Kind::Meta =>
            {
                Ok(None)
            }
            result => result,
        }
    }

    fn stat(&self, name: &Name) -> Result<Option<Stat>, NetError> {
        let url = || {
            self.bucket.head_object(self.credentials.as_ref(), &self.object(name)).sign(VALIDITY)
        };
        http::stat(&self.net, || Request::new(Method::HEAD, url()))
    }

    fn put(&self, name: &Name, content: Bytes) -> Result<(), NetError> {
        self.write(name, &content, false)
    }

    fn create(&self, name: &Name, content: Bytes) -> Result<(), NetError> {
        self.write(name, &content, true)
    }

    fn list(&self, kind: Kind) -> Result<Vec<(String, Option<Stat>)>, NetError> {
        let prefix = self.object(&kind.named(""));
        let mut action = self.bucket.list_objects_v2(self.credentials.as_ref());
        action.with_prefix(&prefix);
        let mut objects = Vec::new();
        loop {
            let page = http::get(
                &self.net,
                || Request::new(Method::GET, action.sign(VALIDITY)),
                MAX_LISTING_SIZE,
            )?;
            let page = page.and_then(|page| {
                ListObjectsV2::parse_response(&String::from_utf8_lossy(&page)).ok()
            });
            let page = page.ok_or_else(|| {
                NetError::bad_response(self.bucket.base_url(), "gave no list of objects")
            })?;
            objects.extend(page.contents.into_iter().filter_map(|object| {
                let key = percent_encoding::percent_decode_str(&object.key).decode_utf8_lossy();
                let id = key.rsplit('/').next().filter(|id| is_hash(id))?.to_owned();
                let modified =
                    object.last_modified.and_then(|time| time.parse::<jiff::Timestamp>().ok());
                Some((
                    id,
                    modified
                        .zip(object.size)
                        .map(|(time, size)| Stat { size, modified: time.into() }),
                ))
            }));
            match page.next_continuation_token.filter(|token| !token.is_empty()) {
                Some(token) => action.with_continuation_token(token),
                None => return Ok(objects),
            }
        }
    }

    fn delete(&self, name: &Name) -> Result<(), NetError> {
        let url = || {
            self.bucket.delete_object(self.credentials.as_ref(), &self.object(name)).sign(VALIDITY)
        };
        self.net.with_retries(OnTimeout::GiveUp, || {
            self.net.send(Request::new(Method::DELETE, url()))?.unless_missing().map(drop)
        })
    }
}
