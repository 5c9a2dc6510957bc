//! Writing a bundle: its graph, and the project files that it takes to evaluate the targets again.

use super::error::BundleError;
use super::graph;
use super::graph::{FrozenStep, place_of};
use super::index::{DESCRIPTION, Description, FORMAT, FrozenTarget, lock_path, project_folder};
use crate::model::{Action, Entry, Graph, Mode, Patch, StepId, Task, Tree, TreeHash, redact};
use crate::recipe::{Evaluated, Resolver, Target, Tokens, plain_text};
use crate::store::fs::At;
use crate::store::{Staging, StoreError};

/// Adds the index of a bundle to the store. `tree_of` knows the tree of each source.
pub fn freeze(
    resolver: &Resolver<'_>,
    evaluated: &Evaluated,
    tree_of: &dyn Fn(&StepId) -> Option<TreeHash>,
    task: &dyn Task,
) -> Result<TreeHash, BundleError> {
    let (store, settings) = (resolver.sources.store, resolver.recipes.settings());
    let (staging, mut index) = (store.stage()?, Tree::default());
    let root = resolver.recipes.project().root();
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
        checks: evaluated.checks.iter().cloned().map(target).collect(),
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
    let project = project_files(resolver, &evaluated.graph, &staging, task)?;
    index.graft(&project_folder(), &project).map_err(StoreError::from)?;
    Ok(staging.commit(&index)?)
}

/// Leaves out the graph's own `local` sources, which the bundle holds anyway.
fn project_files(
    resolver: &Resolver<'_>,
    graph: &Graph,
    staging: &Staging<'_>,
    task: &dyn Task,
) -> Result<Tree, BundleError> {
    let (root, track) =
        (resolver.recipes.project().root(), &resolver.recipes.settings().track.name);
    let in_graph: Vec<_> = graph
        .iter()
        .filter_map(|(_, step)| match &step.action {
            Action::Source(source) => Some((place_of(source, root)?, source.document())),
            _ => None,
        })
        .collect();
    let mut project = Tree::default();
    for source in resolver.own_files()? {
        if let Some(place) = place_of(&source, root)
            .filter(|it| !in_graph.contains(&(it.clone(), source.document())))
        {
            let tree = resolver.fetch_own(&source, task)?;
            project
                .graft(&place, &resolver.sources.store.trees.get(tree)?)
                .map_err(StoreError::from)?;
        }
    }
    hide_tokens(resolver, staging, &mut project)?;
    // A private graph is frozen only on request, and then needs its private patches and pins too.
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
        [(lock_path(track), resolver.used_lock(with_private)), ("rdrv.toml".to_owned(), config)]
    {
        project
            .add_file(&path, staging.add_bytes(text.as_bytes(), Mode::FILE)?)
            .map_err(StoreError::from)?;
    }
    Ok(project)
}

/// Building the bundle needs no address, and a user who changes its project must use their own token.
fn hide_tokens(
    resolver: &Resolver<'_>,
    staging: &Staging<'_>,
    project: &mut Tree,
) -> Result<(), StoreError> {
    let tokens = resolver.tokens();
    let recipes = project.files().filter(|(path, _)| Tokens::may_be_in(path.as_path()));
    for (path, blob) in Vec::from_iter(recipes.map(|(path, blob)| (path.clone(), *blob))) {
        let text = plain_text(&resolver.sources.store.blobs.read(&blob)?);
        let hidden = tokens.hide_in(&text);
        if hidden != text {
            project.insert(path, Entry::File(staging.add_bytes(hidden.as_bytes(), blob.mode)?))?;
        }
    }
    Ok(())
}
