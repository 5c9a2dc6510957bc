//! `rdrv checkout`: a repository with a commit for each stage's source and for each patch.

use std::path::Path;

use super::error::CheckoutError;
use super::mail::Mail;
use super::objects::HistoryWriter;
use super::stage::{Stage, TRAILER};
use super::state::{SavedCommit, Series, State};
use super::{mail, repository};
use crate::model::{Action, Graph, Patch, Source, StepId, Task, TreeError, TreeHash, TreePath};
use crate::source::patch;
use crate::store::fs::At;
use crate::store::{Store, StoreError, TempFolder};

/// `folder` appears complete or not at all. Each stage comes with the tree of its `src`.
pub fn write(
    store: &Store,
    graph: &Graph,
    stages: &[(Stage<'_>, TreeHash)],
    folder: &Path,
    task: &dyn Task,
) -> Result<(), CheckoutError> {
    let parent = folder.parent().unwrap_or(folder);
    std::fs::create_dir_all(parent).at("create", parent)?;
    let temporary = TempFolder::of(folder)?;
    let root = temporary.path();
    // The user knows the folder by its final name.
    let failed =
        |source| StoreError::Io { action: "write", path: folder.to_owned(), source }.into();
    // libgit2 makes paths absolute.
    let is_inside = |path: &Path| path.iter().any(|name| Some(name) == root.file_name());
    fill(store, graph, stages, root, task).map_err(|error| match error {
        CheckoutError::Git(error) => failed(std::io::Error::other(error.message())),
        CheckoutError::Store(StoreError::Io { path, source, .. }) if is_inside(&path) => {
            failed(source)
        }
        error => error,
    })?;
    std::fs::rename(root, folder).map_err(|_| CheckoutError::AlreadyExists(folder.to_owned()))
}

fn fill(
    store: &Store,
    graph: &Graph,
    stages: &[(Stage<'_>, TreeHash)],
    root: &Path,
    task: &dyn Task,
) -> Result<(), CheckoutError> {
    let origin = match stages.first().map(|(stage, _)| &graph[stage.src].action) {
        Some(Action::Source(Source::Git { remote, .. })) => Some(remote.as_str()),
        _ => None,
    };
    let version =
        stages.first().map(|(stage, tree)| version_of(graph, stage.src, *tree)).unwrap_or_default();
    let repository = repository::create(root, origin)?;

    let (mut history, mut all) = (HistoryWriter::new(&repository, store, task)?, Vec::new());
    for (stage, source) in stages {
        // The patches of an input cannot be saved back, so they count as a part of the source.
        let listed = &stage.derivation.patches;
        let (fixed, own) =
            listed.split_at(listed.iter().rposition(Patch::is_of_input).map_or(0, |it| it + 1));
        let mut tree =
            if fixed.is_empty() { *source } else { patch::apply(store, Some(*source), fixed)? };
        history.commit(store.trees.get(tree)?, &source_message(graph, stage))?;
        let mut patches = Vec::new();
        for patch in own {
            tree = patch::apply(store, Some(tree), std::slice::from_ref(patch))?;
            let commit = history.commit(store.trees.get(tree)?, &patch_message(patch))?;
            patches.push(SavedCommit {
                commit: commit.to_string(),
                subject: mail::subject_of(&repository.find_commit(commit)?),
                file: tree_path(&patch.file)?,
                within: patch.within.clone(),
                blake3: patch.blake3,
            });
        }
        let step = graph[stage.id].stem.clone();
        let default_folder = tree_path(&format!("patches/{step}/{version}"))?;
        all.push(Series {
            step,
            default_folder,
            patterns: stage.derivation.patch_patterns.clone(),
            patches,
        });
    }
    history.check_out(root)?;
    State::new(all).write(root)?;
    Ok(())
}

fn source_message(graph: &Graph, stage: &Stage<'_>) -> Mail {
    let subject = match &graph[stage.src].action {
        Action::Source(Source::Git { remote, commit, .. }) => format!("{remote} at {commit}"),
        Action::Derivation(_) => format!("Output of {}", graph[stage.src].stem),
        _ => graph[stage.src].stem.clone(),
    };
    let body = format!("{TRAILER}: {}", graph[stage.id].stem);
    Mail { subject: Some(subject), body, ..Mail::default() }
}

/// A patch that has no subject gets its file's name.
fn patch_message(patch: &Patch) -> Mail {
    let mut mail = Mail::parse(&patch.text);
    let name = Path::new(&patch.file).file_stem().unwrap_or_default().to_string_lossy();
    mail.subject = mail.subject.filter(|it| !it.is_empty()).or(Some(name.into_owned()));
    mail
}

fn version_of(graph: &Graph, source: StepId, tree: TreeHash) -> String {
    match &graph[source].action {
        Action::Source(Source::Git { commit, .. }) => format!("{commit:.12}"),
        _ => format!("{tree:.12}"),
    }
}

fn tree_path(text: &str) -> Result<TreePath, StoreError> {
    Ok(TreePath::parse(text).map_err(TreeError::from)?)
}
