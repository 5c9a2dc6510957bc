//! Keeping an update from leaving a project's patches behind.
//!
//! A folder of patches is named after its source's version, and one that does not exist counts as empty.

use std::collections::{BTreeMap, BTreeSet};

use super::round::{Outcome, Round};
use crate::model::{Action, TreePath};
use crate::recipe::error::InputError;
use crate::recipe::eval::Recipes;
use crate::recipe::pending::Kind;

/// For each step's stem, the folders that it takes patches from, and whether they hold any.
pub struct PatchFolders(BTreeMap<String, BTreeMap<TreePath, bool>>);

impl PatchFolders {
    pub fn of(recipes: &Recipes<'_>, round: &Round) -> Self {
        let pending = recipes.context.pending.borrow();
        let roots = round.outcomes.iter().flat_map(|outcome| match outcome {
            Outcome::Ready(wanted) => BTreeSet::from_iter(wanted.steps()),
            _ => BTreeSet::new(),
        });
        let mut folders = BTreeMap::<_, BTreeMap<_, _>>::new();
        for step in pending.steps_of(roots).into_iter().map(|id| &pending[id]) {
            if let Kind::Action(action) = &step.kind
                && let Action::Derivation(build) = &**action
            {
                for folder in build.patch_patterns.iter().map(|it| &it.folder) {
                    let prefix = format!("{folder}/");
                    let has_patches = build.patches.iter().any(|it| it.file.starts_with(&prefix));
                    folders
                        .entry(step.stem.clone())
                        .or_default()
                        .insert(folder.clone(), has_patches);
                }
            }
        }
        Self(folders)
    }

    /// Fails if a step has left a folder with patches for one that the user has yet to make.
    pub fn check_move_to(&self, after: &Self, recipes: &Recipes<'_>) -> Result<(), InputError> {
        let is_absent =
            |folder: &TreePath| recipes.context.project.find(&folder.to_string()).is_err();
        for (step, before) in &self.0 {
            let Some(after) = after.0.get(step) else { continue };
            let left =
                before.iter().find(|&(it, &has_patches)| has_patches && !after.contains_key(it));
            let taken = after.keys().find(|it| !before.contains_key(it) && is_absent(it));
            if let Some(((left, _), taken)) = left.zip(taken) {
                return Err(InputError::new(
                    format!("this update would build `{step}` without the patches in `{left}`"),
                    format!(
                        "make the folder `{taken}`, copy the patches that are still needed into it, and update again"
                    ),
                ));
            }
        }
        Ok(())
    }
}
