//! Reading a bundle.

use std::collections::BTreeMap;
use std::path::Path;

use super::error::BundleError;
use super::graph;
use super::graph::FrozenStep;
use super::index::{
    DESCRIPTION, Description, FORMAT, FrozenTarget, Versioned, lock_path, project_folder,
};
use crate::cache::Release;
use crate::model::{Selection, Task, Tree, TreeHash, TreePath};
use crate::recipe::{Evaluated, Target, checked_name};
use crate::store::{Store, StoreError};

pub struct Bundle {
    pub index: TreeHash,
    pub track: String,
    pub settings: BTreeMap<String, String>,
    pub evaluated: Evaluated,
    /// Where in the project each `local` source was.
    places: Vec<(TreePath, TreeHash)>,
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
        let Description { track, settings, choices, targets, checks, steps, .. } =
            serde_json::from_slice(&json).map_err(|_| unreadable())?;
        let places = steps.iter().filter_map(FrozenStep::place).collect();
        let read = |path: &str| store.blobs.read(&index.file(path)?).ok();
        let (graph, ids) = graph::thaw(steps, &read).ok_or_else(unreadable)?;
        let target = |FrozenTarget { name, arch, step }| {
            Some((Target { name: checked_name("a target", &name).ok()?, arch }, *ids.get(step)?))
        };
        let targets =
            targets.into_iter().map(target).collect::<Option<_>>().ok_or_else(unreadable)?;
        let checks =
            checks.into_iter().map(target).collect::<Option<_>>().ok_or_else(unreadable)?;
        Ok(Self {
            index: release.index(),
            track,
            settings,
            evaluated: Evaluated { graph, targets, choices, checks, inputs: Vec::new() },
            places,
        })
    }

    pub fn lock(&self, store: &Store) -> Result<Vec<u8>, StoreError> {
        let file = store.trees.get(self.index)?.file(&format!(
            "{}/{}",
            project_folder(),
            lock_path(&self.track)
        ));
        file.map_or(Ok(Vec::new()), |blob| store.blobs.read(&blob))
    }

    /// Whether a `.gitignore` among its `local` sources could hide some of their files.
    pub fn has_ignore_rules(&self, store: &Store) -> Result<bool, StoreError> {
        self.places.iter().try_fold(false, |has, (_, tree)| {
            Ok(has || store.trees.get(*tree)?.files().any(|(path, _)| path.name() == b".gitignore"))
        })
    }

    /// Writes the project into `folder`, and returns its top-level names. The store must hold the
    /// sources. Overwrites nothing.
    pub fn write_project(&self, store: &Store, folder: &Path) -> Result<Vec<String>, BundleError> {
        let mut project = Tree::default();
        for (place, tree) in &self.places {
            project.graft(place, &store.trees.get(*tree)?).map_err(StoreError::from)?;
        }
        let rest = Selection { under: project_folder(), ..Selection::default() }
            .apply(&store.trees.get(self.index)?);
        project.graft(&TreePath::root(), &rest.unwrap_or_default()).map_err(StoreError::from)?;

        let tops =
            Vec::from_iter(project.iter().map(|(path, _)| path).filter(|it| it.parent().is_root()));
        if let Some(taken) =
            tops.iter().map(|it| folder.join(it.as_path())).find(|it| it.symlink_metadata().is_ok())
        {
            return Err(BundleError::AlreadyExists(taken.display().to_string()));
        }
        for (path, entry) in project.iter() {
            store.blobs.copy_entry(entry, &folder.join(path.as_path()))?;
        }
        Ok(tops.iter().map(ToString::to_string).collect())
    }
}
