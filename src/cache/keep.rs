//! Writing frozen releases. Sources that a cache has already are named, and never moved.

use std::collections::HashMap;

use super::entry::{Content, Entry, Slot};
use super::error::{CacheError, Flaw};
use super::push::{is_complete, readable_entry};
use super::release::{failure_of, passing_slot, slot};
use super::sweep::Lease;
use super::{Caches, Release, ReleaseError, Remote};
use crate::model::{Cost, Document, Key, Record, Task, TreeHash};
use crate::runtime::parallel_map;

#[derive(Clone, Copy, PartialEq)]
pub enum Keeping {
    /// For good. A name keeps its meaning, so one that is taken is refused.
    Once,
    /// For good, in place of any other of its name.
    Replacing,
    /// Until `gc` finds it old.
    Passing,
}

/// A source's files, as an entry of the cache holds them.
pub struct Lent {
    pub tree: TreeHash,
    lender: Slot,
    content: Content,
}

impl Caches<'_> {
    /// Those of the sources that the one writable cache holds whole: as outputs, or as part of
    /// `earlier`, whose sources are `trees`.
    pub fn lendable(
        &self,
        keys: &[Key],
        earlier: Option<(&Release<'_>, &HashMap<Key, TreeHash>)>,
    ) -> HashMap<Key, Lent> {
        let [remote] = Vec::from_iter(self.remotes.iter().filter(|it| it.is_writable))[..] else {
            return HashMap::new();
        };
        let part_of = |entry: &Entry, tree: TreeHash, lender: Slot| {
            Some(Lent {
                tree,
                lender,
                content: entry.contents.iter().find(|it| it.tree == tree)?.clone(),
            })
        };
        let find = |&key: &Key| {
            let earlier = earlier.filter(|(release, _)| release.remote.address == remote.address);
            let kept = earlier.and_then(|(release, trees)| {
                part_of(&release.entry, *trees.get(&key)?, slot(&release.entry.record.name))
            });
            let lent = kept.or_else(|| {
                let entry = self.entry(remote, Slot::Output(key), "a source")?;
                part_of(&entry, entry.record.tree, Slot::Output(key))
                    .filter(|_| is_complete(remote, &entry).unwrap_or(false))
            });
            Some((key, lent?))
        };
        parallel_map(keys, find).into_iter().flatten().collect()
    }

    /// An outage is an error here: taken for a no, it would have the release locked anew.
    pub fn has_release(&self, name: &str) -> Result<bool, ReleaseError> {
        let mut writable = self.remotes.iter().filter(|it| it.is_writable);
        writable.try_fold(false, |has, remote| {
            Ok(remote
                .raw_entry(slot(name))
                .map_err(failure_of(&remote.address.to_string()))?
                .is_some()
                || has)
        })
    }

    /// To every writable cache. The first of `trees` is the index.
    pub fn push_release(
        &self,
        name: &str,
        keeping: Keeping,
        trees: &[TreeHash],
        lent: &[Lent],
        task: &dyn Task,
    ) -> Result<(), ReleaseError> {
        let Some(signer) = &self.signer else { return Ok(()) };
        let slot = if keeping == Keeping::Passing { passing_slot(name) } else { slot(name) };
        for remote in self.remotes.iter().filter(|remote| remote.is_writable) {
            let cache = remote.address.to_string();
            let existing = readable_entry(remote, slot).map_err(failure_of(&cache))?;
            if keeping == Keeping::Once
                && existing.as_ref().is_some_and(|it| Some(&it.record.tree) != trees.first())
            {
                return Err(ReleaseError::Taken { cache, name: name.to_owned() });
            }
            let signatures = existing.map(|it| it.signatures).unwrap_or_default();
            let sign = |entry: Entry| entry.with_signatures(signatures).signed(slot, signer);
            self.put_release(remote, (name, slot), (trees, lent), task, sign)
                .map_err(failure_of(&cache))?;
        }
        Ok(())
    }

    pub(super) fn put_release(
        &self,
        remote: &Remote<'_>,
        (name, slot): (&str, Slot),
        (trees, lent): (&[TreeHash], &[Lent]),
        task: &dyn Task,
        encode: impl FnOnce(Entry) -> bytes::Bytes,
    ) -> Result<(), CacheError> {
        remote.write_format()?;
        let (mut contents, _lease) = self.upload_trees(remote, slot, trees, task)?;
        for Lent { content, .. } in lent {
            if !contents.iter().any(|it| it.tree == content.tree) {
                contents.push(content.clone());
            }
        }
        let entry = Entry::new(record_of(name, *trees.first().ok_or(Flaw::Malformed)?), contents);
        let _lease = (!lent.is_empty())
            .then(|| Lease::take(remote, entry.objects(), self.reporter))
            .transpose()?;
        // Asked again under the lease: `gc` removes an entry before its packs, so these have theirs.
        let is_still_there = |Lent { tree, lender, .. }: &Lent| {
            let holds = readable_entry(remote, *lender)?
                .is_some_and(|entry| entry.contents.iter().any(|it| it.tree == *tree));
            holds
                .then_some(())
                .ok_or_else(|| CacheError::from(Flaw::Missing(lender.name().to_string())))
        };
        parallel_map(lent, is_still_there).into_iter().collect::<Result<(), _>>()?;
        let entry = encode(entry);
        remote.ask(|backend| backend.put(&slot.name(), entry))
    }

    /// Tells the other jobs of a run not to try a step again.
    pub fn mark_failed(&self, run: &str, step: &str) {
        self.push_latest(&failures_of(run), &record_of(step, TreeHash::of(b"")));
    }

    pub fn has_failed(&self, run: &str, step: &str) -> bool {
        self.latest(&failures_of(run), step).is_some()
    }
}

/// No track has such a name.
fn failures_of(run: &str) -> String {
    format!("failed in {run}")
}

fn record_of(name: &str, tree: TreeHash) -> Record {
    let document = Document::of_release(name);
    Record::new(name.to_owned(), document, tree, Cost::default())
}
