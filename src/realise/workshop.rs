//! A derivation's sandbox: its inputs, its writable folders and its environment.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use super::execute::stack;
use super::{Realiser, StepError};
use crate::image::SYSTEM_PATH;
use crate::model::{Derivation, Entry, FIXED_TIME, Mode, Tree, TreeError, TreeHash, TreePath};
use crate::sandbox::{Isolation, Mount, Program, Sandbox, Spec};
use crate::source::patch;
use crate::store::{Scanned, Scratch, Store, StoreError, fs};

/// Where the phases' scripts are, inside the sandbox.
pub const SCRIPTS: &str = "/in/.run";

/// The folders that belong to the sandbox, and so to no capture.
const MOUNT_POINTS: [&str; 5] = ["dev", "in", "proc", "src", "tmp"];

/// What build tools take their number of jobs from, beside `JOBS` and `MAKEFLAGS`.
const JOB_VARIABLES: [&str; 4] =
    ["CARGO_BUILD_JOBS", "CMAKE_BUILD_PARALLEL_LEVEL", "CTEST_PARALLEL_LEVEL", "MAX_JOBS"];

/// The folder that an incremental build's `/src` lies over.
pub const MIRROR: &str = "mirror";

pub struct Workshop {
    base: TreeHash,
    /// All that it mounts of the store.
    pub checkouts: Vec<TreeHash>,
    pub folders: Scratch,
    pub spec: Spec,
}

impl Workshop {
    pub fn prepare(
        realiser: &Realiser<'_>,
        derivation: &Derivation<TreeHash>,
        jobs: usize,
    ) -> Result<Self, StepError> {
        let store = realiser.sources.store;
        let base =
            realiser.bases.get(derivation.base.clone(), || stack(store, &derivation.base))?;
        let mut checkouts = Vec::new();
        let mut checkout = |tree| store.checkout(tree).inspect(|_| checkouts.push(tree));
        let folders = store.scratch()?;
        let own_folder = |name: &str, mode| {
            fs::create_folder(&folders.join(name), mode).map(|()| folders.join(name))
        };

        let source = match &derivation.patches[..] {
            [] => derivation.src,
            patches => Some(patch::apply(store, derivation.src, patches)?),
        };
        let source = match source {
            Some(_) if derivation.is_incremental => Some(own_folder(MIRROR, 0o755)?),
            source => source.map(&mut checkout).transpose()?,
        };
        let mut mounts = vec![
            Mount::writable(own_folder("tmp", 0o1777)?, "/tmp"),
            // On disk, since files in memory belong to no process and would escape the gauge.
            Mount::writable(own_folder("shm", 0o1777)?, "/dev/shm"),
            match source {
                Some(source) => Mount::Overlay { lower: source.into(), target: "/src".into() },
                None => Mount::writable(own_folder("src", 0o755)?, "/src"),
            },
        ];
        if derivation.capture.is_none() {
            mounts.push(Mount::writable(own_folder("out", 0o755)?, "/out"));
        }
        for (name, &input) in &derivation.inputs {
            mounts.push(Mount::read_only(checkout(input)?, format!("/in/{name}")));
        }

        let files = derivation.run.iter().map(|it| (it.name.clone(), it.script.clone())).collect();
        mounts.push(Mount::Texts { files, target: SCRIPTS.into() });
        let programs = derivation.run.iter().filter_map(|phase| {
            Program::from_words(&["/bin/sh", "-eu", &format!("{SCRIPTS}/{}", phase.name)])
        });

        let underlay = checkout(realiser.underlay(derivation)?)?;
        let spec = Spec {
            root: checkout(base)?.into(),
            underlay: Some(underlay.into()),
            isolation: Isolation::Build,
            mounts,
            env: environment(derivation, jobs),
            workdir: "/src".into(),
            programs: programs.collect(),
            is_attached: false,
            cores: Vec::new(),
        };
        Ok(Self { base, checkouts, folders, spec })
    }

    /// All that the scripts can write to and that outlasts them, by name.
    pub fn writable(&self, sandbox: &Sandbox) -> Vec<(&'static str, PathBuf)> {
        let own = ["out", "src", "tmp"].map(|name| (name, self.folders.join(name)));
        let overlays = [("root", sandbox.changes(0)), ("src", sandbox.changes(1))];
        own.into_iter().chain(overlays).filter(|(_, folder)| folder.exists()).collect()
    }

    /// Moves the output into the store.
    pub fn take_output(
        &self,
        store: &Store,
        sandbox: &Sandbox,
        capture: Option<&TreePath>,
    ) -> Result<TreeHash, StepError> {
        let staging = store.stage_in(&self.folders);
        let tree = match capture {
            None => {
                staging.adopt_all(Scanned::folder(&self.folders.join("out"))?, &TreePath::root())?
            }
            Some(named) => {
                let before = store.tree(self.base)?;
                let is_mounted = |path: &TreePath| {
                    MOUNT_POINTS.iter().any(|name| path.names().next() == Some(name.as_bytes()))
                };
                let scanned = Scanned::overlay(before.clone(), &sandbox.changes(0), is_mounted)?;
                // An install often makes `/opt/rocm` a link to the real folder: both are its output.
                let resolved =
                    scanned.tree.resolve_with_links(named).filter(|(it, _)| !is_mounted(it));
                let (folder, links) =
                    resolved.ok_or_else(|| StepError::Uncapturable(named.clone()))?;
                let is_captured =
                    |path: &TreePath| links.iter().chain([&folder]).any(|it| path.starts_with(it));
                staging.adopt_all(scanned, &folder)?.changes_since(&before, is_captured)
            }
        };
        Ok(staging.commit(&tree)?)
    }
}

impl Realiser<'_> {
    fn underlay(&self, derivation: &Derivation<TreeHash>) -> Result<TreeHash, StoreError> {
        let inputs = derivation.inputs.keys().map(|name| format!("/in/{name}"));
        let out = derivation.capture.is_none().then_some("/out");
        let fixed = MOUNT_POINTS.into_iter().chain([SCRIPTS]).chain(out).map(str::to_owned);
        let (store, points) = (self.sources.store, Vec::from_iter(fixed.chain(inputs)));
        self.underlays.get(points.clone(), || {
            let mut tree = Tree::default();
            for point in &points {
                tree.insert(
                    TreePath::parse(point).map_err(TreeError::from)?,
                    Entry::Folder(Mode::FOLDER),
                )?;
            }
            store.add_tree(&tree)
        })
    }
}

/// A change here changes builds, so it needs a new version of the derivation kind.
fn environment(derivation: &Derivation<TreeHash>, jobs: usize) -> Vec<(OsString, OsString)> {
    let mut env = BTreeMap::from([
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
