//! Applying unified diffs to a tree, so that the base needs no `patch` program.
//!
//! A patch file gives the tree that `git apply` makes of it. If git refuses the file, or would
//! misapply it, it gives the tree of GNU `patch -p1 --fuzz=0`. The two sets of rules are never mixed
//! within a file, since that would accept patches that both tools refuse. See `docs/patches.md`.

mod binary;
mod changes;
mod error;
mod header;
mod hunk;
mod names;
mod parse;
mod place;
mod plan;
mod text;
mod tool;
mod worktree;

pub use error::PatchError;
pub use parse::files_left_out;
pub use text::normalise;

use crate::model::{Patch, TreeHash};
use crate::store::Store;
use error::{Failure, Rejection, SyntaxError};
use place::LineEnds;
use tool::Tool;
use worktree::Worktree;

/// Checks a patch's syntax, which needs no source tree.
pub fn check(patch: &Patch) -> Result<(), PatchError> {
    parse_for_each_tool(patch).map(drop)
}

pub fn apply(
    store: &Store,
    source: Option<TreeHash>,
    patches: &[Patch],
) -> Result<TreeHash, PatchError> {
    let mut tree = Worktree::open(store, source)?;
    patches.iter().try_for_each(|patch| apply_one(&mut tree, patch))?;
    Ok(tree.commit()?)
}

fn apply_one(tree: &mut Worktree<'_>, patch: &Patch) -> Result<(), PatchError> {
    let parsed = parse_for_each_tool(patch)?;
    let mut rejections = Vec::new();
    for line_ends in [LineEnds::Exact, LineEnds::MatchFile] {
        for (tool, diffs) in &parsed {
            let rules = changes::Rules { tool: *tool, line_ends, within: &patch.within };
            match tree.transaction(|tree| diffs.iter().try_for_each(|it| rules.apply(tree, it))) {
                Ok(()) => return Ok(()),
                Err(Failure::Store(error)) => return Err(error.into()),
                Err(Failure::Rejected(rejection)) => rejections.push(rejection),
            }
        }
    }
    // The attempt that got furthest names the hunk that the user has to fix.
    let furthest = rejections.into_iter().rev().max_by_key(|rejection| rejection.line);
    let Rejection { file, reason, .. } = furthest.expect("at least one tool parsed the patch");
    Err(PatchError::Rejected { patch: patch.file.clone(), file, reason })
}

/// Parses the patch by the rules of each tool that accepts it, git first. The list is never empty.
fn parse_for_each_tool(patch: &Patch) -> Result<Vec<(Tool, Vec<parse::Diff<'_>>)>, PatchError> {
    let read = |tool| parse::series(&patch.text, tool).map(|diffs| (tool, diffs));
    match (read(Tool::Git), read(Tool::Gnu)) {
        (Err(SyntaxError(reason)), Err(_)) => {
            Err(PatchError::Malformed { patch: patch.file.clone(), reason })
        }
        (git, gnu) => Ok(git.into_iter().chain(gnu).collect()),
    }
}
