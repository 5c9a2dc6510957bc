//! Where a `find` looks for attributes.

use std::ffi::OsString;
use std::path::Path;

use crate::model::Sought;

const RUNNING: [&str; 4] = ["-exec", "-execdir", "-ok", "-okdir"];

/// Each folder with what is sought in it. `words` are the arguments of `find`.
pub fn searches(words: &[OsString]) -> Vec<(&Path, Sought)> {
    let operands = words.iter().skip_while(|&it| ["-H", "-L", "-P"].iter().any(|name| it == name));
    let starts_expression =
        |word: &OsString| word == "!" || word == "(" || word.as_encoded_bytes().starts_with(b"-");
    let mut folders =
        Vec::from_iter(operands.take_while(|it| !starts_expression(it)).map(Path::new));
    if folders.is_empty() {
        folders.push(Path::new("."));
    }
    let words = Vec::from_iter(words.iter().map(|it| it.to_str().unwrap_or_default()));
    sought_by(&words).flat_map(|sought| folders.iter().map(move |&it| (it, sought))).collect()
}

pub fn crosses_mounts(words: &[OsString]) -> bool {
    !words.iter().any(|it| it == "-xdev" || it == "-mount")
}

fn sought_by<'a>(words: &'a [&str]) -> impl Iterator<Item = Sought> + 'a {
    // `! -user app -exec chown app {} +` finds too many files, which does no harm.
    let does_more_than_chown = |[action, program]: &[&str; 2]| {
        RUNNING.contains(action) && !["chown", "chgrp"].iter().any(|it| program.ends_with(it))
    };
    let must_be_exact =
        words.contains(&"-delete") || words.array_windows().any(does_more_than_chown);
    words.iter().enumerate().filter_map(move |(at, name)| {
        let value = words.get(at + 1).copied().unwrap_or_default();
        let sought = Sought::by_test(name, value)?;
        let is_negated = matches!(words[..at], [.., "!" | "-not"]);
        (must_be_exact || !is_negated || !sought.finds_all_if_negated(value)).then_some(sought)
    })
}
