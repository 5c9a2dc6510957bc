//! A lock's contents: each question with its answer, and their form in TOML.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use toml::Spanned;
use url::Url;

use super::facts;
use super::query::{Answer, DebsKey, Query};
use super::sealed::Seal;
use crate::model::{ArchSet, DebPin, Sha256, TreePath};
use crate::recipe::error::InputError;
use crate::recipe::target::Target;
use crate::recipe::text::TextFile;
use crate::source::debian::{Packages, Question};

const FORMAT: u32 = 1;
const HEADING: &str = "# Written by rdrv. `rdrv update` asks these questions again.\n\n";
pub const DAMAGED_HINT: &str =
    "restore it from version control, or delete it to lock everything anew";
const MERGE_HINT: &str = " by taking one side whole; the next run adds what it lacks";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Lock {
    pub answers: BTreeMap<Query, Answer>,
    /// The questions that are written sealed. Until a recipe asks a sealed question, `answers`
    /// holds it as a [`Query::Sealed`], as the file does.
    pub sealed: BTreeSet<Query>,
}

#[derive(Deserialize)]
struct Versioned {
    format: Spanned<u32>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored {
    format: u32,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    url: Vec<Spanned<StoredUrl>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    debs: Vec<Spanned<StoredDebs>>,
    #[serde(default, skip_serializing)]
    fact: Vec<Spanned<toml::Table>>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct StoredUrl {
    url: Url,
    sha256: Sha256,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct StoredDebs {
    name: String,
    on: Option<String>,
    /// Detects a file that was truncated between two pins.
    count: usize,
    question: Question,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pin: Vec<StoredPin>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct StoredPin {
    name: String,
    version: String,
    archive: Option<Url>,
    path: String,
    size: u64,
    sha256: Sha256,
}

impl Lock {
    /// Decrypts the answer to `query`, if it is sealed. `None` if the sealed text is damaged.
    pub fn unseal(&mut self, query: &Query) -> Option<()> {
        let is_sealed = |query: &Query| matches!(query, Query::Sealed { .. });
        if self.answers.contains_key(query) || !self.answers.keys().any(is_sealed) {
            return Some(());
        }
        let seal = Seal::of(query);
        let Some(Answer::Fact(sealed)) = self.answers.get(&seal.query) else { return Some(()) };
        let text = TextFile::decode(String::new(), &seal.decrypt(sealed.as_str()?)?).ok()?;
        let answer = Self::parse(&text).ok()?.answers.remove(query)?;
        self.answers.remove(&seal.query);
        self.answers.insert(query.clone(), answer);
        self.sealed.insert(query.clone());
        Some(())
    }

    /// Gives `secret` the answer to `plain`, if it has none: another target may have made the same
    /// choice, or an earlier rdrv.
    pub fn inherit(&mut self, plain: &Query, secret: &Query) {
        if self.unseal(secret).is_some()
            && !self.answers.contains_key(secret)
            && let Some(answer) = self.answers.get(plain).cloned()
        {
            self.answers.insert(secret.clone(), answer);
            self.sealed.insert(secret.clone());
        }
    }

    /// The answers as the file holds them, with the sealed ones encrypted.
    fn with_seals(&self) -> BTreeMap<Query, Answer> {
        let close = |(query, answer): (Query, Answer)| {
            if !self.sealed.contains(&query) {
                return (query, answer);
            }
            let seal = Seal::of(&query);
            let text = seal.encrypt(to_text(&[(query, answer)].into()));
            (seal.query, Answer::Fact(text.into()))
        };
        self.answers.clone().into_iter().map(close).collect()
    }

    /// Where both locks answer a question, `other` wins.
    pub fn merge(&mut self, other: Self) {
        self.answers = self.with_seals();
        self.sealed.clear();
        self.answers.extend(other.with_seals());
    }

    /// Records the targets that combine several arches. `update` can enumerate single arches, but
    /// not their combinations.
    pub fn note_combinations(&mut self, targets: &[Target]) {
        for Target { name, arch } in targets {
            if let Some(arches) = arch.as_ref().filter(|it| it.iter().count() > 1) {
                let query = Query::Combination { target: name.clone(), arches: arches.to_string() };
                self.answers.insert(query, Answer::Fact(true.into()));
            }
        }
    }

    pub fn combinations_of(&self, name: &str) -> impl Iterator<Item = ArchSet> {
        self.answers.keys().filter_map(move |query| match query {
            Query::Combination { target, arches } if target == name => arches.parse().ok(),
            _ => None,
        })
    }

    pub fn parse(file: &TextFile) -> Result<Self, InputError> {
        let stored = file.parse_toml::<Stored>(DAMAGED_HINT, MERGE_HINT);
        if !stored.as_ref().is_ok_and(|stored| stored.format == FORMAT) {
            let Versioned { format } = file.parse_toml(DAMAGED_HINT, MERGE_HINT)?;
            if *format.get_ref() != FORMAT {
                let message = format!(
                    "`{}` has format {format}, and this rdrv reads format {FORMAT}",
                    file.name
                );
                return Err(
                    InputError::new(message, "upgrade rdrv").at([file.locate(format.span().start)])
                );
            }
        }
        let (stored, mut lock) = (stored?, Self::default());
        let damaged = |at: usize, problem: &str| {
            InputError::new(format!("`{}` is damaged: {problem}", file.name), DAMAGED_HINT)
                .at([file.locate(at)])
        };
        let mut add = |at: usize, query: Query, answer: Answer| match lock.answers.get(&query) {
            Some(other) if *other != answer => {
                Err(damaged(at, "it has two different answers to one question"))
            }
            _ => Ok(_ = lock.answers.insert(query, answer)),
        };
        for entry in stored.url {
            let (at, StoredUrl { url, sha256 }) = (entry.span().start, entry.into_inner());
            add(at, Query::Checksum(url).redacted(), Answer::Checksum(sha256))?;
        }
        for entry in stored.debs {
            let (at, StoredDebs { name, on, count, question, pin }) =
                (entry.span().start, entry.into_inner());
            let packages: Option<Packages> = pin.into_iter().map(StoredPin::checked).collect();
            let packages =
                packages.ok_or_else(|| damaged(at, "a package has an impossible name or path"))?;
            if packages.len() != count {
                return Err(damaged(
                    at,
                    &format!("`{name}` should have {count} packages, and has {}", packages.len()),
                ));
            }
            add(at, Query::Debs(DebsKey { name, question, on }), Answer::Debs(packages))?;
        }
        for entry in stored.fact {
            let at = entry.span().start;
            let (query, value) =
                facts::parse(entry.into_inner()).map_err(|problem| damaged(at, &problem))?;
            add(at, query.redacted(), Answer::Fact(value))?;
        }
        Ok(lock)
    }

    pub fn to_text(&self) -> String {
        format!("{HEADING}{}", to_text(&self.with_seals()))
    }
}

fn to_text(answers: &BTreeMap<Query, Answer>) -> String {
    let (mut url, mut debs, mut facts) = (Vec::new(), Vec::new(), String::new());
    for entry in answers {
        match entry {
            (Query::Checksum(address), &Answer::Checksum(sha256)) => {
                url.push(Spanned::new(0..0, StoredUrl { url: address.clone(), sha256 }));
            }
            (Query::Debs(key), Answer::Debs(packages)) => {
                let DebsKey { name, question, on } = key.clone();
                let pin = packages.iter().map(StoredPin::new).collect();
                debs.push(Spanned::new(
                    0..0,
                    StoredDebs { name, on, count: packages.len(), question, pin },
                ));
            }
            (query, Answer::Fact(value)) => facts += &facts::to_text(query, value),
            _ => {}
        }
    }
    let stored = Stored { format: FORMAT, url, debs, fact: Vec::new() };
    let tables = toml::to_string_pretty(&stored).expect("a lock holds only what TOML can");
    tables + &facts
}

impl StoredPin {
    fn new((name, pin): (&String, &DebPin)) -> Self {
        let DebPin { version, sha256, size, path, archive } = pin;
        Self {
            name: name.clone(),
            version: version.clone(),
            archive: archive.clone(),
            path: path.to_string(),
            size: *size,
            sha256: *sha256,
        }
    }

    fn checked(self) -> Option<(String, DebPin)> {
        let Self { name, version, archive, path, size, sha256 } = self;
        let is_word = |text: &str| {
            !text.is_empty()
                && text.chars().all(|c| c.is_ascii_alphanumeric() || "+-.:~".contains(c))
        };
        let path = TreePath::parse(path).ok().filter(|_| is_word(&name) && is_word(&version))?;
        Some((name, DebPin { version, sha256, size, path, archive }))
    }
}
