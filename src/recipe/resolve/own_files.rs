//! The project's files that its recipes need in order to be evaluated.

use std::path::Path;
use std::sync::Arc;

use super::ask::{Asker, unanswered_about};
use crate::model::{Action, Patterns, Snapshot, Source, TreePath};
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
    let folders = asker.recipes.context.inputs.all.iter().filter(|it| it.source.is_none());
    let folders = Vec::from_iter(folders.map(|it| it.project.root()));
    let in_project = |path: &Path| {
        let inside = path.strip_prefix(asker.recipes.project().root()).ok()?;
        let is_of_folder = folders.iter().any(|it| path.starts_with(it));
        TreePath::parse(inside.as_os_str().as_encoded_bytes()).ok().filter(|_| is_of_folder)
    };
    let of_inputs = folders.iter().flat_map(|root| FOLDERS.map(|it| root.join(it)));
    whole.extend(of_inputs.filter_map(|it| in_project(&it)).map(|it| it.to_string()));
    let mut wanted = Vec::new();
    for step in asker.recipes.context.pending.borrow().iter() {
        match &step.kind {
            Kind::Local { place: LocalPath::Project(path), exclude, gitignore } => {
                wanted.push((path.clone(), exclude.clone(), *gitignore));
            }
            // A bundle's project needs the inputs that are folders of it.
            Kind::Local { place: place @ LocalPath::Input(..), exclude, gitignore } => {
                let path = in_project(&place.path(asker.recipes.project()));
                wanted.extend(path.map(|it| (it, exclude.clone(), *gitignore)));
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
