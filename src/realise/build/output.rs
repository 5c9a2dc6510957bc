//! Turning what a finished build has left on disk into its output.

use super::build_dir::Attempt;
use super::bytecode;
use super::root::MOUNT_POINTS;
use crate::model::{TreeHash, TreePath};
use crate::realise::context::Context;
use crate::realise::error::StepError;
use crate::store::Scanned;

/// Moves the output of the step `name` into the store.
pub fn take_output(
    context: &Context<'_>,
    name: &str,
    Attempt { build_dir, sandbox, .. }: &Attempt,
    capture: Option<&TreePath>,
) -> Result<TreeHash, StepError> {
    let store = context.sources.store;
    let staging = store.stage_in(&build_dir.folders);
    let adopt = |mut scanned: Scanned, folder: &TreePath| {
        scanned.leave_out(bytecode::could_go_stale);
        for path in scanned.special_files.iter().filter(|it| it.starts_with(folder)) {
            context.reporter.warn(&format!(
                "`{name}` left the pipe or socket `/{path}`, which is no part of its output"
            ));
        }
        scanned.into_tree(&staging, folder)
    };
    let Some(named) = capture else {
        let tree = adopt(Scanned::folder(&build_dir.folders.join("out"))?, &TreePath::root())?;
        return Ok(staging.commit(&tree)?);
    };

    let before = store.trees.get(build_dir.base)?;
    let is_mounted = |path: &TreePath| {
        MOUNT_POINTS.iter().any(|name| path.names().next() == Some(name.as_bytes()))
    };
    let scanned = Scanned::overlay(before.clone(), &sandbox.changes(0), is_mounted)?;
    // An install often makes `/opt/rocm` a link to the real folder: both are its output.
    let resolved = scanned.tree.resolve_with_links(named).filter(|(it, _)| !is_mounted(it));
    let (folder, links) = resolved.ok_or_else(|| StepError::Uncapturable(named.clone()))?;
    let mut after = adopt(scanned, &folder)?;
    bytecode::drop_outdated(store, &before, &mut after);
    let is_captured =
        |path: &TreePath| links.iter().chain([&folder]).any(|it| path.starts_with(it));
    Ok(staging.commit(&after.changes_since(&before, is_captured))?)
}
