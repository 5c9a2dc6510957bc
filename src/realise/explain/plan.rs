//! What a run would do, found without doing any of it.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde::Serialize;

use crate::model::{Action, BlobHash, Key, Sha256, Source, StepId, TreeHash};
use crate::realise::context::Context;
use crate::realise::schedule::{Availability, Survey};
use crate::runtime::look_up_all;
use crate::store::StoreError;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Present,
    Download,
    Build,
    /// Its key depends on the content of an input that has yet to be made.
    Maybe,
}

pub struct Planned {
    pub status: Status,
    pub key: Option<Key>,
    /// Known for what is present or cached, and for a local source.
    pub tree: Option<TreeHash>,
    /// The size of its files, where a record says.
    pub size: Option<u64>,
    /// How much there is to download, where a cache or the lock says.
    pub bytes: Option<u64>,
    /// Whether it would come from a cache.
    pub is_cached: bool,
    /// Whether a run would skip it, since all that depends on it is present or cached.
    pub is_left_out: bool,
}

impl Planned {
    /// Whether it has to be built, or may have to be.
    pub fn is_missing(&self) -> bool {
        matches!(self.status, Status::Build | Status::Maybe)
    }
}

/// The downloads that are counted already. What several steps share is downloaded once.
#[derive(Default)]
struct Counted {
    packs: HashSet<BlobHash>,
    files: HashSet<Sha256>,
}

pub fn plan(
    context: &Context<'_>,
    roots: &[StepId],
) -> Result<BTreeMap<StepId, Planned>, StoreError> {
    let (survey, mut counted) = (Survey::take(context, roots)?, Counted::default());
    // A cancelled look-up in a cache reads as a miss.
    context.reporter.check_cancelled()?;
    let mut plan = BTreeMap::new();
    let mut wanted: BTreeSet<_> = roots.iter().copied().chain(survey.missing()).collect();
    while !wanted.is_empty() {
        let wave = Vec::from_iter(std::mem::take(&mut wanted));
        let packs = look_up_all(&wave, |id| match survey.found.get(id) {
            Some((_, Availability::Cache(record))) => {
                context.caches.missing_packs(record.key, record.tree, &context.graph[*id].name)
            }
            _ => Ok(None),
        });
        // In order, so that a shared download counts for the same step in every run.
        for (&id, packs) in wave.iter().zip(packs) {
            let planned = plan_wanted(context, id, &survey, packs?, &mut counted);
            if planned.is_missing() {
                wanted.extend(context.graph.file_inputs(id));
            }
            plan.insert(id, planned);
        }
        wanted.retain(|id| !plan.contains_key(id));
    }
    for (&id, (key, availability)) in &survey.found {
        let status = if matches!(availability, Availability::Store(_)) {
            Status::Present
        } else {
            Status::Download
        };
        let (is_cached, is_left_out) =
            (matches!(availability, Availability::Cache(_)), status != Status::Present);
        plan.entry(id).or_insert(Planned {
            status,
            key: Some(*key),
            tree: availability.tree(),
            size: availability.size(),
            bytes: None,
            is_cached,
            is_left_out,
        });
    }
    Ok(plan)
}

fn plan_wanted(
    context: &Context<'_>,
    id: StepId,
    survey: &Survey,
    packs: Option<Vec<(BlobHash, u64)>>,
    counted: &mut Counted,
) -> Planned {
    let step = &context.graph[id];
    let (key, availability) = survey
        .found
        .get(&id)
        .map_or((None, &Availability::Missing), |(key, availability)| (Some(*key), availability));
    let from_cache = packs.map(|packs| {
        let new = packs.into_iter().filter(|&(pack, _)| counted.packs.insert(pack));
        new.map(|(_, size)| size).fold(0, u64::saturating_add)
    });
    let (status, bytes) = match (availability, &step.action) {
        (Availability::Store(_), _) => (Status::Present, None),
        _ if from_cache.is_some() => (Status::Download, from_cache),
        _ if key.is_none() => (Status::Maybe, None),
        (_, Action::Source(source)) => (Status::Download, download_size(context, source, counted)),
        _ => (Status::Build, None),
    };
    Planned {
        status,
        key,
        tree: availability.tree(),
        size: availability.size(),
        bytes,
        is_cached: from_cache.is_some(),
        is_left_out: false,
    }
}

fn download_size(context: &Context<'_>, source: &Source, counted: &mut Counted) -> Option<u64> {
    let lacking = source.downloads()?.into_iter().filter(|&(sha256, _)| {
        !context.sources.store.downloads.contains(sha256) && counted.files.insert(sha256)
    });
    lacking.map(|(_, size)| size).try_fold(0u64, |sum, size| Some(sum.saturating_add(size?)))
}
