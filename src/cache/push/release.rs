//! Writing frozen releases. A source that the cache already has is referenced, not uploaded.

use std::collections::HashMap;

use crate::cache::client::Client;
use crate::cache::error::CacheError;
use crate::cache::format::{Content, Entry, Flaw, SigningKey, Slot};
use crate::cache::gc::Lease;
use crate::cache::release::{Release, ReleaseError, failure_of};
use crate::cache::transfer::upload_trees;
use crate::model::{Cost, Document, Key, Record, Task, TreeHash};
use crate::runtime::parallel_map;

#[derive(Clone, Copy, PartialEq)]
pub enum ReleaseMode {
    /// Permanent. A name that another release has is refused.
    Create,
    /// Permanent, and replaces any release of the same name.
    Replace,
    /// Until `gc` removes it by age.
    Temporary,
}

/// A source's files, as an entry of the cache holds them.
pub struct Reused {
    pub tree: TreeHash,
    holder: Slot,
    content: Content,
}

/// Those of the sources `keys` that the cache holds completely: as outputs, or as part of an
/// `earlier` release, which comes with the trees of its sources.
pub fn reusable(
    client: &Client<'_>,
    keys: &[Key],
    earlier: Option<(&Release<'_>, &HashMap<Key, TreeHash>)>,
) -> HashMap<Key, Reused> {
    let remote = &client.remote;
    let part_of = |entry: &Entry, tree: TreeHash, holder: Slot| {
        Some(Reused {
            tree,
            holder,
            content: entry.contents.iter().find(|it| it.tree == tree)?.clone(),
        })
    };
    let find = |&key: &Key| {
        let earlier =
            earlier.filter(|(release, _)| release.client.remote.address == remote.address);
        let kept = earlier.and_then(|(release, trees)| {
            part_of(&release.entry, *trees.get(&key)?, Slot::release(&release.entry.record.name))
        });
        let reused = kept.or_else(|| {
            let entry = client.entry(Slot::Output(key), "a source")?;
            part_of(&entry, entry.record.tree, Slot::Output(key))
                .filter(|_| remote.is_complete(&entry).unwrap_or(false))
        });
        Some((key, reused?))
    };
    parallel_map(keys, find).into_iter().flatten().collect()
}

/// The first of `trees` is the index.
pub fn push(
    client: &Client<'_>,
    signer: &SigningKey,
    (name, mode): (&str, ReleaseMode),
    (trees, reused): (&[TreeHash], &[Reused]),
    task: &dyn Task,
) -> Result<(), ReleaseError> {
    let slot = if mode == ReleaseMode::Temporary {
        Slot::temporary_release(name)
    } else {
        Slot::release(name)
    };
    let cache = client.remote.address.to_string();
    let existing = client.remote.readable_entry(slot).map_err(failure_of(&cache))?;
    let is_taken = existing.as_ref().is_some_and(|it| Some(&it.record.tree) != trees.first());
    if mode == ReleaseMode::Create && is_taken {
        return Err(ReleaseError::Taken { cache, name: name.to_owned() });
    }
    let signatures = existing.map(|it| it.signatures).unwrap_or_default();
    let sign = |entry: Entry| entry.with_signatures(signatures).signed(slot, signer);
    write(client, (name, slot), (trees, reused), task, sign).map_err(failure_of(&cache))
}

pub fn write(
    client: &Client<'_>,
    (name, slot): (&str, Slot),
    (trees, reused): (&[TreeHash], &[Reused]),
    task: &dyn Task,
    encode: impl FnOnce(Entry) -> bytes::Bytes,
) -> Result<(), CacheError> {
    let remote = &client.remote;
    remote.write_format()?;
    let (mut contents, _lease) = upload_trees(client, slot, trees, task)?;
    for Reused { content, .. } in reused {
        if !contents.iter().any(|it| it.tree == content.tree) {
            contents.push(content.clone());
        }
    }
    let entry = Entry::new(record_of(name, *trees.first().ok_or(Flaw::Malformed)?), contents);
    let _lease = (!reused.is_empty()).then(|| Lease::take(client, entry.objects())).transpose()?;
    // Asked again under the lease: `gc` removes an entry before its packs, so these packs still exist.
    let is_still_there = |Reused { tree, holder, .. }: &Reused| {
        let holds = remote
            .readable_entry(*holder)?
            .is_some_and(|entry| entry.contents.iter().any(|it| it.tree == *tree));
        holds
            .then_some(())
            .ok_or_else(|| CacheError::from(Flaw::Missing(holder.name().to_string())))
    };
    parallel_map(reused, is_still_there).into_iter().collect::<Result<(), _>>()?;
    let entry = encode(entry);
    remote.request(|backend| backend.put(&slot.name(), entry))
}

pub fn record_of(name: &str, tree: TreeHash) -> Record {
    let document = Document::of_release(name);
    Record::new(name.to_owned(), document, tree, Cost::default())
}
