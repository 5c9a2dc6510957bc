//! `rdrv save-patches`: a checkout's commits, written into the project as patches.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use git2::{Commit, Index, Repository, StatusOptions};
use serde::Serialize;

use super::diff::Changes;
use super::error::CheckoutError;
use super::mail::Mail;
use super::names::Candidate;
use super::stage::TRAILER;
use super::state::{SavedCommit, Series, State};
use super::{mail, names, repository};
use crate::model::{BlobHash, Patch, PatchPattern, TreeError, TreePath};
use crate::recipe::plain_patch;
use crate::source::patch;
use crate::store::StoreError;
use crate::store::fs::{self, At};

const ENDING: &str = ".patch";

/// All paths are relative to the project.
#[derive(Default, Serialize)]
pub struct SavedPatches {
    pub written: Vec<String>,
    pub removed: Vec<String>,
    /// For each step whose recipe does not name its new patches, the `patches` that would.
    pub recipe_needs: BTreeMap<String, String>,
    pub has_uncommitted_changes: bool,
    /// The checkout's files that git ignores. `--source` builds with them, but no commit has them.
    pub ignored: Vec<String>,
}

/// A commit whose patch has no file name yet.
struct PendingPatch<'a> {
    commit: String,
    subject: String,
    within: TreePath,
    /// The saved patch that this commit is, or was amended from.
    earlier: Option<&'a SavedCommit>,
    text: Vec<u8>,
}

/// Changes nothing unless every commit can be saved, and no edit to a patch would be lost.
pub fn save(checkout: &Path, project: &Path) -> Result<SavedPatches, CheckoutError> {
    let (mut state, repository) = (State::read(checkout)?, repository::open(checkout)?);
    let read = |file: &TreePath| fs::read_if_present(&project.join(file.as_path()));
    let mut old = HashMap::new();
    for entry in state.stages.iter().flat_map(|series| &series.patches) {
        let is_same = |bytes: &Vec<u8>| BlobHash::of(&plain_patch(bytes.clone())) == entry.blake3;
        let bytes = read(&entry.file)?.filter(is_same);
        old.insert(
            entry.file.clone(),
            bytes.ok_or(CheckoutError::PatchChanged(entry.file.clone()))?,
        );
    }

    let histories = history(&repository, &state)?;
    let (mut saved, mut new) = (unsaved_files(&repository)?, BTreeMap::new());
    for (series, commits) in state.stages.iter_mut().zip(histories) {
        let patches = pending_patches(&repository, series, commits, &old)?;
        let mut entries = Vec::new();
        for (file, pending) in files(series, &patches)?.into_iter().zip(patches) {
            let PendingPatch { commit, subject, within, text, .. } = pending;
            let patch = Patch::new(file.to_string(), within.clone(), plain_patch(text.clone()));
            patch::check(&patch)?;
            let is_foreign = !old.contains_key(&file) && read(&file)?.is_some_and(|it| it != text);
            if is_foreign || new.insert(file.clone(), text).is_some() {
                return Err(CheckoutError::PatchChanged(file));
            }
            entries.push(SavedCommit { commit, subject, file, within, blake3: patch.blake3 });
        }
        if listed(series, &entries) != listed(series, &series.patches) {
            saved.recipe_needs.insert(series.step.clone(), argument(series, &entries));
        }
        series.patches = entries;
    }

    for (file, text) in new.iter().filter(|(file, text)| old.get(file) != Some(text)) {
        let folder = project.join(file.parent().as_path());
        std::fs::create_dir_all(&folder).at("create", &folder)?;
        fs::write_durably(&project.join(file.as_path()), text)?;
        saved.written.push(file.to_string());
    }
    for file in BTreeSet::from_iter(old.keys().filter(|file| !new.contains_key(file))) {
        fs::remove(&project.join(file.as_path()))?;
        saved.removed.push(file.to_string());
    }
    state.write(checkout)?;
    Ok(saved)
}

