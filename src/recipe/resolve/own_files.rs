//! The project's files that its recipes need in order to be evaluated.

use std::sync::Arc;

use super::ask::{Asker, unanswered_about};
use crate::model::{Action, Patterns, Snapshot, Source, TreePath, is_credential};
use crate::recipe::builtins::Context;
use crate::recipe::error::RecipeError;
use crate::recipe::eval::Recipes;
use crate::recipe::pending::{Kind, LocalPath};

/// These folders are taken whole, since another arch or setting may need more of their files.
const FOLDERS: [&str; 2] = ["derivations", "patches"];

/// Each file or folder as a `local` source, without what the project marks private.
pub fn scan(asker: &Asker<'_>) -> Result<Vec<Source>, RecipeError> {
    let loaded = asker.recipes.files.iter().map(|it| it.display().to_string());
    let mut whole: Vec<_> = FOLDERS.map(str::to_owned).into_iter().chain(loaded).collect();
    let mut wanted = Vec::new();
    for step in asker.recipes.context.pending.borrow().iter() {
        match &step.kind {
            Kind::Local { place: LocalPath::Project(path), exclude, gitignore } => {
                wanted.push((path.clone(), exclude.clone(), *gitignore));
            }
            Kind::Action(action) if let Action::Derivation(build) = &**action => {
                whole.extend(build.patches.iter().map(|patch| patch.file.clone()));
            }
            _ => {}
        }
    }
    let whole = whole.iter().filter_map(|path| asker.recipes.project().find(path).ok());
    wanted.extend(whole.map(|path| (path, Patterns::default(), true)));
    let scan = |(path, exclude, gitignore): (TreePath, Patterns, bool)| {
        let place = LocalPath::Project(path.clone());
        let source = asker.scan_path(&place, &exclude, gitignore);
        Ok(public_part(asker.recipes, source.map_err(unanswered_about(path))?))
    };
    wanted.into_iter().map(scan).filter_map(Result::transpose).collect()
}

/// `source` without its private files. `None` if all of it is private.
fn public_part(recipes: &Recipes<'_>, source: Source) -> Option<Source> {
    let Source::Local { snapshot, .. } = source else { return None };
    let Context { marks, project, .. } = &recipes.context;
    let (marks, folder) = (marks.borrow(), snapshot.folder.clone());
    let tree =
        snapshot.tree.filter(|path, _| !marks.covers_file(project, &folder.join(path.as_path())));
    let is_gone = tree.iter().next().is_none() && marks.covers_file(project, &folder);
    (!is_gone)
        .then(|| Source::Local { tree: tree.hash(), snapshot: Arc::new(Snapshot { folder, tree }) })
}

/// The credentials in the queries of the recipes' downloads, each as `name=value`.
pub fn tokens(recipes: &Recipes<'_>) -> Vec<String> {
    let pending = recipes.context.pending.borrow();
    let queries = pending.iter().filter_map(|step| match &step.kind {
        Kind::Url { url, .. } => url.query(),
        _ => None,
    });
    let is_token = |pair: &&str| {
        pair.split_once('=').is_some_and(|(name, value)| is_credential(name) && !value.is_empty())
    };
    queries.flat_map(|query| query.split('&')).filter(is_token).map(str::to_owned).collect()
}
