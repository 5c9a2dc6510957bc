//! Putting a step's output into the writable caches. Its record goes last.

use std::collections::HashSet;
use std::sync::atomic::Ordering;

use super::entry::{Content, Entry, Slot};
use super::error::CacheError;
use super::remote::Doubt;
use super::sweep::Lease;
use super::upload::Uploaded;
use super::{Caches, Remote, SigningKey};
use crate::model::{Activity, Key, Record, TreeHash};
use crate::runtime::parallel_map;

/// An entry that a run still uses is written again after this many seconds, so that `gc` by age
/// takes only what no one needs.
const REFRESH_AFTER: i64 = 3600;

impl Caches<'_> {
    /// `cut_from` names the steps that hold all of its files, if there are such. Their packs then
    /// serve it too, where the cache has them.
    pub fn push(&self, record: &Record, cut_from: Option<&[(Key, TreeHash)]>) {
        self.for_each_writable(&record.name, |remote, signer| {
            let slot = Slot::Output(record.key);
            remote.forget_miss(slot);
            match self.entry(remote, slot, &record.name).filter(|entry| entry.has_files()) {
                Some(entry) if record.supersedes(&entry.record) => {
                    remote.doubt(slot, Doubt::Outdated);
                    self.upload(remote, record, cut_from, signer)
                }
                Some(entry) if entry.record.tree == record.tree => {
                    if is_complete(remote, &entry)? {
                        return self.refresh(remote, &entry, signer);
                    }
                    remote.doubt(slot, Doubt::Incomplete);
                    self.upload(remote, record, cut_from, signer)
                }
                // The cache keeps the first record that it got.
                Some(_) => Ok(()),
                None => self.upload(remote, record, cut_from, signer),
            }
        });
    }

    /// Pushes `record` also where the cache has another tree for its key.
    pub fn replace(&self, record: &Record) {
        self.for_each_writable(&record.name, |remote, signer| {
            let slot = Slot::Output(record.key);
            if readable_entry(remote, slot)?.is_some_and(|it| it.record.tree == record.tree) {
                return Ok(());
            }
            remote.doubt(slot, Doubt::Outdated);
            self.upload(remote, record, None, signer)
        });
    }

    /// For a step that this run relies on without having its files: readers need its record to
    /// find the keys of what depends on it.
    pub fn push_record(&self, record: &Record) {
        self.for_each_writable(&record.name, |remote, signer| {
            match self.entry(remote, Slot::Output(record.key), &record.name) {
                Some(entry) => self.refresh(remote, &entry, signer),
                None => {
                    remote.write_format()?;
                    self.write_record(remote, Entry::new(record.clone(), vec![]), false, signer)
                }
            }
        });
    }

    /// Notes a record as the last one of its name, for `why` on other machines.
    pub fn push_latest(&self, track: &str, record: &Record) {
        let slot = Slot::latest(track, &record.name);
        self.for_each_writable(&record.name, |remote, signer| {
            let known = remote.entry(slot, &self.trusted).ok().flatten();
            if known.is_some_and(|entry| entry.record.key == record.key && !is_stale(&entry)) {
                return Ok(());
            }
            remote.write_format()?;
            remote.ask(|backend| {
                backend.put(&slot.name(), Entry::new(record.clone(), vec![]).signed(slot, signer))
            })
        });
    }

    pub(super) fn for_each_writable(
        &self,
        step: &str,
        write: impl Fn(&Remote<'_>, &SigningKey) -> Result<(), CacheError>,
    ) {
        let Some(signer) = &self.signer else { return };
        for remote in self.remotes.iter().filter(|remote| remote.is_writable) {
            if let Err(error) = write(remote, signer) {
                self.failed_uploads.fetch_add(1, Ordering::Relaxed);
                remote.complain(self.reporter, step, &error);
            }
        }
    }

    fn upload(
        &self,
        remote: &Remote<'_>,
        record: &Record,
        cut_from: Option<&[(Key, TreeHash)]>,
        signer: &SigningKey,
    ) -> Result<(), CacheError> {
        remote.write_format()?;
        let task = self.reporter.begin(Activity::Push, &record.name);
        let slot = Slot::Output(record.key);
        let is_repair = remote.doubt_of(slot).is_some_and(|doubt| doubt != Doubt::NoFiles);
        let borrowed = cut_from.filter(|_| !is_repair).map(|it| self.borrow(remote, record, it));
        let (contents, _lease) = match borrowed.transpose()?.flatten() {
            Some(borrowed) => borrowed,
            None => self.upload_trees(remote, slot, &[record.tree], &*task)?,
        };
        self.write_record(remote, Entry::new(record.clone(), contents), is_repair, signer)?;
        self.drop_saved_work(remote, record.key);
        task.done();
        Ok(())
    }

    /// Uploads only the manifest, if the cache has the steps that hold its files.
    fn borrow<'r>(
        &self,
        remote: &'r Remote<'r>,
        record: &Record,
        steps: &[(Key, TreeHash)],
    ) -> Result<Option<Uploaded<'r>>, CacheError> {
        let Some(before) = self.contents_of(remote, steps)? else { return Ok(None) };
        let trees = |contents: &[Content]| Vec::from_iter(contents.iter().map(|it| it.tree));
        let objects = Entry::new(record.clone(), before.clone());
        let lease = Lease::take(remote, objects.objects(), self.reporter)?;
        // Asked again under the lease: `gc` removes a record before its packs, so these have theirs.
        let Some(now) = self.contents_of(remote, steps)?.filter(|it| trees(it) == trees(&before))
        else {
            return Ok(None);
        };
        self.upload_manifest(remote, record.tree, false)?;
        Ok(Some((now, lease)))
    }

    fn refresh(
        &self,
        remote: &Remote<'_>,
        entry: &Entry,
        signer: &SigningKey,
    ) -> Result<(), CacheError> {
        if !is_stale(entry) && entry.signatures.iter().any(|it| it.key == signer.public()) {
            return Ok(());
        }
        let slot = Slot::Output(entry.record.key);
        let _lease = Lease::take(remote, entry.objects(), self.reporter)?;
        // Read again under the lease: `gc` may have taken it, or its files, meanwhile.
        match readable_entry(remote, slot)?.filter(|now| now.check(slot, &self.trusted).is_ok()) {
            Some(now) => remote.ask(|backend| backend.put(&slot.name(), now.signed(slot, signer))),
            None => Ok(()),
        }
    }

    /// `None` unless the cache has every one of these steps, with that tree.
    fn contents_of(
        &self,
        remote: &Remote<'_>,
        steps: &[(Key, TreeHash)],
    ) -> Result<Option<Vec<Content>>, CacheError> {
        let (mut contents, mut seen) = (Vec::new(), HashSet::new());
        for &(key, tree) in steps {
            let is_sound = |entry: &Entry| {
                entry.has_files()
                    && entry.record.tree == tree
                    && entry.check(Slot::Output(key), &self.trusted).is_ok()
            };
            let Some(entry) = readable_entry(remote, Slot::Output(key))?.filter(is_sound) else {
                return Ok(None);
            };
            contents.extend(entry.contents.into_iter().filter(|content| seen.insert(content.tree)));
        }
        Ok(Some(contents))
    }

    fn write_record(
        &self,
        remote: &Remote<'_>,
        mut entry: Entry,
        is_repair: bool,
        signer: &SigningKey,
    ) -> Result<(), CacheError> {
        let slot = Slot::Output(entry.record.key);
        match remote.raw_entry(slot) {
            Ok(None) => {
                return remote
                    .ask(|backend| backend.create(&slot.name(), entry.signed(slot, signer)));
            }
            Ok(Some(first))
                if !is_repair
                    && (first.has_files() || !entry.has_files())
                    && first.check(slot, &self.trusted).is_ok() =>
            {
                return Ok(());
            }
            Ok(Some(other)) => entry = entry.with_signatures(other.signatures),
            Err(CacheError::Flaw(_)) => {}
            Err(error) => return Err(error),
        }
        remote.ask(|backend| backend.put(&slot.name(), entry.signed(slot, signer)))
    }
}

pub(super) fn readable_entry(remote: &Remote<'_>, slot: Slot) -> Result<Option<Entry>, CacheError> {
    match remote.raw_entry(slot) {
        Err(CacheError::Flaw(_)) => Ok(None),
        entry => entry,
    }
}

fn is_stale(entry: &Entry) -> bool {
    jiff::Timestamp::now().as_second().saturating_sub(entry.pushed) > REFRESH_AFTER
}

pub(super) fn is_complete(remote: &Remote<'_>, entry: &Entry) -> Result<bool, CacheError> {
    let objects = Vec::from_iter(entry.objects().collect::<HashSet<_>>());
    let stats = parallel_map(&objects, |name| remote.ask(|backend| backend.stat(name)));
    stats.into_iter().try_fold(true, |is_complete, stat| Ok(stat?.is_some() && is_complete))
}
