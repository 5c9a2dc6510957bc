//! What a repository's `.lfsconfig` says: which files to fetch, and from where.

use std::collections::HashMap;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use super::GitError;
use crate::model::TreePath;

const CLASSES: [(&str, &str); 7] = [
    ("[:alnum:]", "0-9A-Za-z"),
    ("[:alpha:]", "A-Za-z"),
    ("[:digit:]", "0-9"),
    ("[:lower:]", "a-z"),
    ("[:space:]", " \t\r\n"),
    ("[:upper:]", "A-Z"),
    ("[:xdigit:]", "0-9A-Fa-f"),
];

#[derive(Default)]
pub struct LfsConfig {
    pub server: Option<String>,
    include: Option<GlobSet>,
    exclude: Option<GlobSet>,
}

impl LfsConfig {
    pub fn new(settings: &HashMap<String, String>) -> Result<Self, GitError> {
        let setting = |name| settings.get(name).filter(|value| !value.trim().is_empty());
        let patterns = |name| {
            let set = setting(name).map(|list| parse_patterns(list)).transpose();
            set.map_err(|error| GitError::LfsPattern { name, problem: error.kind().to_string() })
        };
        Ok(Self {
            server: setting("lfs.url").or(setting("remote.origin.lfsurl")).cloned(),
            include: patterns("lfs.fetchinclude")?,
            exclude: patterns("lfs.fetchexclude")?,
        })
    }

    /// A file that is not fetched stays a pointer.
    pub fn fetches(&self, path: &TreePath) -> bool {
        let matches = |set: &GlobSet| path.and_ancestors().any(|it| set.is_match(it.as_path()));
        self.include.as_ref().is_none_or(matches) && !self.exclude.as_ref().is_some_and(matches)
    }
}

/// Commas separate patterns like those of `.gitignore`, but a last slash and `!` mean nothing.
fn parse_patterns(list: &str) -> Result<GlobSet, globset::Error> {
    let mut set = GlobSetBuilder::new();
    for pattern in list.split(',').map(|it| to_glob(it.trim())) {
        let pattern = pattern.strip_suffix('/').unwrap_or(&pattern);
        let glob = match pattern.contains('/') {
            true => pattern.trim_start_matches('/').to_owned(),
            false if pattern.is_empty() => continue,
            false => format!("**/{pattern}"),
        };
        set.add(GlobBuilder::new(&glob).literal_separator(true).backslash_escape(true).build()?);
    }
    set.build()
}

fn to_glob(pattern: &str) -> String {
    let (mut glob, mut rest) = (String::new(), pattern.chars().peekable());
    while let Some(character) = rest.next() {
        match character {
            '{' | '}' => glob.extend(['\\', character]),
            '\\' => match rest.next_if(|it| r"\[]*?#".contains(*it)) {
                Some(escaped) => glob.extend(['\\', escaped]),
                // As Windows writes a path.
                None => glob.push('/'),
            },
            _ => glob.push(character),
        }
    }
    CLASSES.iter().fold(glob, |glob, (name, range)| glob.replace(name, range))
}
