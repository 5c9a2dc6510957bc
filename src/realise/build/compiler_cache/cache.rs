//! Filling a step's ccache folder from the store and the caches before the build, and keeping it afterwards.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use super::folder::{self, Coverage, Scope};
use super::settings::Settings;
use super::stats::Stats;
use crate::model::{
    Action, Activity, Compiles, Cost, Derivation, Document, Entry, FIXED_TIME, Key, Mode, Record,
    StepId, Tree, TreeHash,
};
use crate::realise::build::build_dir::BuildDir;
use crate::realise::context::Context;
use crate::realise::error::StepError;
use crate::store::{Scratch, StoreError, fs};

pub struct CompilerCache<'a> {
    context: &'a Context<'a>,
    id: StepId,
    settings: Settings,
    owner: Owner,
    /// What the build sees as `$CCACHE_DIR`.
    folder: Scratch,
    stats: Stats,
}

/// Whose folders a build writes.
#[derive(Clone, Copy, PartialEq)]
enum Owner {
    User,
    /// A foreign script can write anything into its folder. Any other step that read it, even a foreign one,
    /// might have the key of one of the user's. So the folder serves only the step with this key.
    Foreign(Key),
}

impl<'a> CompilerCache<'a> {
    /// `None` for a step that has not asked for one. Without `may_load`, as for `--fresh` and rebuilds,
    /// the folder starts empty. Entries are dated `FIXED_TIME`, so `keep` can tell which were used.
    pub fn open(
        context: &'a Context<'a>,
        id: StepId,
        derivation: &Derivation<TreeHash>,
        base: TreeHash,
        may_load: bool,
    ) -> Result<Option<Self>, StepError> {
        let store = context.sources.store;
        let Some(wanted) = &derivation.compiler_cache else { return Ok(None) };
        let settings = Settings::of(store, derivation, base, wanted.toolchain)?;
        let owner = match context.is_foreign {
            true => Owner::Foreign(Action::Derivation(derivation.clone()).document().key()),
            false => Owner::User,
        };
        let entries = if may_load { load(context, id, &settings, owner)? } else { Tree::default() };
        let folder = store.checkouts.dated_copy(&entries, FIXED_TIME)?;
        let stats = Stats::in_folder(folder.path())?;
        Ok(Some(Self { context, id, settings, owner, folder, stats }))
    }

    pub fn install(&self, build_dir: &mut BuildDir) {
        self.settings.install(self.folder.path(), build_dir);
    }

    pub fn folder(&self) -> PathBuf {
        self.folder.path().to_owned()
    }

    /// The hits and misses so far.
    pub fn compiles(&self) -> Compiles {
        self.stats.count()
    }

    /// Keeps the entries that the build has used or made. Call it once all its processes have ended.
    /// Returns whether the next run will have them, which may be on another machine if this run pushes.
    pub fn keep(&self, coverage: Coverage) -> Result<bool, StoreError> {
        let Context { sources, graph, caches, reporter, .. } = self.context;
        let store = sources.store;
        let has_readers = self.owner == Owner::User || coverage == Coverage::Partial;
        let used = if has_readers { self.used_entries()? } else { Tree::default() };
        if used.iter().next().is_none() {
            return Ok(false);
        }
        let is_private = graph.private_work(self.id).is_some();
        let [any_arch, own] = slots(self.context, self.id, &self.settings, self.owner, is_private);
        // The store and each cache extend their own last folder, so entries that only this store has are not pushed.
        let next = |earlier: &Tree| {
            let tree = folder::next_generation(earlier, &used, coverage)?;
            let cost = Cost { bytes: Some(tree.size()), ..Cost::default() };
            let tree = store.trees.add(&tree)?;
            Ok([&any_arch, &own].map(|slot| Record { tree, cost, ..slot.clone() }))
        };
        // A build that failed early must not hide the entries of another arch's whole build.
        let may_replace = |ours: &Record, theirs: &Record| {
            coverage == Coverage::Complete || ours.cost.bytes >= theirs.cost.bytes
        };

        let name = format!("the compiles of {}", graph[self.id].name);
        // `Activity::Save` delays the forced exit after a signal.
        let saving = crate::runtime::check_interrupted()
            .is_err()
            .then(|| reporter.begin(Activity::Save, &name));
        let [shared, ours] = next(&undamaged_files(self.context, store.saved_work.get(own.key)?)?)?;
        store.saved_work.add(&ours)?;
        if store.saved_work.get(shared.key)?.is_none_or(|theirs| may_replace(&shared, &theirs)) {
            store.saved_work.add(&shared)?;
        }
        let stays_here = is_private || saving.is_some();
        Ok(stays_here || caches.push_compiles(&name, [any_arch.key, own.key], &next, &may_replace))
    }

