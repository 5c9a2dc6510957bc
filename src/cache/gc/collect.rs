//! Removing old entries from a cache, and then all that no entry names.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, SystemTime};

use super::lease::Sweep;
use crate::cache::backend::{Kind, Name, Stat};
use crate::cache::error::CacheError;
use crate::cache::format::{Entry, MAX_ENTRY_SIZE};
use crate::cache::remote::Remote;
use crate::model::{ByteSize, Superseded, Task, TreeHash};
use crate::runtime::parallel_map;
use crate::store::Collected;

/// An older lease was left by a push that was killed.
const MAX_LEASE_AGE: Duration = Duration::from_secs(24 * 3600);
const DELETIONS_AT_ONCE: usize = 64;

/// What a cache may keep. Entries go oldest first, and frozen releases never.
#[derive(Clone, Copy)]
pub struct Retention {
    pub age: Option<Duration>,
    pub size: Option<ByteSize>,
}

type Listing = Vec<(Name, Stat)>;
/// Objects, each with what was read from it.
type Read<T> = Vec<(Name, Stat, T)>;

#[derive(Default)]
struct Choice {
    evicted: Listing,
    /// Dependencies of kept entries. They keep their records, which readers need to find the
    /// keys of the kept entries, but not their files.
    stripped: Vec<(Name, Entry)>,
    /// The objects that the kept entries name.
    needed: HashSet<String>,
}

pub fn collect_garbage(
    remote: &Remote,
    retention: Retention,
    dry_run: bool,
    task: &dyn Task,
) -> Result<Collected, CacheError> {
    if !remote.has_format()? {
        return Err(CacheError::NotACache);
    }
    task.output("listing");
    let data: HashMap<Name, Stat> =
        [list(remote, Kind::Manifests)?, list(remote, Kind::Packs)?].concat().into_iter().collect();
    let Choice { mut evicted, stripped, mut needed } =
        choose(read_entries(remote)?, retention, &data);
    let steps = evicted.len() + stripped.len();
    for (kind, age) in [
        (Kind::Latest, retention.age),
        (Kind::Leases, Some(MAX_LEASE_AGE)),
        (Kind::Sweepers, Some(MAX_LEASE_AGE)),
    ] {
        evicted.extend(
            list(remote, kind)?
                .into_iter()
                .filter(|(_, stat)| age.is_some_and(|age| is_older(stat, age))),
        );
    }

    let mut sweep = (!dry_run).then(|| Sweep::begin(remote)).transpose()?;
    if let Some(sweep) = &mut sweep {
        delete_all(remote, &evicted, sweep, task)?;
        for (name, entry) in stripped {
            sweep.renew()?;
            remote.request(|backend| backend.put(&name, entry.without_files()))?;
        }
        // Leases first: a push writes its record before it drops its lease.
        needed = leased(remote)?;
        let entries = read_entries(remote)?.into_iter().filter_map(|(.., entry)| entry);
        entries.for_each(|entry| needed.extend(entry.objects().map(|name| name.to_string())));
    } else {
        needed.extend(leased(remote)?);
    }
    let unneeded: Listing =
        data.into_iter().filter(|(name, _)| !needed.contains(&name.to_string())).collect();
    sweep.iter_mut().try_for_each(|sweep| delete_all(remote, &unneeded, sweep, task))?;
    Ok(Collected { steps, bytes: evicted.iter().chain(&unneeded).map(|(_, stat)| stat.size).sum() })
}

fn leased(remote: &Remote) -> Result<HashSet<String>, CacheError> {
    let lines =
        |text: &[u8]| String::from_utf8_lossy(text).lines().map(str::to_owned).collect::<Vec<_>>();
    let leases = read_all(remote, Kind::Leases, lines)?.into_iter();
    Ok(leases
        .filter(|(_, stat, _)| !is_older(stat, MAX_LEASE_AGE))
        .flat_map(|(.., objects)| objects)
        .collect())
}

/// With `None` for what is not a record.
fn read_entries(remote: &Remote) -> Result<Read<Option<Entry>>, CacheError> {
    let mut entries = Vec::new();
    for kind in [Kind::Records, Kind::Saved, Kind::Releases] {
        entries.extend(read_all(remote, kind, |bytes| Entry::decode(bytes).ok())?);
    }
    Ok(entries)
}

