//! Pushing a compiler cache. It is stored like saved work, and so read like it.
//!
//! Its entries are named by hashes, so a few new ones would change every pack of its tree. Its
//! files therefore lie in *segments*: trees that each hold what one push has added.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use crate::cache::backend::Kind;
use crate::cache::client::Client;
use crate::cache::error::CacheError;
use crate::cache::format::{Content, Entry, SigningKey, Slot};
use crate::cache::gc::Lease;
use crate::cache::remote::Rejection;
use crate::cache::transfer::{download, manifest, upload_manifest, upload_trees};
use crate::model::{Activity, Blob, Key, Record, Task, Tree, TreeHash};
use crate::store::StoreError;

/// Each segment costs a reader a request. Past this number, the smallest are merged into the new segment.
const MAX_SEGMENTS: usize = 16;

/// Given the compiler cache that a cache holds, makes the records of its successor: for any arch, and for this arch.
pub type Next<'a> = &'a dyn Fn(&Tree) -> Result<[Record; 2], StoreError>;

/// An entry whose files are all in the store too.
struct Earlier {
    slot: Slot,
    entry: Entry,
    tree: Tree,
}

/// `may_replace` compares the new record for any arch with the one that a cache has.
pub fn push(
    client: &Client<'_>,
    signer: &SigningKey,
    name: &str,
    keys: [Key; 2],
    next: Next<'_>,
    may_replace: &dyn Fn(&Record, &Record) -> bool,
) -> Result<(), CacheError> {
    let slots @ [any_arch, own] = keys.map(Slot::Saved);
    let remote = &client.remote;
    remote.write_format()?;
    let task = client.reporter.begin(Activity::Push, name);
    let shared = earlier(client, any_arch, &*task)?;
    let previous = earlier(client, own, &*task)?;
    let [for_any, ours] = next(previous.as_ref().map_or(&Tree::default(), |it| &it.tree))?;
    if slots.iter().any(|&slot| remote.rejection(slot) == Some(Rejection::Damaged)) {
        remote.reject(own, Rejection::Damaged);
    }

    let (mut contents, rest, _kept) =
        reuse_segments(client, ours.tree, previous.as_ref(), shared.as_ref())?;
    let (new, _lease) = upload_trees(client, own, &[rest], &*task)?;
    upload_manifest(client, ours.tree, remote.rejection(own).is_some())?;
    contents.extend(new);
    let is_better = shared.is_none_or(|theirs| may_replace(&for_any, &theirs.entry.record));
    for (slot, record) in [(own, ours)].into_iter().chain(is_better.then_some((any_arch, for_any)))
    {
        let entry = Entry::new(record, contents.clone()).signed(slot, signer);
        remote.request(|backend| backend.put(&slot.name(), entry))?;
    }
    task.done();
    Ok(())
}

/// Reads the entry again, since another machine may have written it during the build.
fn earlier(
    client: &Client<'_>,
    slot: Slot,
    task: &dyn Task,
) -> Result<Option<Earlier>, CacheError> {
    let remote = &client.remote;
    let is_usable = |it: &Entry| remote.rejection(slot).is_none() && client.trusts(it, slot);
    let Some(entry) = remote.readable_entry(slot)?.filter(is_usable) else { return Ok(None) };
    match download(client, entry.record.tree, &entry.contents, task) {
        Ok(()) => {
            Ok(Some(Earlier { slot, tree: client.store.trees.get(entry.record.tree)?, entry }))
        }
        Err(CacheError::Flaw(_)) => {
            remote.reject(slot, Rejection::Damaged);
            Ok(None)
        }
        Err(error) => Err(error),
    }
}

/// The cache's segments that are worth keeping for `tree`, and a new one with its other files.
fn reuse_segments(
    client: &Client<'_>,
    tree: TreeHash,
    own: Option<&Earlier>,
    shared: Option<&Earlier>,
) -> Result<(Vec<Content>, TreeHash, Lease), CacheError> {
    let remote = &client.remote;
    let existing = || own.into_iter().chain(shared);
    let objects = existing().flat_map(|it| it.entry.objects());
    let lease = Lease::take(client, objects.chain([Kind::Manifests.named(tree)]))?;
    let mut offered = HashMap::new();
    for Earlier { slot, entry, .. } in existing() {
        // Asked again under the lease: `gc` removes a record before its packs.
        if remote
            .readable_entry(*slot)?
            .is_some_and(|now| now.has_files() && now.record.tree == entry.record.tree)
        {
            offered.extend(entry.contents.iter().map(|it| (it.tree, it)));
        }
    }

    let blobs = |tree: &Tree| HashSet::<Blob>::from_iter(tree.files().map(|(_, it)| *it));
    let mut lacking = blobs(&client.store.trees.get(tree)?);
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
        if contents.len() + 1 < MAX_SEGMENTS && !files.is_disjoint(&lacking) {
            lacking = &lacking - &files;
            contents.push(content.clone());
        }
    }
    let mut rest = Tree::default();
    for blob in lacking {
        rest.add_file(&blob.hash.to_string(), blob).map_err(StoreError::from)?;
    }
    Ok((contents, client.store.trees.add(&rest)?, lease))
}

fn bytes_in(blobs: impl IntoIterator<Item = Blob>) -> u64 {
    blobs.into_iter().map(|blob| blob.size).sum()
}
