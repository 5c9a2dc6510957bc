//! Where an `s3://` address leads.

use rusty_s3::{Bucket, UrlStyle};
use url::Url;

use crate::net::{self, Aws, Net};

const OPTIONS: [&str; 3] = ["endpoint", "region", "anonymous"];

pub struct Location {
    pub bucket: Bucket,
    /// Empty, or ends with a slash.
    pub prefix: String,
    pub is_anonymous: bool,
    /// `None` for Amazon's, which depends on the region.
    endpoint: Option<String>,
}

impl Location {
    pub fn new(address: &Url, net: &Net, aws: &Aws) -> Result<Self, &'static str> {
        if !address.username().is_empty()
            || address.password().is_some()
            || address.query_pairs().any(|(name, _)| !OPTIONS.contains(&&*name))
        {
            return Err(
                "its address may add only `endpoint`, `region` and `anonymous`; keys go in a profile, or in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
            );
        }
        let option = |wanted| {
            let found = address.query_pairs().find(|(name, _)| name == wanted);
            found.map(|(_, value)| value.into_owned())
        };
        let is_anonymous = match option("anonymous").as_deref() {
            None => false,
            Some("") => true,
            Some(_) => return Err("`anonymous` takes no value"),
        };
        if aws.has_half_a_key() && !is_anonymous {
            return Err("AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY must be set together");
        }
        let (region, endpoint) = aws.region_and_endpoint(net);
        let region = option("region").or(region).unwrap_or("us-east-1".to_owned());
        let endpoint = option("endpoint").or(endpoint);
        let bucket = bucket(address.host_str().unwrap_or_default(), &region, endpoint.as_deref())?;
        let path = percent_encoding::percent_decode_str(address.path()).decode_utf8_lossy();
        let parts = path.split('/').filter(|part| !part.is_empty());
        let prefix = parts.map(|part| format!("{part}/")).collect();
        Ok(Self { bucket, prefix, is_anonymous, endpoint })
    }

    pub fn bucket_in(&self, region: &str) -> Option<Bucket> {
        bucket(self.bucket.name(), region, self.endpoint.as_deref()).ok()
    }
}

fn bucket(name: &str, region: &str, endpoint: Option<&str>) -> Result<Bucket, &'static str> {
    let (endpoint, style) = match endpoint {
        Some(endpoint) => (format!("{}/", endpoint.trim_end_matches('/')), UrlStyle::Path),
        // The region becomes part of a host's name.
        None if !region.chars().all(|it| it.is_ascii_alphanumeric() || it == '-') => {
            return Err("its region is not a name such as eu-west-1");
        }
        None => {
            let country = if region.starts_with("cn-") { ".cn" } else { "" };
            // Amazon's wildcard TLS certificate does not match a bucket name with a dot.
            let style = if name.contains('.') { UrlStyle::Path } else { UrlStyle::VirtualHost };
            (format!("https://s3.{region}.amazonaws.com{country}/"), style)
        }
    };
    let bucket = endpoint
        .parse()
        .ok()
        .and_then(|it| Bucket::new(it, style, name.to_owned(), region.to_owned()).ok());
    bucket.ok_or("its endpoint is not an http:// or https:// address")
}

/// An address with its options, and nothing that could be a credential.
pub fn shown(address: &Url) -> String {
    let options = address.query_pairs().filter_map(|(name, value)| match &*name {
        "anonymous" => Some(name.to_string()),
        "region" => Some(format!("region={value}")),
        "endpoint" => {
            Some(format!("endpoint={}", net::shown(&value.parse().ok().filter(Url::has_host)?)))
        }
        _ => None,
    });
    let query = options.collect::<Vec<_>>().join("&");
    net::shown(address) + if query.is_empty() { "" } else { "?" } + &query
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amazons_address_follows_the_region() {
        let address = |name, region| bucket(name, region, None).map(|it| it.base_url().to_string());
        assert_eq!(address("a", "eu-west-1").unwrap(), "https://a.s3.eu-west-1.amazonaws.com/");
        assert_eq!(
            address("a.b", "cn-north-1").unwrap(),
            "https://s3.cn-north-1.amazonaws.com.cn/a.b/"
        );
        assert!(address("a", "other.example/").is_err());
    }
}
