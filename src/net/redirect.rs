//! Which credentials may follow a redirect.
//!
//! The HTTP client's own policy compares each address only with the one before it, so a second
//! redirect within another host gets the password back. It also passes on headers it does not know.

use reqwest::header::{self, HeaderMap};
use url::Url;

use super::error::NetError;
use super::response::Response;

pub const MAX_REDIRECTS: usize = 10;
/// The only headers that another server gets. Any other header may hold a token, as Git LFS's do.
const PUBLIC_HEADERS: [&str; 7] =
    ["accept", "accept-encoding", "cache-control", "depth", "if-none-match", "if-range", "range"];

/// Whether credentials for `first` may go to `next`: the same origin, or the same host with TLS.
pub fn is_same_server(first: &Url, next: &Url) -> bool {
    let is_upgrade = (first.scheme(), next.scheme()) == ("http", "https")
        && first.host() == next.host()
        && (first.port(), next.port()) == (None, None);
    first.origin() == next.origin() || is_upgrade
}

pub fn public_headers(headers: &HeaderMap) -> HeaderMap {
    let public = headers.iter().filter(|(name, _)| PUBLIC_HEADERS.contains(&name.as_str()));
    public.map(|(name, value)| (name.clone(), value.clone())).collect()
}

/// Where a response redirects to, if it does.
pub fn target(response: &Response) -> Result<Option<Url>, NetError> {
    let is_redirect = [301, 302, 303, 307, 308].contains(&response.status().as_u16());
    let Some(location) = response.headers().get(header::LOCATION).filter(|_| is_redirect) else {
        return Ok(None);
    };
    match response.url().join(&String::from_utf8_lossy(location.as_bytes())) {
        Ok(url) if ["http", "https"].contains(&url.scheme()) => Ok(Some(url)),
        _ => Err(NetError::bad_response(response.url(), "redirects to something that is not HTTP")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_host_port_or_a_loss_of_tls_is_another_server() {
        for (first, next, expected) in [
            ("https://a/x", "https://a:443/y", true),
            ("http://a/x", "https://a/x", true),
            ("https://a/x", "http://a/x", false),
            ("http://a/x", "https://a:8443/x", false),
            ("https://a/x", "https://b.a/x", false),
        ] {
            assert_eq!(is_same_server(&first.parse().unwrap(), &next.parse().unwrap()), expected);
        }
    }
}
