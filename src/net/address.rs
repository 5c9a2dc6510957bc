//! Showing addresses without the parts that can hold a password or a token.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use url::Url;

/// The host, and the port if the address names one.
pub fn authority(url: &url::Url) -> &str {
    &url[url::Position::BeforeHost..url::Position::AfterPort]
}

/// Shorter values, as in `?v=1`, are not secrets, and would match all over a message.
pub(super) const MIN_SECRET_LENGTH: usize = 6;
pub(super) const HIDDEN: &str = "***";

/// An address without its user part, query and fragment. Messages and logs hold no other form.
/// The address need not be valid.
pub fn shown(address: impl AsRef<str>) -> String {
    let address = address.as_ref();
    // An unescaped `/`, `?` or `#` in a password makes the password's start parse as a port.
    let is_clear =
        |url: &Url| url.port().is_none() || !url[url::Position::BeforePath..].contains('@');
    let parsed = Url::parse(address).ok().filter(|url| url.has_host() || url.scheme() == "file");
    if let Some(mut url) = parsed.filter(is_clear) {
        let _ = url.set_password(None).and(url.set_username(""));
        url.set_query(None);
        url.set_fragment(None);
        return url.into();
    }
    let is_scheme = |text: &str| text.chars().all(|it| it.is_alphanumeric() || "+-.".contains(it));
    let start = address.find("://").filter(|&it| is_scheme(&address[..it])).map_or(0, |it| it + 3);
    let (scheme, rest) = address.split_at(start);
    let (from, to) = (rest.rfind('@').map_or(0, |it| it + 1), rest.find(['?', '#']));
    format!("{scheme}{}", rest.get(from..to.unwrap_or(rest.len())).unwrap_or(HIDDEN))
}

/// A program's or a server's message, with each address in it redacted by [`shown`]. The secrets
/// of the address `used` are also hidden where they appear outside an address.
pub fn redacted(text: &str, used: &str) -> String {
    static ADDRESS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"[a-zA-Z][a-zA-Z0-9+.-]*://\S*[^\s'"`:,.)>]"#).expect("the pattern is valid")
    });
    let text =
        if used.contains("://") { text.replace(used, &shown(used)) } else { text.to_owned() };
    let text = ADDRESS.replace_all(&text, |found: &Captures<'_>| shown(&found[0]));
    secrets_of(used).iter().fold(text.into_owned(), |text, secret| text.replace(secret, HIDDEN))
}

fn secrets_of(address: &str) -> Vec<String> {
    let Ok(url) = Url::parse(address) else { return Vec::new() };
    // With no password, the user's name is the token.
    let login = url.password().unwrap_or(url.username());
    let values = url.query().unwrap_or_default().split('&');
    let values = values.map(|pair| pair.split_once('=').map_or(pair, |(_, value)| value));
    let forms = values.chain([login]).flat_map(|secret| {
        [secret.to_owned(), percent_encoding::percent_decode_str(secret).decode_utf8_lossy().into()]
    });
    forms.filter(|secret| secret.len() >= MIN_SECRET_LENGTH).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_form_of_an_address_shows_its_secret() {
        for (address, expected) in [
            ("https://me:secret@h/a?token=secret#secret", "https://h/a"),
            ("https://secret@h:8/a", "https://h:8/a"),
            ("https://h/@scope/a?mail=a@b", "https://h/@scope/a"),
            ("file:///a?secret", "file:///a"),
            ("https://me:sec/ret@h/a", "https://h/a"),
            ("https://me:12/secret@h/a", "https://h/a"),
            ("https://me:sec#ret@h/a", "https://***"),
            ("me:secret@h/a?secret", "h/a"),
            ("h/a?secret&next=https://b/", "h/a"),
            ("/srv/a", "/srv/a"),
        ] {
            assert_eq!(shown(address), expected);
        }
    }

    #[test]
    fn every_secret_in_a_programs_message_is_hidden() {
        let used = "https://me:pass%20word@h/a?v=1&key=abcdefgh";
        let said =
            "'https://h/a?v=1&key=abcdefgh/': 1 try; see https://t@b/c?sig=x. abcdefgh, pass word";
        assert_eq!(redacted(said, used), "'https://h/a': 1 try; see https://b/c. ***, ***");
    }
}