    /// ccache gives an entry today's date when it writes it, and also when it hits it.
    fn used_entries(&self) -> Result<Tree, StoreError> {
        let store = self.context.sources.store;
        let (staging, mut used) = (store.stage()?, Tree::default());
        fs::walk(self.folder.path(), |path, place, metadata| {
            fs::make_accessible(place, metadata)?;
            if metadata.is_file()
                && metadata.mtime() != i64::from(FIXED_TIME)
                && folder::is_entry(path)
            {
                let copy = staging.adopt_output(place.to_owned(), Mode::FILE)?;
                let scope = Scope::of_entry(path, place, self.settings.context);
                used.insert(scope.path(path)?, Entry::File(copy))?;
            }
            Ok(true)
        })?;
        staging.commit(&used).map(|_| used)
    }
}

/// The two records, without trees, under which a step's folders are kept: the one that any arch
/// wrote last, and that of its own arch. So machines that build different arches do not
/// overwrite each other's.
fn slots(
    context: &Context<'_>,
    id: StepId,
    settings: &Settings,
    owner: Owner,
    is_private: bool,
) -> [Record; 2] {
    let step = &context.graph[id];
    [format!("{}.*", step.stem), step.name.clone()].map(|step| {
        let step = match owner {
            Owner::User => step,
            Owner::Foreign(key) => format!("{step}@{key:.32}"),
        };
        let document = Document::of_compiler_cache(&step, settings.toolchain, is_private);
        let kind = if is_private { "private compiles" } else { "compiles" };
        let name = format!("{kind} of {step} on {}", context.track);
        Record::new(name, document, TreeHash::of(b""), Cost::default())
    })
}

/// The entries that may serve this build, at their paths in ccache's folder.
fn load(
    context: &Context<'_>,
    id: StepId,
    settings: &Settings,
    owner: Owner,
) -> Result<Tree, StoreError> {
    let Context { sources, graph, caches, .. } = context;
    let name = format!("the compiles of {}", graph[id].name);
    let every_scope = [Scope::Results, Scope::Context(settings.context)];
    let mut entries = Tree::default();
    // Any step may read the user's public entries.
    let readable = [Owner::User].into_iter().chain((owner != Owner::User).then_some(owner));
    for slot in readable.flat_map(|owner| slots(context, id, settings, owner, false)) {
        for record in caches.saved_work(slot.key, &name) {
            let task = context.reporter.begin(Activity::Substitute, &name);
            if caches.download_saved_work(&record, &name, &*task)? {
                folder::add_entries(
                    &undamaged_files(context, Some(record))?,
                    &every_scope,
                    &mut entries,
                );
            }
        }
        let own = undamaged_files(context, sources.store.saved_work.get(slot.key)?)?;
        folder::add_entries(&own, &every_scope, &mut entries);
    }
    // An ordinary build that hits a private result has the same source, so it may share that
    // result. ccache's manifests are left out: they hold hashes of private headers.
    let scopes =
        if graph.private_work(id).is_some() { &every_scope[..] } else { &[Scope::Results] };
    for slot in slots(context, id, settings, owner, true) {
        let private = undamaged_files(context, sources.store.saved_work.get(slot.key)?)?;
        folder::add_entries(&private, scopes, &mut entries);
    }
    Ok(entries)
}

/// A kept folder without its damaged files. Those are just compiled again.
fn undamaged_files(context: &Context<'_>, record: Option<Record>) -> Result<Tree, StoreError> {
    let (store, Some(record)) = (context.sources.store, record) else {
        return Ok(Tree::default());
    };
    let warn = |damage: &StoreError| {
        let name = &record.name;
        context.reporter.warn(&format!("some {name} are damaged in the store, and are not used"));
        store.blobs.evict(damage)
    };
    let mut tree = match store.trees.get(record.tree) {
        Err(damage @ StoreError::Damaged(_)) => return warn(&damage).map(|()| Tree::default()),
        tree => tree?,
    };
    let damaged =
        tree.files().filter_map(|(path, it)| Some((path.clone(), store.blobs.verify(it).err()?)));
    for (path, damage) in Vec::from_iter(damaged) {
        warn(&damage)?;
        tree.remove(&path);
    }
    Ok(tree)
}
