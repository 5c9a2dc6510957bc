//! Naming the files of a series of patches.

const LONGEST_SLUG: usize = 52;

/// A patch that is about to be saved.
pub struct Unnamed<'a> {
    pub subject: &'a str,
    /// The name that it has in this folder already.
    pub name: Option<String>,
}

/// Names that sort as the patches do. Those that they have stay, unless the order forbids it.
pub fn in_order(patches: &[Unnamed<'_>], ending: &str) -> Vec<String> {
    let names = as_they_are(patches, ending);
    if names.is_sorted_by(|a, b| a < b) {
        return names;
    }
    (1..).zip(patches).map(|(number, patch)| numbered(number, patch.subject, ending)).collect()
}

/// New ones are numbered on from the highest number.
pub fn as_they_are(patches: &[Unnamed<'_>], ending: &str) -> Vec<String> {
    let number =
        |name: &String| name.split(|c: char| !c.is_ascii_digit()).next()?.parse::<u32>().ok();
    let highest = patches.iter().filter_map(|patch| number(patch.name.as_ref()?)).max();
    let mut last = u64::from(highest.unwrap_or(0));
    let name = |patch: &Unnamed<'_>| {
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
    slug.truncate(LONGEST_SLUG);
    format!("{}{ending}", format!("{number:04}-{slug}").trim_end_matches('-'))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn named(patches: &[(&'static str, Option<&str>)]) -> Vec<String> {
        let unnamed = |&(subject, name): &(_, Option<&str>)| Unnamed {
            subject,
            name: name.map(str::to_owned),
        };
        in_order(&Vec::from_iter(patches.iter().map(unnamed)), ".patch")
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
