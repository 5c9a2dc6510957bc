//! The questions that a lock can answer.

use std::collections::BTreeMap;

use pep508_rs::PackageName;
use pep508_rs::pep440_rs::Version;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use crate::model::{BlobHash, Key, Sha256, redact_with_digest};
use crate::recipe::project::SHIPPED;
use crate::source::debian::{self, Packages};
use crate::source::wheels::{self, Platform};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(tag = "ask", rename_all = "kebab-case")]
pub enum Query {
    /// What `choose` chose. The arguments are JSON.
    Choice {
        name: String,
        arguments: String,
    },
    /// Not a question. It tells `update` that this combination of arches is in use.
    Combination {
        target: String,
        arches: String,
    },
    Commit {
        url: String,
        r#ref: String,
    },
    /// The commit of an input.
    Input {
        name: String,
        url: String,
        r#ref: String,
    },
    /// The version and the tree of `@rdrv`.
    Recipes,
    Sdist {
        name: PackageName,
        version: Version,
        index: Option<Url>,
    },
    Digest {
        image: String,
    },
    Environment {
        digest: Sha256,
    },
    Text {
        source: Key,
        path: String,
    },
    Paths {
        source: Key,
        patterns: Vec<String>,
    },
    Links {
        url: Url,
    },
    Tarball {
        package: String,
        suite: String,
        component: Option<String>,
    },
    Versions {
        name: PackageName,
        index: Option<Url>,
        #[serde(flatten)]
        platform: Platform,
        sdist: bool,
    },
    Wheels {
        name: String,
        /// As in [`DebsKey`].
        on: Option<String>,
        #[serde(flatten)]
        question: wheels::Question,
    },
    /// Another question and its answer, [encrypted](super::sealed).
    Sealed {
        id: String,
    },
    /// `Checksum` and `Debs` are stored in their own tables of the lock.
    #[serde(skip)]
    Checksum(Url),
    #[serde(skip)]
    Debs(DebsKey),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct DebsKey {
    pub name: String,
    pub question: debian::Question,
    /// A digest of the base and the sets below, so that a change to them invalidates the answer.
    pub on: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Checksum(Sha256),
    Debs(Packages),
    /// Null for "there is no such thing".
    Fact(Value),
}

impl Answer {
    pub fn fact(value: impl Serialize) -> Self {
        Self::Fact(serde_json::to_value(value).expect("an answer has only text as map keys"))
    }
}

/// A tarball's pin, as an answer holds it.
#[derive(Serialize, Deserialize)]
pub struct Tarball {
    pub version: String,
    pub path: String,
    pub size: u64,
    pub sha256: Sha256,
}

/// A digest of all that a set of packages or wheels is installed on top of. `None` if that is nothing.
pub fn digest_of(hashes: impl Iterator<Item = String>) -> Option<String> {
    let all: String = hashes.collect();
    (!all.is_empty()).then(|| format!("{:.16}", BlobHash::of(all.as_bytes())))
}

impl Query {
    /// The form that the lock holds. An address's query string may be a token, so it is hashed.
    pub fn redacted(self) -> Self {
        let hide = |url: Url| Url::parse(&redact_with_digest(url.as_str())).unwrap_or(url);
        match self {
            Self::Checksum(url) => Self::Checksum(hide(url)),
            Self::Links { url } => Self::Links { url: hide(url) },
            Self::Choice { name, arguments } => {
                Self::Choice { name, arguments: redact_with_digest(&arguments).into() }
            }
            other => other,
        }
    }

    /// Whether the answer follows from a pin, so that asking again cannot change it.
    pub fn is_immutable(&self) -> bool {
        matches!(self, Self::Environment { .. } | Self::Text { .. } | Self::Paths { .. })
    }

    /// The name of the input that this pins, if any.
    pub fn input(&self) -> Option<&str> {
        match self {
            Self::Input { name, .. } => Some(name),
            Self::Recipes => Some(SHIPPED),
            _ => None,
        }
    }

    pub fn address(&self) -> Option<&str> {
        match self {
            Self::Checksum(url) | Self::Links { url } => Some(url.as_str()),
            Self::Commit { url: address, .. } | Self::Digest { image: address } => Some(address),
            _ => None,
        }
    }

    /// The answer as `update` shows it: a value for each name.
    pub fn pins(&self, answer: &Answer) -> BTreeMap<String, String> {
        let one = |name: &str, value: String| BTreeMap::from([(name.to_owned(), value)]);
        let fact = match answer {
            Answer::Fact(value) => value,
            _ => &Value::Null,
        };
        match (self, answer) {
            (Self::Checksum(url), Answer::Checksum(sum)) => one(url.as_str(), sum.to_string()),
            (Self::Debs(key), Answer::Debs(packages)) => packages
                .iter()
                .map(|(name, pin)| (format!("{}/{name}", key.name), pin.version.clone()))
                .collect(),
            (Self::Wheels { name, .. }, _) => {
                let pins = fact.as_array().into_iter().flatten();
                pins.map(|pin| (format!("{name}/{}", brief(&pin["name"])), brief(&pin["version"])))
                    .collect()
            }
            (Self::Choice { name, .. } | Self::Digest { image: name }, _) => one(name, brief(fact)),
            (Self::Commit { url, r#ref }, _) => one(&format!("{url} {ref}"), brief(fact)),
            (Self::Input { name, .. }, _) => one(&format!("@{name}"), brief(fact)),
            (Self::Recipes, _) => {
                let (version, tree) = (brief(&fact["version"]), brief(&fact["tree"]));
                one(&format!("@{SHIPPED}"), format!("{version} ({tree:.12})"))
            }
            (Self::Sdist { .. }, _) => one(&brief(&fact["file"]), brief(&fact["sha256"])),
            (Self::Tarball { package, component, .. }, _) => {
                let suffix = component.iter().map(|it| format!("-{it}")).collect::<String>();
                one(&format!("{package}{suffix}"), brief(&fact["version"]))
            }
            (Self::Links { url }, _) => one(url.as_str(), last_of(fact)),
            (Self::Versions { name, .. }, _) => one(name.as_ref(), last_of(fact)),
            _ => BTreeMap::new(),
        }
    }
}

/// A value on one line, for people.
pub fn brief(value: &Value) -> String {
    let nested = |value: &Value| match value {
        Value::Array(_) | Value::Object(_) => format!("({})", brief(value)),
        _ => brief(value),
    };
    match value {
        Value::Null => "none".to_owned(),
        Value::String(text) => text.clone(),
        Value::Array(items) => Vec::from_iter(items.iter().map(nested)).join(", "),
        Value::Object(members) => {
            Vec::from_iter(members.iter().map(|(name, it)| format!("{name}={}", nested(it))))
                .join(" ")
        }
        _ => value.to_string(),
    }
}

fn last_of(list: &Value) -> String {
    let items = list.as_array().map_or(&[][..], Vec::as_slice);
    items.last().map_or("none".to_owned(), |last| format!("{} up to {}", items.len(), brief(last)))
}
