//! A derivation's sandbox: its inputs, its writable folders and its environment.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::root::Root;
use crate::model::{
    Cost, Derivation, Entry, FIXED_TIME, PATCHED_TIME, Patch, SYSTEM_PATH, TreeHash,
};
use crate::realise::context::Context;
use crate::realise::error::StepError;
use crate::sandbox::{Isolation, Mount, Program, Sandbox, Spec};
use crate::source::patch;
use crate::store::{Checkout, Scratch, Store, StoreError, fs};

/// Where the phases' scripts are, inside the sandbox.
pub const SCRIPTS: &str = "/in/.run";

/// What build tools take their number of jobs from, where they have no jobserver.
pub const JOB_VARIABLES: [&str; 3] = ["CARGO_BUILD_JOBS", "CMAKE_BUILD_PARALLEL_LEVEL", "MAX_JOBS"];

/// The folder that an incremental build's `/src` lies over.
pub const MIRROR: &str = "mirror";

/// The driver's devices, and where ROCm's runtime reads which GPUs there are.
const GPU_PATHS: [&str; 3] = ["/dev/kfd", "/dev/dri", "/sys"];

/// A sandbox that is ready to run, with its folders.
pub struct Attempt {
    pub build_dir: BuildDir,
    pub sandbox: Sandbox,
    pub resumed: Option<Resumed>,
}

/// The saved work that an attempt starts from.
#[derive(Clone, Copy)]
pub struct Resumed {
    pub progress: Progress,
    pub tree: TreeHash,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Progress {
    /// The number of phases that had finished.
    pub phase: usize,
    pub cost: Cost,
}

impl Attempt {
    pub fn folders(&self) -> Vec<PathBuf> {
        self.build_dir.writable(&self.sandbox).into_iter().map(|(_, folder)| folder).collect()
    }
}

pub struct BuildDir {
    pub base: TreeHash,
    /// The store's trees that the sandbox mounts.
    checkouts: BTreeMap<TreeHash, Checkout>,
    /// The layer that gives the patched files their later date.
    _patched_files: Option<Scratch>,
    pub folders: Scratch,
    pub spec: Spec,
}

impl BuildDir {
    pub fn prepare(
        context: &Context<'_>,
        base: Root,
        derivation: &Derivation<TreeHash>,
        jobs: usize,
    ) -> Result<Self, StepError> {
        if !context.has_gpu_for(derivation) {
            return Err(StepError::NoGpu(derivation.arch.clone()));
        }
        let (store, mut checkouts) = (context.sources.store, BTreeMap::new());
        let mut checkout = |tree: TreeHash| {
            let checkout = checkouts.remove(&tree).map_or_else(|| store.checkouts.get(tree), Ok)?;
            Ok::<_, StoreError>(OsString::from(&checkouts.entry(tree).or_insert(checkout).folder))
        };
        let folders = store.scratch()?;
        let own_folder = |name: &str, mode| {
            fs::create_folder(&folders.join(name), mode).map(|()| folders.join(name))
        };

        let (source, patched_files) = patched_source(store, derivation)?;
        derivation.patches.iter().for_each(|it| warn_of_files_left_out(context, it));
        let mut lower = Vec::from_iter(patched_files.iter().map(|it| it.path().into()));
        lower.extend(match source {
            Some(_) if derivation.is_incremental => Some(own_folder(MIRROR, 0o755)?.into()),
            source => source.map(&mut checkout).transpose()?,
        });
        let inputs = derivation.inputs.iter().map(|(name, &it)| Ok((name.clone(), checkout(it)?)));
        let files = derivation.run.iter().map(|it| (it.name.clone(), it.script.clone())).collect();
        let mut mounts = vec![
            Mount::writable(own_folder("tmp", 0o1777)?, "/tmp"),
            // On disk, since files in memory belong to no process and would not be counted.
            Mount::writable(own_folder("shm", 0o1777)?, "/dev/shm"),
            match lower.is_empty() {
                true => Mount::writable(own_folder("src", 0o755)?, "/src"),
                false => Mount::Overlay { lower, target: "/src".into() },
            },
            Mount::Views {
                layers: inputs.collect::<Result<_, StoreError>>()?,
                target: "/in".into(),
            },
            Mount::Texts { files, target: SCRIPTS.into() },
        ];
        if derivation.capture.is_none() {
            mounts.push(Mount::writable(own_folder("out", 0o755)?, "/out"));
        }
        let for_gpu = GPU_PATHS.iter().filter(|it| derivation.needs_gpu && Path::new(it).exists());
        mounts.extend(for_gpu.map(|path| Mount::read_only(path, path)));
        let programs = derivation.run.iter().filter_map(|phase| {
            Program::from_words(&["/bin/sh", "-eu", &format!("{SCRIPTS}/{}", phase.name)])
        });

        let (lowest, additions) =
            (checkout(base.tree)?, store.checkouts.get_upper(base.additions)?);
        let root = vec![additions.folder.clone().into(), lowest];
        checkouts.insert(base.additions, additions);
        let spec = Spec {
            root,
            data_layer: store.checkouts.data_layer().map(Into::into),
            isolation: Isolation::Build,
            mounts,
            env: environment(derivation, jobs),
            workdir: "/src".into(),
            programs: programs.collect(),
            is_attached: false,
            cores: Vec::new(),
        };
        Ok(Self { base: base.tree, checkouts, _patched_files: patched_files, folders, spec })
    }

