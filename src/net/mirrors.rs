//! Address prefixes that are replaced when a source is fetched.

use std::collections::BTreeMap;

use serde::Deserialize;
use url::Url;

use super::{NetError, shown};

#[derive(Clone, Default, Deserialize)]
#[serde(transparent)]
pub struct Mirrors(BTreeMap<String, String>);

impl Mirrors {
    /// `self` wins where both have the same prefix.
    pub fn or(self, mut fallback: Self) -> Self {
        fallback.0.extend(self.0);
        fallback
    }

    pub fn rewrite(&self, address: &str) -> String {
        let matching = self.0.iter().filter(|(prefix, mirror)| {
            address.strip_prefix(*prefix).is_some_and(|rest| !moves_login(mirror, rest))
        });
        match matching.max_by_key(|(prefix, _)| prefix.len()) {
            // A link on a mirror's page already points at the mirror, and may still match the prefix.
            Some((prefix, mirror))
                if mirror.len() > prefix.len() && address.starts_with(mirror) =>
            {
                address.to_owned()
            }
            Some((prefix, mirror)) => format!("{mirror}{}", &address[prefix.len()..]),
            None => address.to_owned(),
        }
    }

    /// Whether a mirror is on the server at `authority`.
    pub(super) fn has_server(&self, authority: &str) -> bool {
        self.0.values().any(|mirror| {
            let without_scheme = mirror.split_once("://").map_or(&**mirror, |(_, rest)| rest);
            without_scheme.split('/').next().and_then(|it| it.rsplit('@').next()) == Some(authority)
        })
    }

    pub fn rewrite_url(&self, url: &Url) -> Result<Url, NetError> {
        Url::parse(&self.rewrite(url.as_str())).map_err(|_| NetError::BadMirror(shown(url)))
    }
}

/// Whether adding `rest` would lengthen the name of the host that the mirror's password is for.
fn moves_login(mirror: &str, rest: &str) -> bool {
    let authority = mirror.split_once("://").map(|(_, it)| it).filter(|it| !it.contains('/'));
    authority.is_some_and(|it| it.contains('@')) && !rest.is_empty() && !rest.starts_with('/')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mirrors_password_stays_with_its_host() {
        let mirrors: Mirrors = toml::from_str("'h://a' = 'h://me:secret@m'").unwrap();
        assert_eq!(mirrors.rewrite("h://a/x"), "h://me:secret@m/x");
        assert_eq!(mirrors.rewrite("h://a.other/x"), "h://a.other/x");
    }

    #[test]
    fn the_longest_prefix_is_replaced_once() {
        let mirrors: Mirrors =
            toml::from_str("'h://a/' = 'h://a/mirror/'\n'h://a/b/' = 'h://b/'").unwrap();
        for (address, expected) in [
            ("h://a/x", "h://a/mirror/x"),
            ("h://a/mirror/x", "h://a/mirror/x"),
            ("h://a/b/x", "h://b/x"),
            ("h://c/h://a/", "h://c/h://a/"),
        ] {
            assert_eq!(mirrors.rewrite(address), expected);
        }
    }
}
