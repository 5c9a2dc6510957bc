//! apt repositories: those that a recipe names, and those of a root file system.

use serde::{Deserialize, Serialize};
use url::Url;

use crate::model::{Entry, Tree, TreePath};
use crate::store::{Store, StoreError};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Repository {
    pub url: Url,
    pub suite: String,
    pub components: Vec<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unsigned: bool,
}

/// A repository with the keys that may sign it. If `keys` is empty, any of the common keys may.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct SignedRepository {
    pub url: Url,
    /// The suite and the components.
    pub words: String,
    pub is_unsigned: bool,
    pub keys: Vec<Vec<u8>>,
}

/// The repositories whose package lists apt reads.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Archives {
    pub debian_suites: Vec<String>,
    /// Whether to list Debian's source packages, and not its binary ones.
    pub is_for_sources: bool,
    pub others: Vec<SignedRepository>,
    pub common_keys: Vec<Vec<u8>>,
}

impl Repository {
    pub fn signed_by(&self, keys: Vec<Vec<u8>>) -> SignedRepository {
        let words = [std::slice::from_ref(&self.suite), &self.components].concat().join(" ");
        SignedRepository { url: self.url.clone(), words, is_unsigned: self.unsigned, keys }
    }
}

/// A root file system with dpkg and apt.
pub struct Root<'a> {
    pub store: &'a Store,
    pub tree: Tree,
}

impl Root<'_> {
    pub fn read(&self, path: &str) -> Result<Option<Vec<u8>>, StoreError> {
        let place = TreePath::parse(path).ok().and_then(|path| self.tree.resolve(&path));
        match place.and_then(|place| self.tree.get(&place)) {
            Some(Entry::File(blob)) => self.store.blobs.read(blob).map(Some),
            _ => Ok(None),
        }
    }

    /// Reads `/etc/apt/NAME`, and the files in `NAME.d` that have one of `endings`.
    fn read_with_parts(&self, name: &str, endings: &[&str]) -> Result<Vec<Vec<u8>>, StoreError> {
        let folder = TreePath::parse(format!("etc/apt/{name}.d")).unwrap_or_default();
        let parts = self.tree.below(&folder).map(|(path, _)| path.to_string());
        let parts = parts.filter(|path| endings.iter().any(|ending| path.ends_with(ending)));
        let paths = std::iter::once(format!("etc/apt/{name}")).chain(parts);
        paths.filter_map(|path| self.read(&path).transpose()).collect()
    }

    pub fn common_keys(&self) -> Result<Vec<Vec<u8>>, StoreError> {
        self.read_with_parts("trusted.gpg", &[".gpg", ".asc"])
    }

    pub fn preferences(&self) -> Result<String, StoreError> {
        Ok(String::from_utf8_lossy(&self.read_with_parts("preferences", &[""])?.join(&b"\n\n"[..]))
            .into_owned())
    }

    pub fn repositories(&self) -> Result<Vec<SignedRepository>, StoreError> {
        let mut repositories = Vec::new();
        for file in self.read_with_parts("sources.list", &[".list", ".sources"])? {
            for (repository, signed_by) in parse(&String::from_utf8_lossy(&file)) {
                let keys = match signed_by.contains("-----BEGIN") {
                    true => vec![signed_by.into_bytes()],
                    false => (signed_by.split([',', ' ', '\n']).filter(|it| it.starts_with('/')))
                        .filter_map(|path| self.read(path).transpose())
                        .collect::<Result<_, _>>()?,
                };
                repositories.push(repository.signed_by(keys));
            }
        }
        Ok(repositories)
    }
}

/// The value of a field of a deb822 stanza, with its continuation lines.
pub fn field(stanza: &str, name: &str) -> Option<String> {
    let is_start =
        |line: &str| line.split_once(':').is_some_and(|(it, _)| it.eq_ignore_ascii_case(name));
    let mut lines = stanza.lines().filter(|it| !it.starts_with('#')).skip_while(|it| !is_start(it));
    let first = lines.next()?.split_once(':')?.1;
    let rest = lines.take_while(|line| line.starts_with([' ', '\t']));
    let lines =
        std::iter::once(first).chain(rest).map(str::trim).map(|it| if it == "." { "" } else { it });
    Some(lines.collect::<Vec<_>>().join("\n").trim().to_owned())
}

/// The binary repositories for amd64 in either of apt's formats, each with its `Signed-By`.
fn parse(text: &str) -> Vec<(Repository, String)> {
    let one_liners: Vec<_> = text.lines().filter_map(as_stanza).collect();
    let mut repositories = Vec::new();
    for stanza in text.split("\n\n").chain(one_liners.iter().map(String::as_str)) {
        let words = |name| -> Vec<String> {
            let value = field(stanza, name).unwrap_or_default();
            value
                .split([' ', '\t', '\n', ','])
                .filter(|it| !it.is_empty())
                .map(str::to_owned)
                .collect()
        };
        let has = |name, word: &str| words(name).iter().any(|it| it == word);
        let is_ours = words("Architectures").is_empty() || has("Architectures", "amd64");
        if !has("Types", "deb") || has("Enabled", "no") || !is_ours {
            continue;
        }
        // A `file:` repository is inside the image, where the host's apt cannot read it.
        let urls = words("URIs").into_iter().filter(|it| it.starts_with("http"));
        for url in urls.filter_map(|it| it.parse::<Url>().ok()) {
            repositories.extend(words("Suites").into_iter().map(|suite| {
                let (components, unsigned) = (words("Components"), has("Trusted", "yes"));
                let signed_by = field(stanza, "Signed-By").unwrap_or_default();
                (Repository { url: url.clone(), suite, components, unsigned }, signed_by)
            }));
        }
    }
    repositories
}

fn as_stanza(line: &str) -> Option<String> {
    let rest =
        line.split('#').next()?.trim().strip_prefix("deb")?.strip_prefix([' ', '\t'])?.trim_start();
    let (options, rest) =
        rest.strip_prefix('[').map_or(Some(("", rest)), |it| it.split_once(']'))?;
    let mut words = rest.split_whitespace();
    let (url, suite, components) = (words.next()?, words.next()?, Vec::from_iter(words).join(" "));
    let options = options.split_whitespace().filter_map(|it| it.split_once('='));
    let fields = options.map(|(name, value)| {
        format!("{}: {value}\n", if name == "arch" { "Architectures" } else { name })
    });
    Some(
        format!("Types: deb\nURIs: {url}\nSuites: {suite}\nComponents: {components}\n")
            + &String::from_iter(fields),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_of_apts_formats_are_read() {
        let shown = |text| -> Vec<String> {
            let line = |(it, key): (Repository, String)| {
                format!("{} {} {} {key}", it.url, it.signed_by(vec![]).words, it.unsigned)
            };
            parse(text).into_iter().map(line).collect()
        };
        let list = "# deb http://a/ no main\ndeb [arch=amd64,i386 signed-by=/k.gpg] http://a/x one main extra # why\n\
            deb-src http://a/x one main\ndeb [arch=arm64] http://a/y one main\ndeb [ trusted=yes ] http://b/ ./\n";
        assert_eq!(shown(list), ["http://a/x one main extra false /k.gpg", "http://b/ ./ true "]);
        let stanzas = "Types: deb deb-src\n# why\nURIs: http://a/\nSuites: one two\nComponents: main\nSigned-By:\n K\n .\n L\n\n\
            Types: deb\nURIs: http://b/\nSuites: one\nEnabled: no\n";
        assert_eq!(
            shown(stanzas),
            ["http://a/ one main false K\n\nL", "http://a/ two main false K\n\nL"]
        );
    }
}
