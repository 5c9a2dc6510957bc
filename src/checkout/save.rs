//! A checkout's commits, back into the project as patches.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use serde::Serialize;

use super::git::Git;
use super::ledger::{Entry, Ledger, Series};
use super::names::{self, Unnamed};
use super::{CheckoutError, TRAILER, mail};
use crate::model::{BlobHash, Patch, PatchPattern, TreeError, TreePath};
use crate::recipe::plain_patch;
use crate::source::patch;
use crate::store::StoreError;
use crate::store::fs::{self, At};

const ENDING: &str = ".patch";

/// All paths are relative to the project.
#[derive(Default, Serialize)]
pub struct Saved {
    pub written: Vec<String>,
    pub removed: Vec<String>,
    /// For each step whose recipe does not name its new patches, the `patches` that would.
    pub recipe_needs: BTreeMap<String, String>,
    pub has_uncommitted_changes: bool,
    /// In the checkout. `--source` builds with them, and git leaves them out of commits.
    pub ignored: Vec<String>,
}

struct Logged {
    commit: String,
    subject: String,
}

/// A commit on its way to a file.
struct Draft<'a> {
    logged: Logged,
    within: TreePath,
    /// The patch that it was, or that it has been amended from.
    earlier: Option<&'a Entry>,
    text: Vec<u8>,
}

/// Changes nothing unless every commit can be saved, and no edit to a patch would be lost.
pub fn save(checkout: &Path, project: &Path) -> Result<Saved, CheckoutError> {
    let (mut ledger, git) = (Ledger::read(checkout)?, Git(checkout));
    let read = |file: &TreePath| fs::read_if_present(&project.join(file.as_path()));
    let mut old = HashMap::new();
    for entry in ledger.stages.iter().flat_map(|series| &series.patches) {
        let is_same = |bytes: &Vec<u8>| BlobHash::of(&plain_patch(bytes.clone())) == entry.blake3;
        let bytes = read(&entry.file)?.filter(is_same);
        old.insert(
            entry.file.clone(),
            bytes.ok_or(CheckoutError::PatchChanged(entry.file.clone()))?,
        );
    }

    let (mut saved, mut new) = (Saved::default(), BTreeMap::new());
    let histories = history(git, &ledger)?;
    for (series, commits) in ledger.stages.iter_mut().zip(histories) {
        let drafts = drafts(git, series, commits, &old)?;
        let mut entries = Vec::new();
        for (file, draft) in files(series, &drafts)?.into_iter().zip(drafts) {
            let Draft { logged: Logged { commit, subject }, within, text, .. } = draft;
            let patch = Patch::new(file.to_string(), within.clone(), plain_patch(text.clone()));
            patch::check(&patch)?;
            let is_foreign = !old.contains_key(&file) && read(&file)?.is_some_and(|it| it != text);
            if is_foreign || new.insert(file.clone(), text).is_some() {
                return Err(CheckoutError::PatchChanged(file));
            }
            entries.push(Entry { commit, subject, file, within, blake3: patch.blake3 });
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
    ledger.write(checkout)?;
    saved.has_uncommitted_changes = !git.run(&["status", "--porcelain"])?.is_empty();
    let ignored =
        git.text(&["ls-files", "--others", "--ignored", "--exclude-standard", "--directory"])?;
    saved.ignored = ignored.lines().map(str::to_owned).collect();
    Ok(saved)
}

/// The commits of each stage, without the one that starts it.
fn history(git: Git<'_>, ledger: &Ledger) -> Result<Vec<Vec<Logged>>, CheckoutError> {
    let format =
        format!("--format=%H%x00%P%x00%(trailers:key={TRAILER},valueonly,separator=)%x00%s");
    let log = git.text(&["log", "--reverse", "--first-parent", &format])?;
    let (mut stages, mut expected) = (Vec::<Vec<Logged>>::new(), ledger.stages.iter().peekable());
    for line in log.lines() {
        let [commit, parents, step, subject] = Vec::from_iter(line.splitn(4, '\0'))[..] else {
            continue;
        };
        if expected.next_if(|series| series.step == step).is_some() {
            stages.push(Vec::new());
        } else if parents.contains(' ') {
            return Err(CheckoutError::Merge(subject.to_owned()));
        } else if let Some(stage) = stages.last_mut() {
            stage.push(Logged { commit: commit.to_owned(), subject: subject.to_owned() });
        }
    }
    expected.next().map_or(Ok(stages), |lost| Err(CheckoutError::StageLost(lost.step.clone())))
}

/// A commit that is as it was keeps its file's bytes, and so its step's key.
fn drafts<'a>(
    git: Git<'_>,
    series: &'a Series,
    commits: Vec<Logged>,
    old: &HashMap<TreePath, Vec<u8>>,
) -> Result<Vec<Draft<'a>>, CheckoutError> {
    let (mut unclaimed, mut drafts) = (Vec::from_iter(&series.patches), Vec::new());
    for logged in commits {
        let same = unclaimed.iter().position(|it| it.commit == logged.commit);
        let amended = || unclaimed.iter().position(|it| it.subject == logged.subject);
        let earlier = same.or_else(amended).map(|place| unclaimed.remove(place));
        if let Some(entry) = earlier.filter(|_| same.is_some()) {
            drafts.push(Draft {
                logged,
                within: entry.within.clone(),
                earlier,
                text: old[&entry.file].clone(),
            });
        } else if let Some(within) = folder_of(git, series, &logged)? {
            let text = mail::of_commit(git, &logged.commit, &within)?;
            if memchr::memmem::find(&text, b"\nnew file mode 160000\n").is_some() {
                return Err(CheckoutError::Submodule(logged.subject));
            }
            drafts.push(Draft {
                logged,
                earlier: earlier.filter(|it| it.within == within),
                within,
                text,
            });
        }
    }
    Ok(drafts)
}

