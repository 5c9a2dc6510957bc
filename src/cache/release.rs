//! Frozen releases: an *index* tree and the trees that it names, in a cache or in a bundle file.
//!
//! Only the index is signed. It holds the hashes of all the rest.

use std::path::Path;
use std::sync::Arc;

use super::backend::{Address, Archive};
use super::client::Client;
use super::error::CacheError;
use super::format::{Entry, Slot};
use super::remote::Remote;
use super::transfer::download;
use crate::model::{Diagnostic, Task, TreeHash};
use crate::store::StoreError;

/// The name of the one release in a bundle file.
pub(super) const BUNDLED: &str = "bundle";

#[derive(Debug, thiserror::Error)]
pub enum ReleaseError {
    #[error("`{0}` is not a bundle, or is damaged or cut off")]
    NotABundle(String),
    #[error("there is no file `{0}`, and no cache has a trusted release of that name")]
    Absent(String),
    #[error("cannot use {what}")]
    Unusable { what: String, source: CacheError },
    #[error("{cache} has another release called `{name}`")]
    Taken { cache: String, name: String },
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Diagnostic for ReleaseError {
    fn hint(&self) -> Option<String> {
        let hint = match self {
            Self::NotABundle(_) | Self::Unusable { source: CacheError::Flaw(_), .. } => {
                "take another copy of it, or make it again with `rdrv freeze`"
            }
            Self::Absent(_) => "check the path; a name needs `--cache` and `--trust`",
            Self::Unusable { source, .. } => return source.hint(),
            Self::Taken { .. } => "choose another name, or add `--extend` or `--replace`",
            Self::Store(error) => return error.hint(),
        };
        Some(hint.to_owned())
    }

    fn is_bad_input(&self) -> bool {
        !matches!(self, Self::Store(_) | Self::Unusable { source: CacheError::Backend(_), .. })
    }
}

pub struct Release<'a> {
    /// How messages name the release.
    pub what: String,
    pub(super) client: Client<'a>,
    pub(super) entry: Arc<Entry>,
}

impl<'a> Release<'a> {
    pub(super) fn find(client: &Client<'a>, name: &str) -> Option<Self> {
        let slots = [Slot::release(name), Slot::temporary_release(name)];
        let entry = slots.into_iter().find_map(|slot| client.entry(slot, name))?;
        let what = format!("the release `{name}` in {}", client.remote.address);
        Some(Self { what, client: client.clone(), entry })
    }

    /// The user has named the file, so it needs no signature.
    pub(super) fn of_bundle(client: Client<'a>, shown: &str) -> Result<Self, ReleaseError> {
        let what = format!("the bundle `{shown}`");
        let entry = client.remote.raw_entry(Slot::release(BUNDLED)).map_err(failure_of(&what))?;
        match entry {
            Some(entry) if client.remote.is_complete(&entry).map_err(failure_of(&what))? => {
                Ok(Self { what, client, entry: entry.into() })
            }
            _ => Err(ReleaseError::NotABundle(shown.to_owned())),
        }
    }

    pub fn index(&self) -> TreeHash {
        self.entry.record.tree
    }

    /// Adds the index, or a tree that the index names, to the store.
    pub fn unpack(&self, tree: TreeHash, task: &dyn Task) -> Result<(), ReleaseError> {
        let own: Vec<_> =
            self.entry.contents.iter().filter(|it| it.tree == tree).cloned().collect();
        download(&self.client, tree, &own, task).map_err(failure_of(&self.what))
    }
}

/// A bundle file as a read-only cache.
pub fn open_bundle_file(path: &Path) -> Result<Remote, ReleaseError> {
    let archive =
        Archive::open(path)?.map_err(|_| ReleaseError::NotABundle(path.display().to_string()))?;
    Ok(Remote::on(Arc::new(archive), Address::Folder(path.to_owned()), false))
}

/// Returns whether the cache had a release of that name. The next `gc` removes its files.
pub fn forget_release(remote: &Remote, name: &str, dry_run: bool) -> Result<bool, CacheError> {
    let name = Slot::release(name).name();
    let exists = remote.request(|backend| backend.stat(&name))?.is_some();
    if exists && !dry_run {
        remote.request(|backend| backend.delete(&name))?;
    }
    Ok(exists)
}

pub(super) fn failure_of(what: &str) -> impl FnOnce(CacheError) -> ReleaseError {
    move |error| match error {
        CacheError::Store(error) => error.into(),
        source => ReleaseError::Unusable { what: what.to_owned(), source },
    }
}
