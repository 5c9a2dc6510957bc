//! A commit's author, date and message, as the head of a patch in `git format-patch`'s form.

use jiff::Timestamp;
use jiff::fmt::rfc2822;
use jiff::tz::{Offset, TimeZone};
use mail_parser::MessageParser;

const FIRST_LINE: &str = "From 0000000000000000000000000000000000000000 Mon Sep 17 00:00:00 2001";
const DIFF_SYNTAX: [&str; 4] = ["diff --git ", "--- ", "+++ ", "@@ -"];

/// What the text above a patch's diff says. A plain diff has at most a `body`.
#[derive(Debug, Default, PartialEq)]
pub struct Mail {
    /// The name, and the e-mail address.
    pub author: Option<(String, String)>,
    /// Seconds since 1970, and the zone's offset in minutes.
    pub date: Option<(i64, i32)>,
    pub subject: Option<String>,
    pub body: String,
}

impl Mail {
    /// Follows `git am --keep-non-patch`.
    pub fn parse(patch: &[u8]) -> Self {
        let lines = patch.split_inclusive(|&byte| byte == b'\n');
        let lines = Vec::from_iter(lines.take_while(|line| !ends_message(line)));
        let mut rest = &lines[..];
        if let [first, later @ ..] = rest
            && first.starts_with(b"From ")
        {
            rest = later;
        }
        let mut mail = Self::default();
        mail.take_headers(&mut rest, is_header);
        // The sender of another person's patch repeats these headers at the top of the body.
        let repeated = [&b"From: "[..], b"Subject: ", b"Date: "];
        mail.take_headers(&mut rest, |line| repeated.iter().any(|name| line.starts_with(name)));
        mail.body = String::from_utf8_lossy(&rest.concat()).into_owned();
        mail
    }

    /// Reads the headers that `lines` start with, and skips the blank lines after them.
    fn take_headers(&mut self, lines: &mut &[&[u8]], is_header: impl Fn(&[u8]) -> bool) {
        let is_blank = |line: &[u8]| line.trim_ascii().is_empty();
        let belongs = |&(index, line): &(usize, &&[u8])| {
            is_header(line) || index > 0 && matches!(line, [b' ' | b'\t', ..]) && !is_blank(line)
        };
        let (headers, rest) = lines.split_at(lines.iter().enumerate().take_while(belongs).count());
        *lines = &rest[rest.iter().take_while(|line| is_blank(line)).count()..];

        let text = [&headers.concat()[..], b"\n"].concat();
        let Some(parsed) = MessageParser::new().parse_headers(&text) else { return };
        let author = parsed.from().and_then(|all| {
            let (name, email) = all.iter().find_map(|it| Some((it.name(), it.address()?)))?;
            Some((name.unwrap_or(email).to_owned(), email.to_owned()))
        });
        let date = parsed.header_raw("Date").and_then(|it| rfc2822::parse(it.trim()).ok());
        let date = date.map(|it| (it.timestamp().as_second(), it.offset().seconds() / 60));
        self.author = author.or(self.author.take());
        self.date = date.filter(|(seconds, _)| *seconds > 0).or(self.date);
        self.subject = parsed.subject().map(without_prefixes).or(self.subject.take());
    }

    pub fn of_commit(commit: &git2::Commit<'_>) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let author = commit.author();
        Self {
            author: Some((text(author.name_bytes()), text(author.email_bytes()))),
            date: Some((author.when().seconds(), author.when().offset_minutes())),
            subject: Some(subject_of(commit)),
            body: text(commit.body_bytes().unwrap_or_default()),
        }
    }

    /// Everything of a patch but its diff. Headers are in UTF-8, as `git format-patch` writes them
    /// with `--no-encode-email-headers`.
    pub fn to_text(&self) -> String {
        let mut text = format!("{FIRST_LINE}\n");
        if let Some((name, email)) = &self.author {
            text += &format!("From: {} <{email}>\n", quoted_name(name));
        }
        if let Some(date) = self.date.and_then(date_text) {
            text += &format!("Date: {date}\n");
        }
        text += &format!("Subject: [PATCH] {}\n", self.subject.as_deref().unwrap_or_default());
        if !text.is_ascii() || !self.body.is_ascii() {
            text += "MIME-Version: 1.0\nContent-Type: text/plain; charset=UTF-8\n";
            text += "Content-Transfer-Encoding: 8bit\n";
        }
        text += "\n";
        for line in self.body.lines() {
            // A diff in the message would be applied with the commit's own diff.
            let is_diff = DIFF_SYNTAX.iter().any(|start| line.trim_start().starts_with(start));
            text += &format!("{}{line}\n", if is_diff { "> " } else { "" });
        }
        text + "\n"
    }
}

