//! A cache's objects as S3's, and what S3's refusals say about them.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use reqwest::{Method, StatusCode, header};
use rusty_s3::S3Action;
use rusty_s3::actions::{ListObjectsV2, ListObjectsV2Response};
use url::Url;

use super::client::Client;
use super::location::Location;
use crate::cache::backend::http::{MAX_LISTING_SIZE, stat_of};
use crate::cache::backend::storage::{Backend, Kind, Name, Stat, is_hash};
use crate::net::{Aws, Net, NetError, OnTimeout, Request, Response};
use crate::runtime::{CancelToken, Locked};

/// Each request is signed just before it is sent; this only has to cover a wrong clock.
const VALIDITY: Duration = Duration::from_secs(900);

#[derive(Clone)]
pub struct S3 {
    client: Client,
    /// Whether we have `s3:ListBucket`, once that is known.
    may_list: Arc<Mutex<Option<bool>>>,
}

impl S3 {
    pub fn new(net: &Net, address: &Url, aws: &Aws) -> Result<Self, &'static str> {
        let client = Client::new(net, Location::new(address, net, aws)?, aws);
        Ok(Self { client, may_list: Arc::default() })
    }

    fn key(&self, name: &Name) -> String {
        format!("{}{name}", self.client.location.prefix)
    }

    fn retrying<T>(&self, attempt: impl FnMut() -> Result<T, NetError>) -> Result<T, NetError> {
        self.client.net.with_retries(OnTimeout::GiveUp, attempt)
    }

    fn open(&self, name: &Name) -> Result<Option<Response>, NetError> {
        let key = self.key(name);
        let response = self.client.send(|bucket, credentials| {
            Request::new(Method::GET, bucket.get_object(credentials, &key).sign(VALIDITY))
        });
        match response {
            Err(error) if is_not_found(&error) => Ok(None),
            // S3 tells only those who may list a bucket that an object is missing, and denies the
            // others. The format file must be readable, or a private bucket would pass for an empty one.
            Err(error) if is_denied(&error) && *name != Name::format() && !self.may_list()? => {
                Ok(None)
            }
            response => response.map(Some),
        }
    }

    fn may_list(&self) -> Result<bool, NetError> {
        let mut may_list = self.may_list.locked();
        if let Some(known) = *may_list {
            return Ok(known);
        }
        match self.list_page(|action| action.with_max_keys(1)) {
            Err(error) if !is_denied(&error) => Err(error),
            page => Ok(*may_list.insert(page.is_ok())),
        }
    }

    fn list_page(
        &self,
        narrow: impl Fn(&mut ListObjectsV2<'_>),
    ) -> Result<ListObjectsV2Response, NetError> {
        let response = self.client.send(|bucket, credentials| {
            let mut action = bucket.list_objects_v2(credentials);
            narrow(&mut action);
            Request::new(Method::GET, action.sign(VALIDITY))
        })?;
        let url = response.url().clone();
        ListObjectsV2::parse_response(&String::from_utf8_lossy(&response.body(MAX_LISTING_SIZE)?))
            .map_err(|_| NetError::bad_response(&url, "gave no list of objects"))
    }

    fn write(&self, name: &Name, content: &Bytes, only_if_absent: bool) -> Result<(), NetError> {
        let key = self.key(name);
        let attempt = || {
            let written = self.client.send(|bucket, credentials| {
                let mut action = bucket.put_object(credentials, &key);
                if only_if_absent {
                    action.headers_mut().insert("if-none-match", "*");
                }
                let request =
                    Request::new(Method::PUT, action.sign(VALIDITY)).bytes(content.clone());
                if only_if_absent { request.header(header::IF_NONE_MATCH, "*") } else { request }
            });
            match written.as_ref().err().and_then(NetError::status).filter(|_| only_if_absent) {
                // Another writer's object is there.
                Some(StatusCode::PRECONDITION_FAILED) => Ok(()),
                Some(StatusCode::NOT_IMPLEMENTED) => self.write(name, content, false),
                _ => written.map(drop),
            }
        };
        // A conflict is with a request that is under way, and may be a deletion or may fail.
        let is_transient =
            |error: &NetError| error.is_outage() || error.status() == Some(StatusCode::CONFLICT);
        self.client.net.with_retries_if(is_transient, OnTimeout::GiveUp, attempt)
    }
}

