//! Pinned sources. The key covers the fields that are serialised, and never an address.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;

use serde::Serialize;
use url::Url;

use crate::model::{Document, Key, Sha256, Tree, TreeHash, TreePath};

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Source {
    Local {
        tree: TreeHash,
        #[serde(skip)]
        snapshot: Arc<Snapshot>,
    },
    Url {
        sha256: Sha256,
        layout: UrlLayout,
        #[serde(skip)]
        url: Url,
    },
    Debs {
        packages: BTreeMap<String, DebPin>,
    },
    #[serde(rename = "debian_source")]
    DebianTarball {
        #[serde(skip)]
        package: String,
        tarball: DebPin,
    },
    Git {
        commit: Commit,
        /// `None` takes everything.
        paths: Option<Vec<TreePath>>,
        submodules: bool,
        /// In the key only when it is off.
        #[serde(skip_serializing_if = "is_true")]
        lfs: bool,
        #[serde(skip)]
        remote: String,
    },
    Oci {
        /// Of the manifest for linux/amd64.
        digest: Sha256,
        #[serde(skip_serializing_if = "OciPart::is_root")]
        part: OciPart,
        #[serde(skip)]
        repository: String,
    },
    Wheels {
        /// By file name.
        files: BTreeMap<String, WheelFile>,
        /// In the key, so that a set which was fetched without this check is not reused.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        extras: Vec<WheelExtra>,
    },
    /// The unpacked source archive of a Python project.
    Sdist {
        archive: WheelFile,
        #[serde(skip)]
        file: String,
        #[serde(skip)]
        version: String,
    },
    /// The recipes that some version of rdrv has shipped, as `@rdrv`.
    Recipes {
        tree: TreeHash,
        #[serde(skip)]
        version: String,
    },
    /// A source of any kind, as a bundle holds it: with the key that it had, and its files.
    #[serde(skip)]
    Bundled {
        document: Document,
        tree: TreeHash,
    },
}

/// What is taken from a registry's image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum OciPart {
    /// Its root file system.
    Root,
    /// The attributes of that.
    Attributes,
    /// Its manifest, configuration and layers, as they are.
    Blobs,
}

impl OciPart {
    fn is_root(&self) -> bool {
        *self == Self::Root
    }
}

/// A file or folder of the project, as it was when the recipes were evaluated.
#[derive(Debug)]
pub struct Snapshot {
    /// The folder that the tree's paths are relative to.
    pub folder: PathBuf,
    pub tree: Tree,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum UrlLayout {
    File { name: TreePath },
    Unpacked { strip: u32 },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct DebPin {
    pub version: String,
    pub sha256: Sha256,
    #[serde(skip)]
    pub size: u64,
    /// Relative to the mirror.
    #[serde(skip)]
    pub path: TreePath,
    /// The repository, unless it is Debian's own.
    #[serde(skip)]
    pub archive: Option<Url>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub struct WheelFile {
    pub sha256: Sha256,
    #[serde(skip)]
    pub size: Option<u64>,
    #[serde(skip)]
    pub project: String,
    /// `None` for the index that the user's pip is configured with.
    #[serde(skip)]
    pub index: Option<Url>,
}

/// An extra that a recipe requests. Its wheel may be in a set that this set is installed on.
#[derive(Clone, Debug, Serialize)]
pub struct WheelExtra {
    pub extra: String,
    pub file: String,
    pub wheel: WheelFile,
}

/// The full id of a git commit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Commit(String);

impl FromStr for Commit {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_id = [40, 64].contains(&text.len()) && text.bytes().all(|it| it.is_ascii_hexdigit());
        is_id.then(|| Self(text.to_ascii_lowercase())).ok_or("not a commit's id")
    }
}

impl fmt::Display for Commit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

crate::model::serde_as_text!(Commit);

fn is_true(value: &bool) -> bool {
    *value
}

impl Source {
    pub fn document(&self) -> Document {
        match self {
            Self::Bundled { document, .. } => document.clone(),
            _ => Document::new(self, self.version()),
        }
    }

    /// Raise a version whenever a fix makes the same pin give another tree.
    pub(super) fn version(&self) -> u32 {
        match self {
            Self::Url { layout: UrlLayout::Unpacked { .. }, .. }
            | Self::DebianTarball { .. }
            | Self::Oci { .. } => 2,
            _ => 1,
        }
    }

    /// Identifies the pin in a lock. Unlike the key, this hash does not depend on [`Self::version`].
    pub fn pin_hash(&self) -> Key {
        let pin = match self {
            Self::Wheels { files, .. } => {
                &Self::Wheels { files: files.clone(), extras: Vec::new() }
            }
            other => other,
        };
        pin.document().at_version(1).key()
    }

    /// The files that it downloads one by one, each with its size if the lock has it. `None`
    /// if the files are not known beforehand.
    pub fn downloads(&self) -> Option<Vec<(Sha256, Option<u64>)>> {
        let of_pin = |pin: &DebPin| (pin.sha256, Some(pin.size));
        Some(match self {
            Self::Local { .. } | Self::Recipes { .. } | Self::Bundled { .. } => Vec::new(),
            Self::Sdist { archive, .. } => vec![(archive.sha256, archive.size)],
            Self::Url { sha256, .. } => vec![(*sha256, None)],
            Self::Debs { packages } => packages.values().map(of_pin).collect(),
            Self::DebianTarball { tarball, .. } => vec![of_pin(tarball)],
            Self::Wheels { files, .. } => files.values().map(|it| (it.sha256, it.size)).collect(),
            Self::Git { .. } | Self::Oci { .. } => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_key_covers_each_option_that_is_not_the_default() {
        let (digest, id) = (Sha256::of(b""), "a".repeat(40));
        let oci = |part| Source::Oci { digest, part, repository: "name".to_owned() }.document();
        let root = json!({"kind": "oci", "digest": digest, "version": 2});
        assert_eq!(*oci(OciPart::Root).json(), root);
        assert_eq!(oci(OciPart::Blobs).json()["part"], "blobs");

        let git = |lfs| {
            let (commit, remote) = (id.parse().unwrap(), "address".to_owned());
            Source::Git { commit, paths: None, submodules: true, lfs, remote }.document()
        };
        let usual =
            json!({"kind": "git", "commit": id, "paths": null, "submodules": true, "version": 1});
        assert_eq!(*git(true).json(), usual);
        assert_eq!(git(false).json()["lfs"], false);
    }

    #[test]
    fn a_short_id_and_a_long_name_are_no_commit() {
        assert!("abc123".parse::<Commit>().is_err() && "z".repeat(40).parse::<Commit>().is_err());
    }
}
