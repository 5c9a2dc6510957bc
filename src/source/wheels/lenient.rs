//! Requirements and version ranges as old wheels spell them. pip took these until 24.1, and uv
//! still does.

use std::sync::LazyLock;

use pep508_rs::Requirement;
use pep508_rs::pep440_rs::VersionSpecifiers;
use regex::Regex;
use url::Url;

/// Patterns with their replacements, in the order in which they are applied.
const REPAIRS: [(&str, &str); 9] = [
    // >= '2.7'
    (r#"['"]"#, ""),
    // >=1.0<2.0
    (r"([0-9*])\s*([<>]|[=~!]=)", "$1,$2"),
    // !=~5.0
    (r"!=\s*~([0-9.]+)", "!=$1.*"),
    // !=3.0*
    (r"([0-9])\*", "$1.*"),
    // >=1.4.*
    (r"([<>]=?\s*[0-9.]+)\.\*", "$1"),
    // >dev
    (r"(>=?)\s*dev", "${1}0.dev"),
    // >=9.0a1.0
    (r"([0-9]\.?(?:a|b|rc|post|dev)[0-9]+)\.0\b", "$1"),
    // >=3.6,
    (r",\s*(\)?)\s*$", "$1"),
    // name ()
    (r"\(\s*\)", ""),
];

pub fn requirement(text: &str) -> Option<Requirement<Url>> {
    // Only the part before the marker is repaired, since markers need their quotes.
    let (head, marker) = text.split_at(text.find(';').unwrap_or(text.len()));
    let (name, versions) = head.split_at(head.find(|c| "(<>=~!".contains(c)).unwrap_or(head.len()));
    let repair = || format!("{}{}{marker}", name.replace(['\'', '"'], ""), repaired(versions));
    text.parse().or_else(|_| repair().parse()).ok()
}

pub fn specifiers(text: &str) -> Option<VersionSpecifiers> {
    text.parse().or_else(|_| repaired(text).parse()).ok()
}

fn repaired(text: &str) -> String {
    static COMPILED: LazyLock<[(Regex, &str); REPAIRS.len()]> = LazyLock::new(|| {
        REPAIRS.map(|(pattern, with)| (Regex::new(pattern).expect("the pattern is valid"), with))
    });
    let repair = |text: String, (pattern, with): &(Regex, &str)| {
        pattern.replace_all(&text, *with).into_owned()
    };
    COMPILED.iter().fold(text.to_owned(), repair)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn old_spellings_mean_what_their_authors_meant() {
        for (old, new) in [
            ("a (>=1.4.*)", "a>=1.4"),
            ("a>2.*,<=3.1.*,!=2.5.*", "a>2,<=3.1,!=2.5.*"),
            ("a (>=1.0<2.0)", "a>=1.0,<2.0"),
            ("a >=1.0 !=1.5", "a>=1.0,!=1.5"),
            ("a2>=1.*", "a2>=1"),
            ("a2[b]>=1.*", "a2[b]>=1"),
            ("a!=~4.1", "a!=4.1.*"),
            ("a!=3.0*,!=3.1*", "a!=3.0.*,!=3.1.*"),
            ("a (>=3.6,)", "a>=3.6"),
            ("a>=1,<2',", "a>=1,<2"),
            ("a (>dev)", "a>0.dev0"),
            ("a>=2.0rc1.0", "a>=2.0rc1"),
            ("a ()", "a"),
            ("a>='2' ; extra == 'b'", "a>=2; extra == 'b'"),
        ] {
            assert_eq!(requirement(old), Some(new.parse().unwrap()), "{old}");
        }
        assert_eq!(specifiers(">=3.6.*,"), Some(">=3.6".parse().unwrap()));
        assert_eq!(requirement("a>=one"), None);
    }
}
