//! Putting a step's output into a cache. The record is written last.

use std::collections::HashSet;

use crate::cache::client::Client;
use crate::cache::error::CacheError;
use crate::cache::format::{Content, Entry, SigningKey, Slot};
use crate::cache::gc::Lease;
use crate::cache::remote::Rejection;
use crate::cache::transfer::{Uploaded, upload_manifest, upload_trees};
use crate::model::{Activity, Key, Record, TreeHash};

/// An entry that a run still uses is written again after this many seconds, so that `gc` by age
/// removes only unused entries.
const REFRESH_AFTER: i64 = 3600;

/// `derived_from` is as for `Caches::push`.
pub fn push(
    client: &Client<'_>,
    signer: &SigningKey,
    record: &Record,
    derived_from: Option<&[(Key, TreeHash)]>,
) -> Result<(), CacheError> {
    let (remote, slot) = (&client.remote, Slot::Output(record.key));
    remote.forget_miss(slot);
    match client.entry(slot, &record.name).filter(|entry| entry.has_files()) {
        Some(entry) if record.supersedes(&entry.record) => remote.reject(slot, Rejection::Outdated),
        Some(entry) if entry.record.tree == record.tree => {
            if remote.is_complete(&entry)? {
                return refresh(client, &entry, signer);
            }
            remote.reject(slot, Rejection::Incomplete);
        }
        // The cache keeps the first record that it got.
        Some(_) => return Ok(()),
        None => {}
    }
    upload(client, record, derived_from, signer)
}

pub fn replace(
    client: &Client<'_>,
    signer: &SigningKey,
    record: &Record,
) -> Result<(), CacheError> {
    let (remote, slot) = (&client.remote, Slot::Output(record.key));
    if remote.readable_entry(slot)?.is_some_and(|it| it.record.tree == record.tree) {
        return Ok(());
    }
    remote.reject(slot, Rejection::Outdated);
    upload(client, record, None, signer)
}

pub fn push_record(
    client: &Client<'_>,
    signer: &SigningKey,
    record: &Record,
) -> Result<(), CacheError> {
    match client.entry(Slot::Output(record.key), &record.name) {
        Some(entry) => refresh(client, &entry, signer),
        None => {
            client.remote.write_format()?;
            write_record(client, Entry::new(record.clone(), vec![]), false, signer)
        }
    }
}

pub fn push_latest(
    client: &Client<'_>,
    signer: &SigningKey,
    track: &str,
    record: &Record,
) -> Result<(), CacheError> {
    let (remote, slot) = (&client.remote, Slot::latest(track, &record.name));
    let known = remote.entry(slot, &client.trusted).ok().flatten();
    if known.is_some_and(|entry| entry.record.key == record.key && !is_stale(&entry)) {
        return Ok(());
    }
    remote.write_format()?;
    let entry = Entry::new(record.clone(), vec![]).signed(slot, signer);
    remote.request(|backend| backend.put(&slot.name(), entry))
}

fn upload(
    client: &Client<'_>,
    record: &Record,
    derived_from: Option<&[(Key, TreeHash)]>,
    signer: &SigningKey,
) -> Result<(), CacheError> {
    let remote = &client.remote;
    remote.write_format()?;
    let task = client.reporter.begin(Activity::Push, &record.name);
    let slot = Slot::Output(record.key);
    let is_repair = remote.rejection(slot).is_some_and(|rejection| rejection != Rejection::NoFiles);
    let reused = derived_from.filter(|_| !is_repair).map(|it| reuse_packs(client, record, it));
    let (contents, _lease) = match reused.transpose()?.flatten() {
        Some(reused) => reused,
        None => upload_trees(client, slot, &[record.tree], &*task)?,
    };
    write_record(client, Entry::new(record.clone(), contents), is_repair, signer)?;
    let saved = Slot::Saved(record.key);
    if remote.has_seen(saved) {
        // Not every server lets a writer delete. Leftover saved work is never read, and `gc` removes it.
        let _ = remote.request(|backend| Ok(backend.delete(&saved.name())));
    }
    task.done();
    Ok(())
}

/// Uploads only the manifest, if the cache has the steps that hold its files.
fn reuse_packs(
    client: &Client<'_>,
    record: &Record,
    steps: &[(Key, TreeHash)],
) -> Result<Option<Uploaded>, CacheError> {
    let Some(before) = contents_of(client, steps)? else { return Ok(None) };
    let trees = |contents: &[Content]| Vec::from_iter(contents.iter().map(|it| it.tree));
    let objects = Entry::new(record.clone(), before.clone());
    let lease = Lease::take(client, objects.objects())?;
    // Asked again under the lease: `gc` removes a record before its packs, so these packs still exist.
    let Some(now) = contents_of(client, steps)?.filter(|it| trees(it) == trees(&before)) else {
        return Ok(None);
    };
    upload_manifest(client, record.tree, false)?;
    Ok(Some((now, lease)))
}

fn refresh(client: &Client<'_>, entry: &Entry, signer: &SigningKey) -> Result<(), CacheError> {
    let remote = &client.remote;
    if !is_stale(entry) && entry.signatures.iter().any(|it| it.key == signer.public()) {
        return Ok(());
    }
    let slot = Slot::Output(entry.record.key);
    let _lease = Lease::take(client, entry.objects())?;
    // Read again under the lease: `gc` may have removed the entry, or its files, meanwhile.
    match remote.readable_entry(slot)?.filter(|now| client.trusts(now, slot)) {
        Some(now) => remote.request(|backend| backend.put(&slot.name(), now.signed(slot, signer))),
        None => Ok(()),
    }
}

/// `None` unless the cache has every one of these steps, with that tree.
fn contents_of(
    client: &Client<'_>,
    steps: &[(Key, TreeHash)],
) -> Result<Option<Vec<Content>>, CacheError> {
    let remote = &client.remote;
    let (mut contents, mut seen) = (Vec::new(), HashSet::new());
    for &(key, tree) in steps {
        let is_sound = |entry: &Entry| {
            entry.has_files()
                && entry.record.tree == tree
                && client.trusts(entry, Slot::Output(key))
        };
        let Some(entry) = remote.readable_entry(Slot::Output(key))?.filter(is_sound) else {
            return Ok(None);
        };
        contents.extend(entry.contents.into_iter().filter(|content| seen.insert(content.tree)));
    }
    Ok(Some(contents))
}

fn write_record(
    client: &Client<'_>,
    mut entry: Entry,
    is_repair: bool,
    signer: &SigningKey,
) -> Result<(), CacheError> {
    let remote = &client.remote;
    let slot = Slot::Output(entry.record.key);
    match remote.raw_entry(slot) {
        Ok(None) => {
            return remote
                .request(|backend| backend.create(&slot.name(), entry.signed(slot, signer)));
        }
        Ok(Some(first))
            if !is_repair
                && (first.has_files() || !entry.has_files())
                && client.trusts(&first, slot) =>
        {
            return Ok(());
        }
        Ok(Some(other)) => entry = entry.with_signatures(other.signatures),
        Err(CacheError::Flaw(_)) => {}
        Err(error) => return Err(error),
    }
    remote.request(|backend| backend.put(&slot.name(), entry.signed(slot, signer)))
}

fn is_stale(entry: &Entry) -> bool {
    jiff::Timestamp::now().as_second().saturating_sub(entry.pushed) > REFRESH_AFTER
}
