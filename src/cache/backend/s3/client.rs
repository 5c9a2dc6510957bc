//! Sending a request to a bucket, in the bucket's region and with credentials that are still valid.

use std::sync::{Arc, Mutex};

use reqwest::header::HeaderName;
use rusty_s3::{Bucket, Credentials};

use super::location::Location;
use crate::net::{Aws, Net, NetError, Request, Response};
use crate::runtime::Locked;

const REGION_HEADER: HeaderName = HeaderName::from_static("x-amz-bucket-region");

#[derive(Clone)]
pub struct Client {
    pub net: Net,
    pub location: Arc<Location>,
    aws: Aws,
    /// In the region that S3 last named.
    bucket: Arc<Mutex<Bucket>>,
}

impl Client {
    pub fn new(net: &Net, location: Location, aws: &Aws) -> Self {
        let bucket = Arc::new(Mutex::new(location.bucket.clone()));
        Self { net: net.clone(), location: location.into(), aws: aws.clone(), bucket }
    }

    /// Any status but success is an `Err`. Outages are not retried here.
    pub fn send(
        &self,
        sign: impl Fn(&Bucket, Option<&Credentials>) -> Request<'static>,
    ) -> Result<Response, NetError> {
        let (mut has_moved, mut has_renewed) = (false, false);
        loop {
            let bucket = self.bucket.locked().clone();
            let credentials = match self.location.is_anonymous {
                true => None,
                false => self.aws.credentials(&self.net)?,
            };
            let response = self.net.send(sign(&bucket, credentials.as_ref()))?;
            if response.status().is_success() {
                return Ok(response);
            }
            let region = response.header(REGION_HEADER).map(str::to_owned);
            let error = response.into_error();
            let region = region.or_else(|| error.reason()?.region.clone());
            let region = region.filter(|it| !has_moved && !it.is_empty() && it != bucket.region());
            let has_expired = ["ExpiredToken", "TokenRefreshRequired"].contains(&error.code());
            if let Some(moved) = region.and_then(|it| self.location.bucket_in(&it)) {
                *self.bucket.locked() = moved;
                has_moved = true;
            } else if let Some(refused) = credentials.filter(|_| has_expired && !has_renewed) {
                self.aws.expire(&refused);
                has_renewed = true;
            } else {
                return Err(error);
            }
        }
    }
}
