//! Keeping an evaluated graph and its sources in a cache or a file, for other machines and later years.

use std::collections::{BTreeSet, HashMap};
use std::io::BufWriter;

use super::failure::Failure;
use super::work::{Origin, Work};
use super::workspace::Workspace;
use crate::bundle;
use crate::cache::ReleaseMode;
use crate::model::{Action, Activity, Graph, Key, Source, StepId, Task, TreeHash};
use crate::recipe::Target;
use crate::source::own_outputs::mark_as_output;
use crate::store::TempFile;

/// A release in a cache that `--extend` adds to.
pub struct EarlierRelease {
    name: String,
    sources: HashMap<Key, TreeHash>,
    /// Each with its fingerprint.
    targets: Vec<(Target, Key)>,
}

impl EarlierRelease {
    /// Also makes the workspace use the release's lock. `None` if there is no such release.
    pub fn open(workspace: &mut Workspace<'_>, name: &str) -> Result<Option<Self>, Failure> {
        if !workspace.has_release(name)? {
            return Ok(None);
        }
        let (release, lock) = workspace.with_frozen_work(name.as_ref(), &[], |work| {
            let Origin::Bundle(bundle) = work.origin else { unreachable!("it is frozen") };
            let graph = work.context.graph;
            let tree = |id: StepId| match graph[id].action {
                Action::Source(Source::Bundled { tree, .. }) => Some((source_key(graph, id), tree)),
                _ => None,
            };
            let sources = work.sources().into_iter().filter_map(tree).collect();
            let release = Self { name: name.to_owned(), sources, targets: fingerprints(work) };
            Ok((release, bundle.lock(work.store())?))
        })?;
        workspace.earlier_lock = Some(lock);
        Ok(Some(release))
    }

    /// The names of the release's targets and of `wanted`. `None` if it has all of those already.
    pub fn extended_by(&self, wanted: &[Target]) -> Option<Vec<String>> {
        let own = Vec::from_iter(self.targets.iter().map(|(target, _)| target));
        let is_new = wanted.iter().any(|it| !own.contains(&it));
        is_new.then(|| own.into_iter().chain(wanted).map(ToString::to_string).collect())
    }

    fn require_unchanged(&self, work: &Work<'_>) -> Result<(), Failure> {
        let now = fingerprints(work);
        match self.targets.iter().find(|it| !now.contains(it)) {
            None => Ok(()),
            Some((target, _)) => {
                let name = &self.name;
                Err(Failure::bad_input(format!("these recipes would change `{target}` of the release `{name}`"))
                    .hint("extend it from the commit that made it, or from `rdrv init --from`; or drop it with `--replace`"))
            }
        }
    }
}

/// Fetches only the sources that the cache lacks. Returns the release's index.
pub fn keep_in_cache(
    work: &Work<'_>,
    name: &dyn Fn(TreeHash) -> String,
    mode: ReleaseMode,
    earlier: Option<&EarlierRelease>,
) -> Result<TreeHash, Failure> {
    let (graph, caches, sources) = (work.context.graph, work.context.caches, work.sources());
    if let Some(origin) = graph.private_definition() {
        return Err(Failure::bad_input(format!("{origin}, and so may not go into a cache"))
            .hint("build on one machine, or write a bundle file with `rdrv freeze -o FILE --include-private`"));
    }
    earlier.map(|it| it.require_unchanged(work)).transpose()?;
    let release = earlier.map(|it| caches.releases().find(&it.name)).transpose()?;
    let keys = Vec::from_iter(sources.iter().map(|&id| source_key(graph, id)));
    let cached = caches
        .releases()
        .reusable_sources(&keys, release.as_ref().zip(earlier.map(|it| &it.sources)));
    let cached_tree = |id: &StepId| cached.get(&source_key(graph, *id)).map(|it| it.tree);
    let missing = Vec::from_iter(sources.iter().copied().filter(|id| cached_tree(id).is_none()));
    let fetched_tree = work.make(&missing)?;

    let task = work.ui.begin(Activity::Push, "the graph");
    let index = index(work, &|id| cached_tree(id).or_else(|| fetched_tree(id)), &*task)?;
    let trees = index_first(index, missing.iter().filter_map(&fetched_tree));
    caches.releases().push(
        &name(index),
        mode,
        &trees,
        &Vec::from_iter(cached.into_values()),
        &*task,
    )?;
    task.done();
    Ok(index)
}

/// Returns the bundle's index, and the size of the file.
pub fn write_bundle(work: &Work<'_>, file: TempFile) -> Result<(TreeHash, u64), Failure> {
    mark_as_output(&file.file);
    let sources = work.sources();
    let tree_of = work.make(&sources)?;
    let task = work.ui.begin(Activity::Export, "the bundle");
    let index = index(work, &tree_of, &*task)?;
    let trees = index_first(index, sources.iter().filter_map(tree_of));
    work.context.caches.releases().write_bundle(
        &trees,
        &mut BufWriter::new(file.writer()),
        &*task,
    )?;
    let size = file.finish()?;
    task.done();
    Ok((index, size))
}

/// Adds the index to the store. `tree_of` knows the tree of each source.
fn index(
    work: &Work<'_>,
    tree_of: &dyn Fn(&StepId) -> Option<TreeHash>,
    task: &dyn Task,
) -> Result<TreeHash, Failure> {
    Ok(match work.origin {
        Origin::Recipes(resolver, evaluated) => bundle::freeze(resolver, evaluated, tree_of, task)?,
        Origin::Bundle(bundle) => bundle.index,
    })
}

fn index_first(index: TreeHash, sources: impl Iterator<Item = TreeHash>) -> Vec<TreeHash> {
    std::iter::once(index).chain(BTreeSet::from_iter(sources)).collect()
}

fn source_key(graph: &Graph, id: StepId) -> Key {
    graph[id].action.map(|it| it.index()).document().key()
}

fn fingerprints(work: &Work<'_>) -> Vec<(Target, Key)> {
    let all = work.context.graph.fingerprints();
    work.targets.iter().map(|(target, step)| (target.clone(), all[step.index()])).collect()
}