fn read_all<T: Send>(
    remote: &Remote,
    kind: Kind,
    parse: impl Fn(&[u8]) -> T + Sync,
) -> Result<Read<T>, CacheError> {
    let read = parallel_map(&list(remote, kind)?, |(name, stat)| {
        let bytes = remote.request(|backend| backend.get(name, MAX_ENTRY_SIZE))?;
        Ok(bytes.map(|bytes| (name.clone(), *stat, parse(&bytes))))
    });
    read.into_iter().filter_map(Result::transpose).collect()
}

fn list(remote: &Remote, kind: Kind) -> Result<Listing, CacheError> {
    let listed = parallel_map(&remote.request(|backend| backend.list(kind))?, |(id, stat)| {
        let name = kind.named(id);
        let stat = stat
            .map_or_else(|| remote.request(|backend| backend.stat(&name)), |stat| Ok(Some(stat)))?;
        Ok(stat.map(|stat| (name, stat)))
    });
    listed.into_iter().filter_map(Result::transpose).collect()
}

fn delete_all(
    remote: &Remote,
    objects: &Listing,
    sweep: &mut Sweep,
    task: &dyn Task,
) -> Result<(), CacheError> {
    objects.chunks(DELETIONS_AT_ONCE).try_for_each(|batch| {
        task.check_cancelled()?;
        sweep.renew()?;
        // A batch can take long where deletions go one at a time, as on GitHub.
        parallel_map(batch, |(name, _)| {
            sweep.marker_age().and_then(|_| remote.request(|it| it.delete(name)))
        })
        .into_iter()
        .collect()
    })
}

fn choose(
    mut entries: Read<Option<Entry>>,
    retention: Retention,
    data: &HashMap<Name, Stat>,
) -> Choice {
    // Servers give times in whole seconds. Within a second, a large entry must not push out small ones.
    entries.sort_by_cached_key(|(name, stat, entry)| {
        let objects = entry.iter().flat_map(Entry::objects);
        let size: u64 = objects.filter_map(|object| data.get(&object)).map(|it| it.size).sum();
        (name.kind != Kind::Releases, std::cmp::Reverse(stat.modified), size, name.id.clone())
    });
    let (mut choice, mut size) = (Choice::default(), 0);
    let outputs = entries.iter().filter(|(name, ..)| name.kind == Kind::Records);
    let finished: HashSet<_> = outputs.map(|(name, ..)| name.id.clone()).collect();
    let mut inputs: Vec<TreeHash> = Vec::new();
    let mut expired: HashMap<TreeHash, Read<Entry>> = HashMap::new();
    let mut superseded = Superseded::default();
    for (name, stat, entry) in entries {
        let is_finished = name.kind == Kind::Saved && finished.contains(&name.id);
        let Some(entry) = entry.filter(|it| !is_finished && !superseded.includes(&it.record))
        else {
            choice.evicted.push((name, stat));
            continue;
        };
        let is_release = name.kind == Kind::Releases;
        let is_young = is_release
            || entry.has_files() && retention.age.is_none_or(|age| !is_older(&stat, age));
        let new: HashSet<_> = entry
            .objects()
            .filter(|it| is_young && !choice.needed.contains(&it.to_string()))
            .collect();
        size += stat.size
            + new.iter().filter_map(|object| data.get(object)).map(|stat| stat.size).sum::<u64>();
        if is_release || is_young && retention.size.is_none_or(|most| size <= most.0) {
            choice.needed.extend(new.iter().map(ToString::to_string));
            inputs.extend(entry.record.document.hashes());
        } else {
            expired.entry(entry.record.tree).or_default().push((name, stat, entry));
        }
    }
    while let Some(input) = inputs.pop() {
        for (name, _, entry) in expired.remove(&input).into_iter().flatten() {
            inputs.extend(entry.record.document.hashes());
            choice.stripped.extend(entry.has_files().then_some((name, entry)));
        }
    }
    choice.evicted.extend(expired.into_values().flatten().map(|(name, stat, _)| (name, stat)));
    choice
}

fn is_older(stat: &Stat, age: Duration) -> bool {
    SystemTime::now().duration_since(stat.modified).unwrap_or_default() >= age
}
