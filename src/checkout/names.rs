//! Naming the files of a series of patches.

const MAX_SLUG_LENGTH: usize = 52;

/// A patch that is about to be saved.
pub struct Candidate<'a> {
    pub subject: &'a str,
    /// The patch's existing name in this folder, if it has one.
    pub name: Option<String>,
}

/// Names that sort as the patches do. Existing names are kept if they sort correctly.
pub fn in_order(patches: &[Candidate<'_>], ending: &str) -> Vec<String> {
    let names = keeping_names(patches, ending);
    if names.is_sorted_by(|a, b| a < b) {
        return names;
    }
    (1..).zip(patches).map(|(number, patch)| numbered(number, patch.subject, ending)).collect()
}

/// Keeps existing names, and numbers new patches from the highest existing number on.
pub fn keeping_names(patches: &[Candidate<'_>], ending: &str) -> Vec<String> {
    let number =
        |name: &String| name.split(|c: char| !c.is_ascii_digit()).next()?.parse::<u32>().ok();
    let highest = patches.iter().filter_map(|patch| number(patch.name.as_ref()?)).max();
    let mut last = u64::from(highest.unwrap_or(0));
    let name = |patch: &Candidate<'_>| {
        patch.name.clone().unwrap_or_else(|| {
            last += 1;
            numbered(last, patch.subject, ending)
        })
    };
    patches.iter().map(name).collect()
}

/// As `git format-patch` does.
fn numbered(number: u64, subject: &str, ending: &str) -> String {
    let words = subject.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let mut slug = Vec::from_iter(words.filter(|word| !word.is_empty())).join("-");
    slug.truncate(MAX_SLUG_LENGTH);
    format!("{}{ending}", format!("{number:04}-{slug}").trim_end_matches('-'))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn named(patches: &[(&'static str, Option<&str>)]) -> Vec<String> {
        let candidate = |&(subject, name): &(_, Option<&str>)| Candidate {
            subject,
            name: name.map(str::to_owned),
        };
        in_order(&Vec::from_iter(patches.iter().map(candidate)), ".patch")
    }

    #[test]
    fn names_stay_until_the_order_changes() {
        assert_eq!(
            named(&[("a", Some("0007-old.patch")), ("Fix ../x: é", None)]),
            ["0007-old.patch", "0008-Fix-x.patch"]
        );
        assert_eq!(
            named(&[("new", None), ("a", Some("0001-a.patch"))]),
            ["0001-new.patch", "0002-a.patch"]
        );
        assert_eq!(
            named(&[("fix", Some("fix.patch")), ("é", None)]),
            ["0001-fix.patch", "0002.patch"]
        );
    }
}
