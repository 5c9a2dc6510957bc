//! The project in a bundle: what it takes to evaluate the targets again, with changes.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::{Bundle, BundleError, project_folder};
use crate::model::{
    Action, Entry, Graph, Mode, Patch, Selection, Source, Task, Tree, TreePath, redact_credentials,
};
use crate::recipe::{Pinner, plain_text};
use crate::store::{Staging, Store, StoreError};

/// A value this long is taken for the token wherever it stands, as in a constant of its own.
const SHORTEST_TOKEN: usize = 12;

/// The folder of the project that a `local` source's paths start from.
pub fn place_of(source: &Source, project: &Path) -> Option<TreePath> {
    let Source::Local { snapshot, .. } = source else { return None };
    TreePath::parse(snapshot.folder.strip_prefix(project).ok()?.as_os_str().as_bytes()).ok()
}

/// Without the graph's own `local` sources, which the bundle holds anyway.
pub fn gather(
    pinner: &Pinner<'_>,
    graph: &Graph,
    staging: &Staging<'_>,
    task: &dyn Task,
) -> Result<Tree, BundleError> {
    let (root, track) = (pinner.recipes.project().root(), &pinner.recipes.settings().track.name);
    let in_graph: Vec<_> = graph
        .iter()
        .filter_map(|(_, step)| match &step.action {
            Action::Source(source) => Some((place_of(source, root)?, source.document())),
            _ => None,
        })
        .collect();
    let mut project = Tree::default();
    for source in pinner.own_files()? {
        if let Some(place) = place_of(&source, root)
            .filter(|it| !in_graph.contains(&(it.clone(), source.document())))
        {
            let tree = pinner.fetch_own(&source, task)?;
            project
                .graft(&place, &pinner.sources.store.trees.get(tree)?)
                .map_err(StoreError::from)?;
        }
    }
    hide_tokens(pinner, staging, &mut project)?;
    // A graph with something private is only frozen on request. It then needs these too.
    let with_private = graph.private_definition().is_some();
    for (_, step) in graph.iter().filter(|(_, step)| step.privacy.has_private_definition()) {
        let Action::Derivation(build) = &step.action else { continue };
        for Patch { file, text, .. } in &build.patches {
            project
                .add_file(file, staging.add_bytes(text, Mode::FILE)?)
                .map_err(StoreError::from)?;
        }
    }
    // The user's own rdrv.toml may hold the addresses and passwords of their caches.
    let config = toml::Table::from_iter([("track".to_owned(), track.as_str().into())]).to_string();
    for (path, text) in
        [(lock_path(track), pinner.used_lock(with_private)), ("rdrv.toml".to_owned(), config)]
    {
        project
            .add_file(&path, staging.add_bytes(text.as_bytes(), Mode::FILE)?)
            .map_err(StoreError::from)?;
    }
    Ok(project)
}

/// Building the bundle needs no address, and whoever varies its project needs their own token.
fn hide_tokens(
    pinner: &Pinner<'_>,
    staging: &Staging<'_>,
    project: &mut Tree,
) -> Result<(), StoreError> {
    let tokens = pinner.tokens();
    let is_recipe =
        |path: &TreePath| [".star", ".toml"].iter().any(|it| path.name().ends_with(it.as_bytes()));
    let recipes = project.files().filter(|(path, _)| is_recipe(path));
    for (path, blob) in Vec::from_iter(recipes.map(|(path, blob)| (path.clone(), *blob))) {
        let text = plain_text(&pinner.sources.store.blobs.read(&blob)?);
        let hide = |text: String, pair: &String| {
            let (name, value) = pair.split_once('=').unwrap_or_default();
            let text = text.replace(pair, &format!("{name}=***"));
            if value.len() < SHORTEST_TOKEN { text } else { text.replace(value, "***") }
        };
        let hidden = redact_credentials(&tokens.iter().fold(text.clone(), hide)).into_owned();
        if hidden != text {
            project.insert(path, Entry::File(staging.add_bytes(hidden.as_bytes(), blob.mode)?))?;
        }
    }
    Ok(())
}

fn lock_path(track: &str) -> String {
    format!("derivations/tracks/{track}.lock")
}

impl Bundle {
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

    /// Writes the project into `folder`, and returns its top names. The store must hold the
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
            return Err(BundleError::InTheWay(taken.display().to_string()));
        }
        for (path, entry) in project.iter() {
            store.blobs.copy_entry(entry, &folder.join(path.as_path()))?;
        }
        Ok(tops.iter().map(ToString::to_string).collect())
    }
}
