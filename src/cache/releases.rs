//! Finding and writing frozen releases, in a run's caches or as a bundle.

use std::collections::HashMap;
use std::io::Write;
use std::sync::Arc;

use super::backend::{Address, Archive, Folder};
use super::client::{Client, PackPool};
use super::format::{Entry, SigningKey, Slot};
use super::push::release::Reused;
use super::push::{self, ReleaseMode};
use super::release::{BUNDLED, Release, ReleaseError, failure_of};
use super::remote::Remote;
use crate::model::{Key, Reporter, Task, TreeHash};
use crate::runtime::CancelToken;
use crate::store::fs::At;
use crate::store::{Store, StoreError};

pub struct Releases<'c, 'a> {
    pub(super) readable: &'c [Client<'a>],
    pub(super) writable: Vec<(&'c Client<'a>, &'c SigningKey)>,
    pub(super) store: &'a Store,
    pub(super) reporter: &'a dyn Reporter,
}

impl<'a> Releases<'_, 'a> {
    pub fn find(&self, name: &str) -> Result<Release<'a>, ReleaseError> {
        let found = self.readable.iter().find_map(|client| Release::find(client, name));
        self.reporter.check_cancelled().map_err(StoreError::from)?;
        found.ok_or_else(|| ReleaseError::Absent(name.to_owned()))
    }

    /// An outage is an error here: taken for a miss, it would have the release locked again.
    pub fn has(&self, name: &str) -> Result<bool, ReleaseError> {
        self.writable.iter().try_fold(false, |has, (Client { remote, .. }, ..)| {
            let entry = remote.raw_entry(Slot::release(name));
            Ok(entry.map_err(failure_of(&remote.address.to_string()))?.is_some() || has)
        })
    }

    /// The sources that a new release can name without uploading them. Only for a single writable cache.
    pub fn reusable_sources(
        &self,
        keys: &[Key],
        earlier: Option<(&Release<'_>, &HashMap<Key, TreeHash>)>,
    ) -> HashMap<Key, Reused> {
        match self.writable[..] {
            [(client, ..)] => push::release::reusable(client, keys, earlier),
            _ => HashMap::new(),
        }
    }

    /// The first of `trees` is the index.
    pub fn push(
        &self,
        name: &str,
        mode: ReleaseMode,
        trees: &[TreeHash],
        reused: &[Reused],
        task: &dyn Task,
    ) -> Result<(), ReleaseError> {
        self.writable.iter().try_for_each(|(client, signer)| {
            let client = client.for_writing(CancelToken::Work);
            push::release::push(&client, signer, (name, mode), (trees, reused), task)
        })
    }

    /// `remote` is from `open_bundle_file`.
    pub fn open_bundle(&self, remote: &Remote, shown: &str) -> Result<Release<'a>, ReleaseError> {
        Release::of_bundle(self.client_for(remote.clone()), shown)
    }

    /// The first of `trees` is the index.
    pub fn write_bundle(
        &self,
        trees: &[TreeHash],
        to: &mut dyn Write,
        task: &dyn Task,
    ) -> Result<(), ReleaseError> {
        let scratch = self.store.scratch()?;
        let folder = scratch.path();
        let remote =
            Remote::on(Arc::new(Folder::new(folder)), Address::Folder(folder.into()), true);
        let (client, slot) = (self.client_for(remote), Slot::release(BUNDLED));
        push::release::write(&client, (BUNDLED, slot), (trees, &[]), task, Entry::unsigned)
            .map_err(failure_of("the store's disk"))?;
        Ok(Archive::write(folder, to, task).at("write the bundle from", folder)?)
    }

    fn client_for(&self, remote: Remote) -> Client<'a> {
        let Self { store, reporter, .. } = *self;
        Client { remote, store, reporter, trusted: Arc::default(), pool: PackPool::default() }
    }
}