fn is_not_found(error: &NetError) -> bool {
    error.status() == Some(StatusCode::NOT_FOUND) && error.code() != "NoSuchBucket"
}

/// As opposed to a refusal of the credentials or of the signature's date, which has the same status.
fn is_denied(error: &NetError) -> bool {
    error.status() == Some(StatusCode::FORBIDDEN)
        && ["", "AccessDenied"].contains(&error.code())
        && !error.reason().is_some_and(|it| it.blames_clock())
}

impl Backend for S3 {
    fn with_cancel(self: Arc<Self>, cancel: CancelToken) -> Arc<dyn Backend> {
        let mut clone = Self::clone(&self);
        clone.client.net = clone.client.net.with_cancel(cancel);
        Arc::new(clone)
    }

    fn get(&self, name: &Name, limit: u64) -> Result<Option<Vec<u8>>, NetError> {
        self.retrying(|| self.open(name)?.map(|it| it.body(limit)).transpose())
    }

    fn stat(&self, name: &Name) -> Result<Option<Stat>, NetError> {
        let key = self.key(name);
        let response = self.retrying(|| {
            let head = self.client.send(|bucket, credentials| {
                Request::new(Method::HEAD, bucket.head_object(credentials, &key).sign(VALIDITY))
            });
            match head {
                Err(error) if is_not_found(&error) => Ok(None),
                // The answer to a HEAD has no body, so only a GET tells what a refusal means.
                Err(error) if error.status().is_some() && !error.is_outage() => self.open(name),
                head => head.map(Some),
            }
        });
        Ok(response?.as_ref().map(stat_of))
    }

    fn put(&self, name: &Name, content: Bytes) -> Result<(), NetError> {
        self.write(name, &content, false)
    }

    fn create(&self, name: &Name, content: Bytes) -> Result<(), NetError> {
        self.write(name, &content, true)
    }

    fn list(&self, kind: Kind) -> Result<Vec<(String, Option<Stat>)>, NetError> {
        let prefix = self.key(&kind.named(""));
        let (mut objects, mut token) = (Vec::new(), None::<String>);
        loop {
            let page = self.retrying(|| {
                self.list_page(|action| {
                    action.with_prefix(prefix.clone());
                    token.iter().for_each(|it| action.with_continuation_token(it.clone()));
                })
            })?;
            // So `gc` never takes a record that it may not read for one that is gone.
            *self.may_list.locked() = Some(true);
            objects.extend(page.contents.into_iter().filter_map(|object| {
                let key = percent_encoding::percent_decode_str(&object.key).decode_utf8_lossy();
                let id = key.rsplit('/').next().filter(|id| is_hash(id))?.to_owned();
                let modified =
                    object.last_modified.and_then(|it| it.parse::<jiff::Timestamp>().ok());
                let stat = modified
                    .zip(object.size)
                    .map(|(time, size)| Stat { size, modified: time.into() });
                Some((id, stat))
            }));
            token = page.next_continuation_token.filter(|token| !token.is_empty());
            if token.is_none() {
                return Ok(objects);
            }
        }
    }

    fn delete(&self, name: &Name) -> Result<(), NetError> {
        let key = self.key(name);
        let deleted = self.retrying(|| {
            self.client.send(|bucket, credentials| {
                Request::new(Method::DELETE, bucket.delete_object(credentials, &key).sign(VALIDITY))
            })
        });
        deleted.map(drop).or_else(|error| if is_not_found(&error) { Ok(()) } else { Err(error) })
    }
}