/// The innermost folder with patches of its own that holds the commit's changes. `None` if it has none.
fn folder_of(
    git: Git<'_>,
    series: &Series,
    logged: &Logged,
) -> Result<Option<TreePath>, CheckoutError> {
    let changed =
        git.run(&["diff-tree", "-r", "-z", "--name-only", "--no-commit-id", &logged.commit])?;
    let folders = series
        .patterns
        .iter()
        .map(|it| &it.within)
        .chain(series.patches.iter().map(|it| &it.within));
    let folders = BTreeSet::from_iter(folders);
    let paths = changed
        .split(|&byte| byte == 0)
        .filter_map(|it| TreePath::parse(it).ok())
        .filter(|it| !it.is_root());
    let innermost =
        |path: TreePath| folders.iter().rfind(|it| path.starts_with(it)).map(|it| (*it).clone());
    let mut homes = BTreeSet::from_iter(paths.map(|path| innermost(path).unwrap_or_default()));
    match homes.pop_last() {
        Some(within) if !homes.is_empty() => {
            Err(CheckoutError::Straddles { commit: logged.subject.clone(), within })
        }
        home => Ok(home),
    }
}

/// A new patch goes where the last pattern for its folder looks, or else beside the last patch.
fn files(series: &Series, drafts: &[Draft<'_>]) -> Result<Vec<TreePath>, StoreError> {
    let folder_for = |draft: &Draft<'_>| {
        let pattern = series.patterns.iter().rfind(|it| it.within == draft.within);
        let neighbour = series.patches.iter().rfind(|it| it.within == draft.within);
        (draft.earlier.map(|it| it.file.parent()))
            .or(pattern.map(|it| it.folder.clone()))
            .or(neighbour.map(|it| it.file.parent()))
            .unwrap_or_else(|| series.default_folder.clone())
    };
    let mut by_folder: BTreeMap<TreePath, Vec<usize>> = BTreeMap::new();
    for (number, draft) in drafts.iter().enumerate() {
        by_folder.entry(folder_for(draft)).or_default().push(number);
    }
    let mut files = vec![TreePath::root(); drafts.len()];
    for (folder, numbers) in by_folder {
        let unnamed =
            Vec::from_iter(numbers.iter().map(|&number| &drafts[number]).map(|draft| Unnamed {
                subject: &draft.logged.subject,
                name: draft.earlier.map(|it| String::from_utf8_lossy(it.file.name()).into_owned()),
            }));
        let names = match series.patterns.iter().rfind(|it| it.folder == folder) {
            Some(pattern) => names::in_order(&unnamed, &pattern.ending),
            None => names::as_they_are(&unnamed, ENDING),
        };
        for (number, name) in numbers.into_iter().zip(names) {
            files[number] = folder.join(name).map_err(TreeError::from)?;
        }
    }
    Ok(files)
}

fn pattern_of<'a>(series: &'a Series, entry: &Entry) -> Option<&'a PatchPattern> {
    let takes = |it: &&PatchPattern| {
        it.folder == entry.file.parent() && entry.file.name().ends_with(it.ending.as_bytes())
    };
    series.patterns.iter().find(takes)
}

/// Those that the recipe has to name one by one.
fn listed<'a>(series: &Series, entries: &'a [Entry]) -> Vec<&'a TreePath> {
    entries.iter().filter(|it| pattern_of(series, it).is_none()).map(|it| &it.file).collect()
}

/// The `patches` of a recipe that takes `entries`, in Starlark.
fn argument(series: &Series, entries: &[Entry]) -> String {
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
