//! Applying one diff: which file each change reads and writes, and whether the source allows it.

use std::collections::BTreeSet;

use super::Tool;
use super::error::{Failure, reject};
use super::header::{Action, FileType};
use super::names::Name;
use super::parse::{Body, Change};
use super::place::{self, LineEnds};
use super::plan::{Plan, Written};
use super::worktree::Worktree;
use crate::model::{Entry, Mode, TreePath};

pub struct Rules<'a> {
    pub tool: Tool,
    pub line_ends: LineEnds,
    /// The folder that the diff's names start from.
    pub within: &'a TreePath,
}

impl Rules<'_> {
    pub fn apply(&self, tree: &mut Worktree<'_>, diff: &[Change<'_>]) -> Result<(), Failure> {
        let leaving = diff.iter().filter_map(|change| match &change.action {
            Action::Delete(names) => self.within.join(names.first()?).ok(),
            Action::Rename { from, .. } => self.within.join(from).ok(),
            _ => None,
        });
        let (mut plan, leaving) = (Plan::default(), leaving.collect());
        diff.iter().try_for_each(|change| self.add(&mut plan, tree, change, &leaving))?;
        plan.apply(tree, self.within)
    }

    /// `leaving` has the files that any change of the diff deletes or renames.
    fn add(
        &self,
        plan: &mut Plan,
        tree: &mut Worktree<'_>,
        change: &Change<'_>,
        leaving: &BTreeSet<TreePath>,
    ) -> Result<(), Failure> {
        let line = change.line;
        let pick = |names: &[Name]| self.pick(names, line, |path| plan.get(tree, path).is_some());
        let (from, to) = match &change.action {
            Action::Edit(names)
            | Action::EditOrCreate(names)
            | Action::Create(names)
            | Action::Delete(names) => pick(names).map(|path| (path.clone(), path))?,
            Action::Rename { from, to } | Action::Copy { from, to } => {
                (pick(std::slice::from_ref(from))?, pick(std::slice::from_ref(to))?)
            }
        };
        if [change.old_type, change.new_type].contains(&Some(FileType::Submodule)) {
            return Err(reject(line, &from, "a patch cannot move a submodule"));
        }
        let missing = || reject(line, &from, no_such_file(change));
        if plan.get(tree, &to).is_none()
            && matches!(change.action, Action::Edit(_) | Action::Delete(_))
        {
            return Err(missing());
        }
        if self.tool == Tool::Gnu {
            flush_as_gnu(plan, tree, change, &to)?;
        }
        let old = match &change.action {
            Action::Edit(_) | Action::EditOrCreate(_) | Action::Delete(_) => plan.get(tree, &from),
            Action::Create(_) => None,
            Action::Rename { .. } | Action::Copy { .. } => {
                let source =
                    if self.tool == Tool::Git { tree.get(&from) } else { plan.get(tree, &from) };
                Some(source.ok_or_else(missing)?)
            }
        };
        let old = old.cloned();
        match change.action {
            Action::Rename { .. } if self.tool == Tool::Git => plan.remove_original(from.clone()),
            Action::Rename { .. } => plan.remove(from.clone()),
            _ => {}
        }
        if old.is_none() || from != to {
            self.check_free(plan, tree, change, &to, leaving.contains(&to))?;
        }
        let new = self.patched(tree, change, &from, old)?;

        if let Action::Delete(_) = change.action {
            if matches!(&new, Entry::File(blob) if blob.size > 0)
                || matches!(&new, Entry::Symlink(target) if !target.is_empty())
            {
                return Err(reject(
                    line,
                    &from,
                    "the file to delete holds more than the patch expects",
                ));
            }
            // git would keep the file.
            if plan.writes(&from) && self.tool == Tool::Git {
                return Err(reject(line, &from, "one diff both writes and deletes it"));
            }
            plan.remove(from);
            return Ok(());
        }
        let written = Written { entry: new, line };
        if self.tool == Tool::Gnu
            && change.is_from_git
            && !matches!(change.action, Action::Create(_))
        {
            plan.queue(to, written);
        } else {
            plan.write(to, written);
        }
        Ok(())
    }

    /// Picks one of a header's names: preferably an existing file, then the fewest folders, then
    /// the shortest.
    fn pick(
        &self,
        names: &[Name],
        line: usize,
        exists: impl Fn(&TreePath) -> bool,
    ) -> Result<TreePath, Failure> {
        let paths = names.iter().map(|name| {
            (self.within.join(name)).map_err(|it| reject(line, String::from_utf8_lossy(name), it))
        });
        let rank = |path: &TreePath| {
            (!exists(path), path.names().count(), path.name().len(), path.as_bytes().len())
        };
        let best = paths.min_by_key(|path| path.as_ref().map(rank).map_err(drop));
        best.expect("a header has a name")
    }

    /// Whether the change may make a file at `path`.
    fn check_free(
        &self,
        plan: &Plan,
        tree: &Worktree<'_>,
        change: &Change<'_>,
        path: &TreePath,
        is_leaving: bool,
    ) -> Result<(), Failure> {
        let is_creation = matches!(change.action, Action::Create(_));
        let has_hunks = change.body.first_hunk().is_some();
        let is_free = match (self.tool, plan.get(tree, path)) {
            (_, None) => true,
            // `Plan::apply` checks that the folder is empty by then.
            (Tool::Git, Some(Entry::Folder(_))) => true,
            (Tool::Git, _) => is_leaving && !plan.writes(path),
            (Tool::Gnu, Some(Entry::File(blob))) if is_creation => {
                blob.size == 0 && has_hunks && change.new_type != Some(FileType::Symlink)
            }
            (Tool::Gnu, _) => !is_creation && is_leaving,
        };
        if !is_free {
            let reason = format!("the patch creates `{path}`, which exists");
            return Err(reject(change.line, path, reason));
        }
        // Both tools look at the path while the links are still there.
        if tree.is_below_link_loop(path) {
            return Err(reject(change.line, path, "it lies below a loop of links"));
        }
        // GNU patch deletes last.
        if self.tool == Tool::Gnu && plan.has_file_around(tree, path) {
            let reason = "a file or link lies above or below it";
            return Err(reject(change.line, path, reason));
        }
        Ok(())
    }

    /// The entry that `old` becomes. For a deletion it is empty.
    fn patched(
        &self,
        tree: &mut Worktree<'_>,
        change: &Change<'_>,
        path: &TreePath,
        old: Option<Entry>,
    ) -> Result<Entry, Failure> {
        let refuse = |reason| Err(reject(change.line, path, reason));
        let stated = [change.old_type, change.new_type];
        let says_link = stated.contains(&Some(FileType::Symlink));
        let says_file = stated.iter().any(|it| matches!(it, Some(FileType::File(_))));
        // git's header for a plain rename or copy has no mode.
        let only_moves = matches!(&change.body, Body::Text(hunks) if hunks.is_empty());
        let (content, old_type) = match old {
            None => (Vec::new(), FileType::File(Mode::FILE)),
            Some(Entry::Folder(_)) => return refuse("it is a folder"),
            Some(Entry::File(_)) if says_link => return refuse("it is a file, not a link"),
            Some(Entry::File(blob)) => (tree.read(&blob)?, FileType::File(blob.mode)),
            Some(Entry::Symlink(target)) => {
                if says_file || !(says_link || (only_moves && self.tool == Tool::Git)) {
                    return refuse("it is a link, not a file");
                }
                (target.into(), FileType::Symlink)
            }
        };
        let content = match &change.body {
            Body::Text(hunks) => place::apply(&content, hunks, self.tool, self.line_ends)
                .map_err(|mismatch| reject(mismatch.line, path, mismatch.reason))?,
            Body::Binary(it) => it.apply(&content).map_err(|why| reject(change.line, path, why))?,
        };
        Ok(match change.new_type.unwrap_or(old_type) {
            FileType::File(mode) => Entry::File(tree.stage(content, mode)?),
            _ => Entry::Symlink(content.into()),
        })
    }
}

