//! Pushing a compiler cache. It is stored like saved work, and so read like it.
//!
//! Its entries are named by hashes, so a few new ones would change every pack of its tree. Its
//! files therefore lie in *segments*: trees that each hold what one push has added.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use super::backend::Kind;
use super::entry::{Content, Entry, Slot};
use super::error::CacheError;
use super::push::readable_entry;
use super::remote::Doubt;
use super::substitute::manifest;
use super::sweep::Lease;
use super::{Caches, Remote};
use crate::model::{Activity, Blob, Key, Record, Task, Tree, TreeHash};
use crate::store::StoreError;

/// Each costs a reader a request. The files of the smallest others go into the next new one.
const MOST_SEGMENTS: usize = 16;

/// Given the folder that a cache holds, the records of the next one: for any arch, and for its own.
type Next<'a> = &'a dyn Fn(&Tree) -> Result<[Record; 2], StoreError>;

/// An entry whose files are all in the store too.
struct Earlier {
    slot: Slot,
    entry: Entry,
    tree: Tree,
}

impl Caches<'_> {
    /// `may_replace` compares the new record for any arch with the one that a cache has.
    pub fn push_compiles(
        &self,
        name: &str,
        keys: [Key; 2],
        next: Next<'_>,
        may_replace: &dyn Fn(&Record, &Record) -> bool,
    ) {
        let slots @ [any_arch, own] = keys.map(Slot::Saved);
        self.for_each_writable(name, |remote, signer| {
            remote.write_format()?;
            let task = self.reporter.begin(Activity::Push, name);
            let shared = self.earlier(remote, any_arch, &*task)?;
            let earlier = self.earlier(remote, own, &*task)?;
            let [for_any, ours] = next(earlier.as_ref().map_or(&Tree::default(), |it| &it.tree))?;
            if slots.iter().any(|&slot| remote.doubt_of(slot) == Some(Doubt::Damaged)) {
                remote.doubt(own, Doubt::Damaged);
            }

            let (mut contents, rest, _kept) =
                self.reuse_segments(remote, ours.tree, earlier.as_ref(), shared.as_ref())?;
            let (new, _lease) = self.upload_trees(remote, own, &[rest], &*task)?;
            self.upload_manifest(remote, ours.tree, remote.doubt_of(own).is_some())?;
            contents.extend(new);
            let is_better = shared.is_none_or(|theirs| may_replace(&for_any, &theirs.entry.record));
            for (slot, record) in
                [(own, ours)].into_iter().chain(is_better.then_some((any_arch, for_any)))
            {
                let entry = Entry::new(record, contents.clone()).signed(slot, signer);
                remote.ask(|backend| backend.put(&slot.name(), entry))?;
            }
            task.done();
            Ok(())
        });
    }

    /// As it is now, since another machine may have written it during the build.
    fn earlier(
        &self,
        remote: &Remote<'_>,
        slot: Slot,
        task: &dyn Task,
    ) -> Result<Option<Earlier>, CacheError> {
        let is_usable =
            |it: &Entry| remote.doubt_of(slot).is_none() && it.check(slot, &self.trusted).is_ok();
        let Some(entry) = readable_entry(remote, slot)?.filter(is_usable) else { return Ok(None) };
        match self.download(remote, entry.record.tree, &entry.contents, task) {
            Ok(()) => {
                Ok(Some(Earlier { slot, tree: self.store.trees.get(entry.record.tree)?, entry }))
            }
            Err(CacheError::Flaw(_)) => {
                remote.doubt(slot, Doubt::Damaged);
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    /// The cache's segments that are worth keeping for `tree`, and a new one with its other files.
    fn reuse_segments<'r>(
        &self,
        remote: &'r Remote<'r>,
        tree: TreeHash,
        own: Option<&Earlier>,
        shared: Option<&Earlier>,
    ) -> Result<(Vec<Content>, TreeHash, Lease<'r>), CacheError> {
        let lenders = || own.into_iter().chain(shared);
        let objects = lenders().flat_map(|it| it.entry.objects());
        let lease =
            Lease::take(remote, objects.chain([Kind::Manifests.named(tree)]), self.reporter)?;
        let mut offered = HashMap::new();
        for Earlier { slot, entry, .. } in lenders() {
            // Asked again under the lease: `gc` removes a record before its packs.
            if readable_entry(remote, *slot)?
                .is_some_and(|now| now.has_files() && now.record.tree == entry.record.tree)
            {
                offered.extend(entry.contents.iter().map(|it| (it.tree, it)));
            }
        }

        let blobs = |tree: &Tree| HashSet::<Blob>::from_iter(tree.files().map(|(_, it)| *it));
        let mut lacking = blobs(&self.store.trees.get(tree)?);
        // What another arch needs stays in the cache anyway, and so wastes no room.
        let alive = &lacking | &shared.map(|it| blobs(&it.tree)).unwrap_or_default();
        let mut segments = Vec::new();
        for content in offered.into_values() {
            let files = match manifest(remote, content.tree) {
                Err(CacheError::Flaw(_)) => continue,
                segment => blobs(&segment?),
            };
            if 3 * bytes_in(&files & &alive) >= 2 * bytes_in(files.iter().copied()) {
                segments.push((content, files));
            }
        }
        segments.sort_by_cached_key(|(it, files)| (Reverse(bytes_in(files & &lacking)), it.tree));
        let mut contents = Vec::new();
        for (content, files) in segments {
            if contents.len() + 1 < MOST_SEGMENTS && !files.is_disjoint(&lacking) {
                lacking = &lacking - &files;
                contents.push(content.clone());
            }
        }
        let mut rest = Tree::default();
        for blob in lacking {
            rest.add_file(&blob.hash.to_string(), blob).map_err(StoreError::from)?;
        }
        Ok((contents, self.store.trees.add(&rest)?, lease))
    }
}

fn bytes_in(blobs: impl IntoIterator<Item = Blob>) -> u64 {
    blobs.into_iter().map(|blob| blob.size).sum()
}