/// A report that has only what the work tree holds beyond its commits.
fn unsaved_files(repository: &Repository) -> Result<SavedPatches, git2::Error> {
    // libgit2 cannot read a split or sparse index. The files are then compared with `HEAD` alone.
    if repository.index().is_err() {
        let mut index = Index::new()?;
        index.read_tree(&repository.head()?.peel_to_tree()?)?;
        repository.set_index(&mut index)?;
    }
    let mut options = StatusOptions::new();
    // Without recursing, libgit2 reports an empty folder as ignored.
    options.include_untracked(true).recurse_untracked_dirs(true).include_ignored(true);
    let mut saved = SavedPatches::default();
    for entry in repository.statuses(Some(&mut options))?.iter() {
        match entry.status().is_ignored() {
            true => saved.ignored.push(String::from_utf8_lossy(entry.path_bytes()).into_owned()),
            false => saved.has_uncommitted_changes = true,
        }
    }
    Ok(saved)
}

/// The commits of each stage, oldest first, without the commit that starts the stage.
fn history<'r>(
    repository: &'r Repository,
    state: &State,
) -> Result<Vec<Vec<Commit<'r>>>, CheckoutError> {
    let mut log = vec![repository.head()?.peel_to_commit()?];
    while let Some(newer) = log.last().filter(|commit| commit.parent_count() > 0) {
        log.push(newer.parent(0)?);
    }
    let (mut stages, mut expected) = (Vec::<Vec<_>>::new(), state.stages.iter().peekable());
    for commit in log.into_iter().rev() {
        let trailers = git2::message_trailers_bytes(commit.message_bytes())?;
        let starts = |series: &&Series| {
            trailers.iter().any(|it| it == (TRAILER.as_bytes(), series.step.as_bytes()))
        };
        if expected.next_if(starts).is_some() {
            stages.push(Vec::new());
        } else if commit.parent_count() > 1 {
            return Err(CheckoutError::Merge(mail::subject_of(&commit)));
        } else if let Some(stage) = stages.last_mut() {
            stage.push(commit);
        }
    }
    expected
        .next()
        .map_or(Ok(stages), |series| Err(CheckoutError::StageMissing(series.step.clone())))
}

/// An unchanged commit keeps its file's bytes, and so its step's key. An empty commit is dropped.
fn pending_patches<'a>(
    repository: &Repository,
    series: &'a Series,
    commits: Vec<Commit<'_>>,
    old: &HashMap<TreePath, Vec<u8>>,
) -> Result<Vec<PendingPatch<'a>>, CheckoutError> {
    let (mut unclaimed, mut patches) = (Vec::from_iter(&series.patches), Vec::new());
    for commit in commits {
        let (id, subject) = (commit.id().to_string(), mail::subject_of(&commit));
        let same = unclaimed.iter().position(|it| it.commit == id);
        let amended = || unclaimed.iter().position(|it| it.subject == subject);
        let earlier = same.or_else(amended).map(|index| unclaimed.remove(index));
        let (within, text) = if let Some(saved) = earlier.filter(|_| same.is_some()) {
            (saved.within.clone(), old[&saved.file].clone())
        } else if let Some(within) = folder_of(repository, series, &commit)? {
            let diff = Changes::of(repository, &commit, &within)?.into_text()?;
            (within, [Mail::of_commit(&commit).to_text().into_bytes(), diff].concat())
        } else {
            continue;
        };
        let earlier = earlier.filter(|it| it.within == within);
        patches.push(PendingPatch { commit: id, subject, within, earlier, text });
    }
    Ok(patches)
}