/// Copies and renames start from the files as they were before the diff. For that, GNU patch queues
/// what git's headers edit, until it meets a plain header or a second change to the same file.
fn flush_as_gnu(
    plan: &mut Plan,
    tree: &Worktree<'_>,
    change: &Change<'_>,
    path: &TreePath,
) -> Result<(), Failure> {
    let entry = plan.get(tree, path);
    let follows_git = plan.last_was_from_git && !change.is_from_git;
    // In these cases GNU patch sees a stale file: from before the queued writes, or before a
    // deletion.
    let is_stale = match entry {
        Some(Entry::File(blob)) if blob.size == 0 => {
            change.body.first_hunk().is_some_and(|hunk| hunk.new_range.start == 0)
        }
        None => follows_git && plan.removes(path),
        Some(_) => false,
    };
    if let Some(hunk) = change.body.first_hunk().filter(|_| is_stale) {
        return Err(reject(change.line, path, format!("{hunk} does not match")));
    }
    if follows_git {
        plan.flush();
    } else if entry.is_some() {
        plan.flush_up_to(path);
    }
    plan.last_was_from_git = change.is_from_git;
    Ok(())
}

fn no_such_file(change: &Change<'_>) -> String {
    match change.body.first_hunk() {
        Some(hunk) => format!("the source has no such file for {hunk}"),
        None => "the source has no such file".to_owned(),
    }
}
