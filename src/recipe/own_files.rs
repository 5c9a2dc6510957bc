//! The project's files that its recipes need in order to be evaluated.

use super::ask::unanswered_about;
use super::draft::{Kind, Place};
use super::{Pinner, RecipeError};
use crate::model::{Action, Patterns, Source, Task, TreeHash, TreePath};

/// Taken whole, since another arch or setting may need more of them.
const FOLDERS: [&str; 2] = ["derivations", "patches"];

impl Pinner<'_> {
    /// Each as a `local` source. What a recipe marks as private is left out.
    pub fn own_files(&self) -> Result<Vec<Source>, RecipeError> {
        let drafts = self.recipes.context.drafts.borrow();
        let loaded = self.recipes.files.iter().map(|it| it.display().to_string());
        let mut whole: Vec<_> = FOLDERS.map(str::to_owned).into_iter().chain(loaded).collect();
        let mut wanted = Vec::new();
        for draft in drafts.iter().filter(|draft| !draft.is_private) {
            match &draft.kind {
                Kind::Local { place: Place::Project(path), exclude } => {
                    wanted.push((path.clone(), exclude.clone()))
                }
                Kind::Made(action) if let Action::Derivation(build) = &**action => {
                    whole.extend(build.patches.iter().map(|patch| patch.file.clone()));
                }
                _ => {}
            }
        }
        let private = drafts.iter().filter_map(|draft| match &draft.kind {
            Kind::Local { place: Place::Project(path), .. } if draft.is_private => Some(path),
            _ => None,
        });
        let private: Vec<_> = private.collect();
        for path in whole.iter().filter_map(|path| self.recipes.project().find(path).ok()) {
            let inside = private.iter().filter_map(|it| it.strip_prefix(&path));
            let exclude =
                Patterns::new(inside.map(|it| globset::escape(&it.to_string())).collect());
            wanted.push((path, exclude.unwrap_or_default()));
        }
        let scan = |(path, exclude): &(TreePath, Patterns)| {
            self.scan_place(&Place::Project(path.clone()), exclude).map_err(unanswered_about(path))
        };
        wanted.iter().map(scan).collect()
    }

    pub fn fetch_own(&self, source: &Source, task: &dyn Task) -> Result<TreeHash, RecipeError> {
        self.sources.fetch(source, task).map_err(unanswered_about("the project"))
    }
}
