//! File names and dates, as headers write them.

use std::sync::LazyLock;

use regex::bytes::Regex;

pub type Name = Vec<u8>;

/// What follows `--- ` or `+++ `.
pub struct Label {
    /// With its leading folder. `None` for `/dev/null`.
    pub name: Option<Name>,
    pub date: Date,
    /// Whether the name holds a space, and neither quotes nor a tab show where it ends.
    pub has_ambiguous_end: bool,
}

/// `diff -N` dates a missing file at the epoch, in local time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Date {
    Epoch,
    /// Within a day of it, or written without a zone. Only GNU patch takes this for the epoch.
    NearEpoch,
    Other,
}

impl Label {
    pub fn parse(text: &[u8]) -> Self {
        // What is left of a date when its tab has become spaces.
        static SPACED_DATE: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?-u) +(\d\d)?\d\d-\d\d-\d\d( \d\d:\d\d:\d\d(\.\d+)?)?( [-+]\d\d:?\d\d)?$")
                .expect("it is valid")
        });
        let (name, rest, has_ambiguous_end) = if let Some((name, rest)) = unquote(text) {
            (name, rest, false)
        } else if let Some(tab) = memchr::memchr(b'\t', text) {
            (text[..tab].to_vec(), &text[tab..], false)
        } else {
            let end = SPACED_DATE.find(text).map_or(text.len(), |date| date.start());
            (text[..end].to_vec(), &text[end..], text[..end].contains(&b' '))
        };
        let is_null = name.split(|&byte| byte == b' ').next() == Some(b"/dev/null");
        Self {
            name: (!is_null).then_some(name),
            date: Date::parse(&String::from_utf8_lossy(rest)),
            has_ambiguous_end: has_ambiguous_end && !is_null,
        }
    }
}

impl Date {
    fn parse(text: &str) -> Self {
        let date = text.trim();
        let instant = ["%Y-%m-%d %H:%M:%S%.f %z", "%Y-%m-%d %H:%M:%S%.f %:z"]
            .iter()
            .find_map(|format| jiff::Timestamp::strptime(format, date).ok());
        let has_words = |words: [&str; 3]| words.iter().all(|it| date.split(' ').any(|w| w == *it));
        if instant == Some(jiff::Timestamp::UNIX_EPOCH) && text.starts_with('\t') {
            Self::Epoch
        } else if date.starts_with("1970-01-01")
            || date.starts_with("1969-12-31")
            || has_words(["Jan", "1", "1970"])
            || has_words(["Dec", "31", "1969"])
        {
            Self::NearEpoch
        } else {
            Self::Other
        }
    }
}

/// As `-p1` does. `None` if there is no leading folder.
pub fn without_folder(name: &[u8]) -> Option<Name> {
    Some(name[memchr::memchr(b'/', name)? + 1..].to_vec()).filter(|rest| !rest.is_empty())
}

/// A name that takes the rest of its line, as after `rename from`.
pub fn whole(text: &[u8]) -> Name {
    unquote(text).map_or_else(|| text.to_vec(), |(name, _)| name)
}

/// Each way to read what follows `diff --git ` as two names. Spaces in them are not quoted.
pub fn pairs(text: &[u8]) -> impl Iterator<Item = (Name, Name)> {
    // Longer than two paths can be, even with every byte escaped.
    const LONGEST: usize = 40_000;
    let text = if text.len() > LONGEST { &[] } else { text };
    memchr::memchr_iter(b' ', text).map(|space| (whole(&text[..space]), whole(&text[space + 1..])))
}

/// Whether what follows `diff --git ` is two names to a reader that ends a bare name at a space.
pub fn is_plain_pair(text: &[u8]) -> bool {
    fn after_name(text: &[u8]) -> &[u8] {
        let bare = || &text[memchr::memchr(b' ', text).unwrap_or(text.len())..];
        unquote(text).map_or_else(bare, |(_, rest)| rest).trim_ascii_start()
    }
    after_name(after_name(text)).is_empty()
}

/// Reads a string as C writes it, and gives what follows it too.
fn unquote(text: &[u8]) -> Option<(Name, &[u8])> {
    let (mut name, mut rest) = (Vec::new(), text.strip_prefix(b"\"")?);
    loop {
        let byte;
        (byte, rest) = match rest {
            [b'"', rest @ ..] => return Some((name, rest)),
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', rest @ ..] => {
                ((a - b'0') << 6 | (b - b'0') << 3 | (c - b'0'), rest)
            }
            [b'\\', letter, rest @ ..] => {
                (b"\x07\x08\t\n\x0b\x0c\r\"\\"[memchr::memchr(*letter, b"abtnvfr\"\\")?], rest)
            }
            [byte, rest @ ..] => (*byte, rest),
            [] => return None,
        };
        name.push(byte);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_ends_at_its_quote_its_tab_or_its_date() {
        for (label, name) in [
            ("\"a/t\\tb \\303\\244\\\"\"\t2020-01-01", "a/t\tb ä\""),
            ("a/two words\t(revision 7)", "a/two words"),
            ("a/two words", "a/two words"),
            ("a/file    2020-02-03 04:05:06.789 +0100", "a/file"),
            ("\"a/unclosed", "\"a/unclosed"),
        ] {
            assert_eq!(Label::parse(label.as_bytes()).name.unwrap(), name.as_bytes());
        }
    }

    #[test]
    fn the_epoch_is_known_in_any_zone() {
        for (date, kind) in [
            ("\t1970-01-01 00:00:00.000000000 +0000", Date::Epoch),
            ("\t1969-12-31 16:00:00 -0800", Date::Epoch),
            ("\t1970-01-01 05:45:00 +05:45", Date::Epoch),
            ("\t1970-01-01 00:00:01.000000000 +0000", Date::NearEpoch),
            ("\tThu Jan  1 01:00:00 1970", Date::NearEpoch),
            ("\t1980-01-01 00:00:00 +0000", Date::Other),
        ] {
            assert_eq!(Date::parse(date), kind, "{date}");
        }
    }
}
