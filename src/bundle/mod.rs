//! Frozen targets: the evaluated graph, every source, and the project that they came from.
//!
//! Building one runs the graph alone, so it never depends on how a later rdrv evaluates recipes.
//! `docs/formats.md` gives the format.

mod graph;
mod project;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use self::graph::FrozenStep;
use crate::cache::{Release, ReleaseError};
use crate::model::{
    Action, ArchSet, Diagnostic, Mode, StepId, Task, Tree, TreeHash, TreePath, redact,
};
use crate::recipe::{Evaluated, Pinner, RecipeError, Target};
use crate::store::fs::At;
use crate::store::{Store, StoreError};

const FORMAT: u32 = 1;
const DESCRIPTION: &str = "graph.json";
const PROJECT: &str = "project";

#[derive(Debug, thiserror::Error)]
pub enum BundleError {
    #[error("{what} has format {found}, and this rdrv reads format {FORMAT}")]
    NewerFormat { what: String, found: u32 },
    #[error("{0} holds a graph that this rdrv cannot read")]
    Unreadable(String),
    #[error("`{0}` exists already")]
    InTheWay(String),
    #[error(transparent)]
    Recipe(#[from] RecipeError),
    #[error(transparent)]
    Release(#[from] ReleaseError),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Diagnostic for BundleError {
    fn hint(&self) -> Option<String> {
        match self {
            Self::NewerFormat { .. } | Self::Unreadable(_) => Some("upgrade rdrv".to_owned()),
            Self::InTheWay(_) => Some("name a new or empty folder".to_owned()),
            Self::Recipe(error) => error.hint(),
            Self::Release(error) => error.hint(),
            Self::Store(error) => error.hint(),
        }
    }

    fn is_bad_input(&self) -> bool {
        match self {
            Self::Recipe(error) => error.is_bad_input(),
            Self::Release(error) => error.is_bad_input(),
            Self::Store(error) => error.is_bad_input(),
            _ => true,
        }
    }
}

#[derive(Deserialize)]
struct Versioned {
    format: u32,
}

#[derive(Serialize, Deserialize)]
struct Description {
    format: u32,
    track: String,
    /// What `--set` and the track's variables said.
    settings: BTreeMap<String, String>,
    choices: BTreeMap<String, serde_json::Value>,
    targets: Vec<FrozenTarget>,
    steps: Vec<FrozenStep>,
}

#[derive(Serialize, Deserialize)]
struct FrozenTarget {
    name: String,
    arch: Option<ArchSet>,
    step: usize,
}

pub struct Bundle {
    pub index: TreeHash,
    pub track: String,
    pub settings: BTreeMap<String, String>,
    pub evaluated: Evaluated,
    /// Where in the project each `local` source was.
    places: Vec<(TreePath, TreeHash)>,
}

/// Adds the index of a bundle to the store. `tree_of` knows the tree of each source.
pub fn freeze(
    pinner: &Pinner<'_>,
    evaluated: &Evaluated,
    tree_of: &dyn Fn(&StepId) -> Option<TreeHash>,
    task: &dyn Task,
) -> Result<TreeHash, BundleError> {
    let (store, settings) = (pinner.sources.store, pinner.recipes.settings());
    let (staging, mut index) = (store.stage()?, Tree::default());
    let root = pinner.recipes.project().root();
    let steps = evaluated.graph.iter().map(|(id, step)| FrozenStep::of(step, tree_of(&id), root));
    let target = |(Target { name, arch }, step): (Target, StepId)| FrozenTarget {
        name,
        arch,
        step: step.index(),
    };
    let description = Description {
        format: FORMAT,
        track: settings.track.name.clone(),
        settings: settings
            .assignments()
            .map(|it| (it.name.clone(), redact(&it.value).into()))
            .collect(),
        choices: evaluated.choices.clone(),
        targets: evaluated.targets.iter().cloned().map(target).collect(),
        steps: steps.collect(),
    };
    let json = serde_json::to_vec_pretty(&description).at("write a graph in", store.root())?;
    let mut add = |path: &str, bytes: &[u8]| {
        Ok::<_, StoreError>(index.add_file(path, staging.add_bytes(bytes, Mode::FILE)?)?)
    };
    add(DESCRIPTION, &json)?;
    for (_, step) in evaluated.graph.iter() {
        if let Action::Derivation(derivation) = &step.action {
            derivation.patches.iter().try_for_each(|it| add(&graph::patch_path(it), &it.text))?;
        }
    }
    let project = project::gather(pinner, &evaluated.graph, &staging, task)?;
    index.graft(&project_folder(), &project).map_err(StoreError::from)?;
    Ok(staging.commit(&index)?)
}

impl Bundle {
    pub fn open(
        store: &Store,
        release: &Release<'_>,
        task: &dyn Task,
    ) -> Result<Self, BundleError> {
        release.unpack(release.index(), task)?;
        let (index, what) = (store.trees.get(release.index())?, &release.what);
        let unreadable = || BundleError::Unreadable(what.clone());
        let json = store.blobs.read(&index.file(DESCRIPTION).ok_or_else(unreadable)?)?;
        match serde_json::from_slice(&json).map_err(|_| unreadable())? {
            Versioned { format: FORMAT } => {}
            Versioned { format } => {
                return Err(BundleError::NewerFormat { what: what.clone(), found: format });
            }
        }
        let Description { track, settings, choices, targets, steps, .. } =
            serde_json::from_slice(&json).map_err(|_| unreadable())?;
        let places = steps.iter().filter_map(FrozenStep::place).collect();
        let read = |path: &str| store.blobs.read(&index.file(path)?).ok();
        let (graph, ids) = graph::thaw(steps, &read).ok_or_else(unreadable)?;
        let target = |FrozenTarget { name, arch, step }| {
            Some((
                Target { name: crate::recipe::checked_name("a target", &name).ok()?, arch },
                *ids.get(step)?,
            ))
        };
        let targets =
            targets.into_iter().map(target).collect::<Option<_>>().ok_or_else(unreadable)?;
        Ok(Self {
            index: release.index(),
            track,
            settings,
            evaluated: Evaluated { graph, targets, choices },
            places,
        })
    }
}

fn project_folder() -> TreePath {
    TreePath::parse(PROJECT).unwrap_or_default()
}