pub fn subject_of(commit: &git2::Commit<'_>) -> String {
    String::from_utf8_lossy(commit.summary_bytes().unwrap_or_default()).into_owned()
}

/// The lines at which `git am` takes the diff, or its statistics, to begin.
fn ends_message(line: &[u8]) -> bool {
    match line.strip_prefix(b"---") {
        Some([b' ', next, ..]) if !next.is_ascii_whitespace() => true,
        Some(rest) => rest.trim_ascii().is_empty(),
        None => line.starts_with(b"diff -") || line.starts_with(b"Index: "),
    }
}

fn is_header(line: &[u8]) -> bool {
    let name = line.iter().take_while(|&&byte| byte.is_ascii_graphic() && byte != b':').count();
    name > 0 && line.get(name) == Some(&b':')
}

/// Removes a leading `Re:` or `[PATCH v2 1/3]`. Another bracket, such as `[ROCm]`, stays.
fn without_prefixes(subject: &str) -> String {
    let (mut kept, mut rest) = (String::new(), subject.trim());
    loop {
        if rest.get(..3).is_some_and(|it| it.eq_ignore_ascii_case("re:")) {
            rest = rest[3..].trim_start();
        } else if let Some(end) = rest.find(']').filter(|_| rest.starts_with('[')) {
            let (tag, after) = rest.split_at(rest.len() - rest[end + 1..].trim_start().len());
            kept += if tag.contains("PATCH") { "" } else { tag };
            rest = after;
        } else {
            return Vec::from_iter((kept + rest).split_whitespace()).join(" ");
        }
    }
}

/// RFC 5322 asks for quotes around a name that has one of its special characters.
fn quoted_name(name: &str) -> String {
    match name.contains(|it| "()<>[]:;@,.\"\\".contains(it)) {
        true => format!("\"{}\"", name.replace('\\', "\\\\").replace('"', "\\\"")),
        false => name.to_owned(),
    }
}

fn date_text((seconds, minutes): (i64, i32)) -> Option<String> {
    let zone = TimeZone::fixed(Offset::from_seconds(minutes.checked_mul(60)?).ok()?);
    rfc2822::to_string(&Timestamp::from_second(seconds).ok()?.to_zoned(zone)).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    const DIFF: &str = "--- a/f\n+++ b/f\n@@ -1 +1 @@\n-a\n+b\n";

    fn parse(head: &str) -> Mail {
        Mail::parse(format!("{head}{DIFF}").as_bytes())
    }

    #[test]
    fn encoded_and_folded_headers_are_decoded() {
        let mail = parse(
            "From 1234 Mon Sep 17 00:00:00 2001\nFrom: =?UTF-8?q?Zo=C3=AB?= <z@example.org>\n\
             Date: Thu, 1 Jan 1970 02:00:00 +0130\nSubject: [PATCH v2 1/3] [ROCm] Fix\n it\n\n\
             Why: so.\n---\n f | 2 +-\n\n",
        );
        let expected = Mail {
            author: Some(("Zoë".into(), "z@example.org".into())),
            date: Some((1800, 90)),
            subject: Some("[ROCm] Fix it".into()),
            body: "Why: so.\n".into(),
        };
        assert_eq!(mail, expected);
    }

    #[test]
    fn a_header_in_the_body_overrides_the_senders() {
        let mail =
            parse("From: S <s@example.org>\nSubject: Fix\n\nFrom: A <a@example.org>\n\nWhy\n");
        assert_eq!(mail.author, Some(("A".into(), "a@example.org".into())));
        assert_eq!((mail.subject.as_deref(), &*mail.body), (Some("Fix"), "Why\n"));
    }

    #[test]
    fn a_plain_diff_has_only_its_prose() {
        assert_eq!(parse(""), Mail::default());
        assert_eq!(parse("Just so.\n"), Mail { body: "Just so.\n".into(), ..Mail::default() });
    }

    #[test]
    fn what_is_written_is_read_back() {
        let mail = Mail {
            author: Some(("Zoë \"Z\" O., Jr".into(), "z@example.org".into())),
            date: Some((1_700_000_000, -210)),
            subject: Some("[tag] Fix é".into()),
            body: "One\n\nTwo\n\n".into(),
        };
        let read = parse(&mail.to_text());
        assert_eq!(read, Mail { body: format!("{}\n", mail.body), ..mail });
    }
}
