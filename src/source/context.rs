//! What every kind of source needs to resolve and fetch: the store, the network and helper programs.

use std::sync::Arc;

use super::debian::Apt;
use super::error::SourceError;
use super::tool::Tools;
use super::wheels::Indexes;
use crate::cache::Release;
use crate::model::{Cost, Key, Logins, Record, Source, TreeHash};
use crate::net::Net;
use crate::runtime::Memo;
use crate::store::Store;

#[derive(Clone)]
pub struct Sources<'a> {
    pub store: &'a Store,
    pub net: &'a Net,
    pub apt: Arc<Apt>,
    pub indexes: Arc<Indexes>,
    pub tools: Arc<Tools>,
    /// The frozen release that `--from` names.
    pub release: Option<&'a Release<'a>>,
    /// The results of [`Sources::fetch_once`].
    pub fetched: Arc<Memo<Key, TreeHash>>,
}

impl Sources<'_> {
    /// Runs `use_them` with sources that send the user's credentials only where `logins` allow.
    pub fn with_logins<T>(&self, logins: &Logins, use_them: impl FnOnce(&Sources<'_>) -> T) -> T {
        use_them(&Sources { net: &self.net.with_logins(logins.clone()), ..self.clone() })
    }

    /// Runs `fetch` unless the store has a record of `source`, and records the result so that the
    /// source's step finds it.
    pub(super) fn fetch_once(
        &self,
        source: &Source,
        name: &str,
        fetch: impl FnOnce() -> Result<TreeHash, SourceError>,
    ) -> Result<TreeHash, SourceError> {
        let document = source.document();
        let key = document.key();
        self.fetched.get(key, || {
            if let Some(record) = self.store.records.get(key)? {
                return Ok(record.tree);
            }
            let (tree, name) = (fetch()?, name.to_owned());
            self.store.records.add([&Record::new(name, document, tree, Cost::default())])?;
            Ok(tree)
        })
    }
}
