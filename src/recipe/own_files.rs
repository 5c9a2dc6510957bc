//! The project's files that its recipes need in order to be evaluated.

use std::sync::Arc;

use super::ask::unanswered_about;
use super::builtins::Context;
use super::draft::{Kind, Place};
use super::{Pinner, RecipeError};
use crate::model::{Action, Patterns, Snapshot, Source, Task, TreeHash, TreePath, is_credential};

/// Taken whole, since another arch or setting may need more of them.
const FOLDERS: [&str; 2] = ["derivations", "patches"];

impl Pinner<'_> {
    /// Each as a `local` source, without what the project marks private.
    pub fn own_files(&self) -> Result<Vec<Source>, RecipeError> {
        let loaded = self.recipes.files.iter().map(|it| it.display().to_string());
        let mut whole: Vec<_> = FOLDERS.map(str::to_owned).into_iter().chain(loaded).collect();
        let mut wanted = Vec::new();
        for draft in self.recipes.context.drafts.borrow().iter() {
            match &draft.kind {
                Kind::Local { place: Place::Project(path), exclude, gitignore } => {
                    wanted.push((path.clone(), exclude.clone(), *gitignore));
                }
                Kind::Made(action) if let Action::Derivation(build) = &**action => {
                    whole.extend(build.patches.iter().map(|patch| patch.file.clone()));
                }
                _ => {}
            }
        }
        let whole = whole.iter().filter_map(|path| self.recipes.project().find(path).ok());
        wanted.extend(whole.map(|path| (path, Patterns::default(), true)));
        let scan = |(path, exclude, gitignore): (TreePath, Patterns, bool)| {
            let place = Place::Project(path.clone());
            let source = self.scan_place(&place, &exclude, gitignore);
            Ok(self.public_part(source.map_err(unanswered_about(path))?))
        };
        wanted.into_iter().map(scan).filter_map(Result::transpose).collect()
    }

    /// `None` if nothing of it is left.
    fn public_part(&self, source: Source) -> Option<Source> {
        let Source::Local { snapshot, .. } = source else { return None };
        let Context { marks, project, .. } = &self.recipes.context;
        let (marks, folder) = (marks.borrow(), snapshot.folder.clone());
        let tree = snapshot
            .tree
            .filter(|path, _| !marks.covers_file(project, &folder.join(path.as_path())));
        let is_gone = tree.iter().next().is_none() && marks.covers_file(project, &folder);
        (!is_gone).then(|| Source::Local {
            tree: tree.hash(),
            snapshot: Arc::new(Snapshot { folder, tree }),
        })
    }

    /// The credentials in the queries of the recipes' downloads, each as `name=value`.
    pub fn tokens(&self) -> Vec<String> {
        let drafts = self.recipes.context.drafts.borrow();
        let queries = drafts.iter().filter_map(|draft| match &draft.kind {
            Kind::Url { url, .. } => url.query(),
            _ => None,
        });
        let is_token = |pair: &&str| {
            pair.split_once('=')
                .is_some_and(|(name, value)| is_credential(name) && !value.is_empty())
        };
        queries.flat_map(|query| query.split('&')).filter(is_token).map(str::to_owned).collect()
    }

    pub fn fetch_own(&self, source: &Source, task: &dyn Task) -> Result<TreeHash, RecipeError> {
        self.sources.fetch(source, task).map_err(unanswered_about("the project"))
    }
}