    /// Sets a variable, unless the step's flags have.
    pub fn set_default(&mut self, name: &str, value: String) {
        if self.spec.env.iter().all(|(taken, _)| taken != name) {
            self.spec.env.push((name.into(), value.into()));
        }
    }

    /// Fails if one of its inputs is damaged.
    pub fn audit(&self, store: &Store) -> Result<(), StoreError> {
        self.checkouts.values().try_for_each(|checkout| store.checkouts.audit(checkout))
    }

    /// The folders that the scripts can write to and that outlast the sandbox, by name.
    pub fn writable(&self, sandbox: &Sandbox) -> Vec<(&'static str, PathBuf)> {
        let own = ["out", "src", "tmp"].map(|name| (name, self.folders.join(name)));
        let overlays = [("root", sandbox.changes(0)), ("src", sandbox.changes(1))];
        own.into_iter().chain(overlays).filter(|(_, folder)| folder.exists()).collect()
    }
}

/// The source with its patches, and a layer of just the files that they have changed.
fn patched_source(
    store: &Store,
    Derivation { src, patches, .. }: &Derivation<TreeHash>,
) -> Result<(Option<TreeHash>, Option<Scratch>), StepError> {
    if patches.is_empty() {
        return Ok((*src, None));
    }
    let patched = patch::apply(store, *src, patches)?;
    let before = src.map(|it| store.trees.get(it)).transpose()?.unwrap_or_default();
    let changed = store.trees.get(patched)?.filter(|path, entry| match (before.get(path), entry) {
        (Some(Entry::File(old)), Entry::File(new)) => old.hash != new.hash,
        (_, new) => matches!(new, Entry::File(_)),
    });
    Ok((Some(patched), Some(store.checkouts.dated_copy(&changed, PATCHED_TIME)?)))
}

fn warn_of_files_left_out(context: &Context<'_>, Patch { file, text, .. }: &Patch) {
    if let Some(line) = patch::files_left_out(text).next() {
        context.reporter.warn(&format!(
            "`{file}` says `{line}`, and has no change for that; `git diff --binary` would write one"
        ));
    }
}

/// A change here changes builds, so it needs a new version of the derivation kind.
fn environment(derivation: &Derivation<TreeHash>, jobs: usize) -> Vec<(OsString, OsString)> {
    let mut env = BTreeMap::from([
        ("CTEST_PARALLEL_LEVEL", jobs.to_string()),
        ("HOME", "/tmp".to_owned()),
        ("JOBS", jobs.to_string()),
        ("LANG", "C.UTF-8".to_owned()),
        ("MAKEFLAGS", format!("-j{jobs}")),
        ("PATH", SYSTEM_PATH.to_owned()),
        ("SOURCE_DATE_EPOCH", FIXED_TIME.to_string()),
        ("TZ", "UTC".to_owned()),
    ]);
    env.extend(JOB_VARIABLES.map(|name| (name, jobs.to_string())));
    env.extend(derivation.arch.iter().map(|arch| ("ARCH", arch.as_cmake_list())));
    env.extend(derivation.flags.iter().map(|(name, value)| (name.as_str(), value.clone())));
    env.into_iter().map(|(name, value)| (name.into(), value.into())).collect()
}
