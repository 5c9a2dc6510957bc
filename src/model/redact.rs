//! Hiding the passwords and tokens of the addresses in any text.

use std::borrow::Cow;

use super::BlobHash;

const HIDDEN: &str = "***";
/// What ends an address in a message, a recipe or JSON.
const DELIMITERS: [char; 8] = [' ', '\t', '\n', '"', '\'', '`', '<', '>'];
/// The parameters of an S3 cache's address, which a command to paste has to keep.
const OUR_PARAMETERS: [&str; 2] = ["endpoint", "region"];
const CREDENTIAL_WORDS: [&str; 8] =
    ["auth", "credential", "jwt", "key", "pass", "secret", "sig", "token"];
const MIN_RANDOM_LENGTH: usize = 16;

/// Hides the user part of each address, and every value in its query.
pub fn redact(text: &str) -> Cow<'_, str> {
    hide(text, |name, _| !OUR_PARAMETERS.contains(&name))
}

/// For text that has to stay usable: of a query, it hides only what seems to be a credential.
pub fn redact_credentials(text: &str) -> Cow<'_, str> {
    hide(text, is_credential)
}

/// Like [`redact`], with a digest that still tells two texts apart. A second call changes nothing.
pub fn redact_with_digest(text: &str) -> Cow<'_, str> {
    match redact(text) {
        hidden if hidden != text => {
            format!("{hidden}#{:.16}", BlobHash::of(text.as_bytes())).into()
        }
        _ => text.into(),
    }
}

/// Whether a query's parameter is likely to be a credential, by its name or by its value.
pub fn is_credential(name: &str, value: &str) -> bool {
    let name = name.to_lowercase();
    let mut words = value.split(|it: char| !it.is_ascii_alphanumeric());
    CREDENTIAL_WORDS.iter().any(|word| name.contains(word)) || words.any(seems_random)
}

/// A commit's id or a SHA-256 says what to fetch, and is no secret.
fn seems_random(word: &str) -> bool {
    let is_hash = [40, 64].contains(&word.len()) && word.bytes().all(|it| it.is_ascii_hexdigit());
    let has = |kind: fn(&u8) -> bool| word.as_bytes().iter().any(kind);
    word.len() >= MIN_RANDOM_LENGTH
        && has(u8::is_ascii_digit)
        && has(u8::is_ascii_alphabetic)
        && !is_hash
}

fn hide(text: &str, is_secret: impl Fn(&str, &str) -> bool) -> Cow<'_, str> {
    if !text.contains("://") {
        return text.into();
    }
    let hide_word = |piece: &str| {
        let word = piece.trim_end_matches(DELIMITERS).trim_end_matches('\\');
        let Some((scheme, rest)) = word.split_once("://") else { return piece.to_owned() };
        let rest = without_query(&without_user(scheme, rest), &is_secret);
        format!("{scheme}://{rest}{}", &piece[word.len()..])
    };
    Cow::Owned(text.split_inclusive(DELIMITERS).map(hide_word).collect())
}

/// The address may be one that does not parse, because its password has a `/`, `?` or `#` in it.
fn without_user(scheme: &str, rest: &str) -> String {
    let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
    let is_port = |text: &str| !text.is_empty() && text.bytes().all(|it| it.is_ascii_digit());
    let end = match (authority.rfind('@'), authority.rsplit_once(':')) {
        // The `git` of `ssh://git@host` is no secret.
        (Some(at), _) if scheme.ends_with("ssh") && !authority[..at].contains(':') => None,
        (Some(at), _) => Some(at),
        (None, Some((_, after))) if !is_port(after) => rest.rfind('@'),
        (None, _) => None,
    };
    end.map_or(rest.to_owned(), |at| format!("{HIDDEN}{}", &rest[at..]))
}

fn without_query(rest: &str, is_secret: impl Fn(&str, &str) -> bool) -> String {
    let Some((path, query)) = rest.split_once('?') else { return rest.to_owned() };
    let (query, fragment) = query.split_at(query.find('#').unwrap_or(query.len()));
    let hide_value = |pair: &str| match pair.split_once('=') {
        // A recipe fills these in.
        Some((_, "" | "%s" | "{}")) => pair.to_owned(),
        Some((name, value)) if is_secret(name, value) => format!("{name}={HIDDEN}"),
        // The value may itself be an address.
        Some((name, value)) => format!("{name}={}", redact(value)),
        None if is_secret("", pair) && !pair.is_empty() => HIDDEN.to_owned(),
        None => pair.to_owned(),
    };
    format!("{path}?{}{fragment}", Vec::from_iter(query.split('&').map(hide_value)).join("&"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_passwords_and_tokens_are_hidden() {
        for (text, expected) in [
            ("get `https://me:pw@h/a`: no", "get `https://***@h/a`: no"),
            ("https://TOKEN@h:8/@scope", "https://***@h:8/@scope"),
            ("htps://me:p/w#x@h/c", "htps://***@h/c"),
            ("\"http://h/f?a=1&T0KEN#x\", b", "\"http://h/f?a=***&***#x\", b"),
            ("s3://b?endpoint=http://me:pw@h&region=r", "s3://b?endpoint=http://***@h&region=r"),
        ] {
            assert_eq!(redact(text), expected);
            assert_eq!(redact(expected), expected);
        }
        for text in ["ssh://git@h/r", "oci://h:5000/a@sha256:ab", "me@example.org? a:b@c"] {
            assert_eq!(redact(text), text);
        }
    }

    #[test]
    fn a_label_keeps_an_ordinary_query() {
        let text = "https://u:p@h/?raw&page=docs&X-Amz-Signature=ab";
        assert_eq!(redact_credentials(text), "https://***@h/?raw&page=docs&X-Amz-Signature=***");
    }

    #[test]
    fn a_value_that_seems_random_is_a_credential_under_any_name() {
        let kept = format!(
            "https://h/?ref={}&file=hip-6.4.1-x86_64.tar.gz&at=20260102030405060",
            "a1".repeat(20)
        );
        let text = format!("{kept}&code=x-Zq81hTb0PmW4vKc7&9fLq2Xw7Rt5Yb3Nd");
        assert_eq!(redact_credentials(&text), format!("{kept}&code=***&***"));
    }

    #[test]
    fn the_digest_tells_two_queries_apart() {
        let [one, two] = ["http://h/?id=1", "http://h/?id=2"].map(redact_with_digest);
        assert!(one != two && one.starts_with("http://h/?id=***#"));
        assert_eq!(redact_with_digest(&one), one);
    }
}