/// The innermost folder that has patches of its own and holds all changes of `commit`. `None` if
/// the commit changes nothing.
fn folder_of(
    repository: &Repository,
    series: &Series,
    commit: &Commit<'_>,
) -> Result<Option<TreePath>, CheckoutError> {
    let changes = Changes::of(repository, commit, &TreePath::root())?;
    if changes.adds_repository() {
        return Err(CheckoutError::Submodule(mail::subject_of(commit)));
    }
    let of_patterns = series.patterns.iter().map(|it| &it.within);
    let folders =
        BTreeSet::from_iter(of_patterns.chain(series.patches.iter().map(|it| &it.within)));
    let innermost = |path: TreePath| {
        folders
            .iter()
            .rfind(|it| path.parent().starts_with(it))
            .map(|it| (*it).clone())
            .unwrap_or_default()
    };
    let mut found = BTreeSet::from_iter(changes.paths().map(innermost));
    match found.pop_last() {
        Some(within) if !found.is_empty() => {
            Err(CheckoutError::CrossesFolders { commit: mail::subject_of(commit), within })
        }
        within => Ok(within),
    }
}

/// The file of each patch. A new patch goes where the last pattern for its folder looks, or else beside the last patch.
fn files(series: &Series, patches: &[PendingPatch<'_>]) -> Result<Vec<TreePath>, StoreError> {
    let folder_for = |pending: &PendingPatch<'_>| {
        let pattern = series.patterns.iter().rfind(|it| it.within == pending.within);
        let neighbour = series.patches.iter().rfind(|it| it.within == pending.within);
        (pending.earlier.map(|it| it.file.parent()))
            .or(pattern.map(|it| it.folder.clone()))
            .or(neighbour.map(|it| it.file.parent()))
            .unwrap_or_else(|| series.default_folder.clone())
    };
    let mut by_folder: BTreeMap<TreePath, Vec<usize>> = BTreeMap::new();
    for (number, pending) in patches.iter().enumerate() {
        by_folder.entry(folder_for(pending)).or_default().push(number);
    }
    let mut files = vec![TreePath::root(); patches.len()];
    for (folder, numbers) in by_folder {
        let candidates =
            Vec::from_iter(numbers.iter().map(|&number| &patches[number]).map(|pending| {
                Candidate {
                    subject: &pending.subject,
                    name: pending
                        .earlier
                        .map(|it| String::from_utf8_lossy(it.file.name()).into_owned()),
                }
            }));
        let names = match series.patterns.iter().rfind(|it| it.folder == folder) {
            Some(pattern) => names::in_order(&candidates, &pattern.ending),
            None => names::keeping_names(&candidates, ENDING),
        };
        for (number, name) in numbers.into_iter().zip(names) {
            files[number] = folder.join(name).map_err(TreeError::from)?;
        }
    }
    Ok(files)
}

fn pattern_of<'a>(series: &'a Series, entry: &SavedCommit) -> Option<&'a PatchPattern> {
    let takes = |it: &&PatchPattern| {
        it.folder == entry.file.parent() && entry.file.name().ends_with(it.ending.as_bytes())
    };
    series.patterns.iter().find(takes)
}

/// The patches that no pattern matches, which the recipe has to list.
fn listed<'a>(series: &Series, entries: &'a [SavedCommit]) -> Vec<&'a TreePath> {
    entries.iter().filter(|it| pattern_of(series, it).is_none()).map(|it| &it.file).collect()
}

/// The `patches` of a recipe that takes `entries`, in Starlark.
fn argument(series: &Series, entries: &[SavedCommit]) -> String {
    let mut lists: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for entry in entries {
        let pattern = pattern_of(series, entry).map(|it| format!("{}/*{}", it.folder, it.ending));
        let within = if entry.within.is_root() { ".".to_owned() } else { entry.within.to_string() };
        let list = lists.entry(within).or_default();
        list.push(pattern.unwrap_or_else(|| entry.file.to_string()));
        list.dedup();
    }
    match lists.keys().all(|within| within == ".") {
        true => serde_json::json!(lists.remove(".").unwrap_or_default()),
        false => serde_json::json!(lists),
    }
    .to_string()
}
