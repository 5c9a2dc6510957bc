//! Turning what a finished build has left on disk into its output.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;

use super::build_dir::Attempt;
use super::changes::History;
use super::root::MOUNT_POINTS;
use super::{attributes, bytecode};
use crate::model::{
    Action, BuildAttributes, Derivation, Mode, StepId, Tree, TreeHash, TreePath, mount_point_of,
};
use crate::realise::context::Context;
use crate::realise::error::StepError;
use crate::sandbox::{Change, ChangedFile};
use crate::store::fs::At;
use crate::store::{Scanned, Store, StoreError};

/// Moves the output of the step `id` into the store. A capture always has attributes, so that
/// its record shows that they were looked for.
pub fn take_output(
    context: &Context<'_>,
    id: StepId,
    Attempt { build_dir, sandbox, .. }: &Attempt,
    derivation: &Derivation<TreeHash>,
    changes: &[ChangedFile],
) -> Result<(TreeHash, Option<BuildAttributes>), StepError> {
    let (store, graph) = (context.sources.store, context.graph);
    let name = &graph[id].name;
    let staging = store.stage_in(&build_dir.folders);
    let adopt = |mut scanned: Scanned, folder: &TreePath| {
        scanned.leave_out(bytecode::could_go_stale);
        for path in scanned.special_files.iter().filter(|it| it.starts_with(folder)) {
            context.reporter.warn(&format!(
                "`{name}` left the pipe or socket `/{path}`, which is no part of its output"
            ));
        }
        let on_disk = std::mem::take(&mut scanned.attributes);
        scanned.into_tree(&staging, folder).map(|tree| (tree, on_disk))
    };
    let start = named_trees(store, build_dir.base, derivation, changes)?;
    let history = History::replay(changes, &start, derivation.capture.is_some());
    let Some(named) = &derivation.capture else {
        let out = build_dir.folders.join("out");
        let top_mode = Mode::new(out.metadata().at("read", &out)?.mode());
        let (tree, on_disk) = adopt(Scanned::folder(&out)?, &TreePath::root())?;
        let attributes = attributes::of_folder(on_disk, &history, (&tree, top_mode));
        return Ok((staging.commit(&tree)?, Some(attributes).filter(|it| !it.is_empty())));
    };

    let before = store.trees.get(build_dir.base)?;
    let is_mounted = |path: &TreePath| {
        MOUNT_POINTS.iter().any(|name| path.names().next() == Some(name.as_bytes()))
    };
    let scanned = Scanned::overlay(before.clone(), &sandbox.changes(0), is_mounted)?;
    // An install often makes `/opt/rocm` a link to the real folder: both are its output.
    let resolved = scanned.tree.resolve_with_links(named).filter(|(it, _)| !is_mounted(it));
    let (folder, links) = resolved.ok_or_else(|| StepError::Uncapturable(named.clone()))?;
    let (mut after, on_disk) = adopt(scanned, &folder)?;
    bytecode::drop_outdated(store, &before, &mut after);
    let is_captured =
        |path: &TreePath| links.iter().chain([&folder]).any(|it| path.starts_with(it));
    let output = after.changes_since(&before, is_captured);
    let attributes =
        attributes::of_capture(on_disk, &history, [&before, &after, &output], is_captured);
    let has_private_base = matches!(&graph[graph.subject(id)].action,
        Action::Derivation(it) if it.base.iter().any(|&it| graph.private_output(it).is_some()));
    let attributes = if has_private_base { attributes.hiding_base(&output) } else { attributes };
    Ok((staging.commit(&output)?, Some(attributes)))
}

/// The sandbox's files before the build. But for a capture's base, leaves out each tree that the build
/// has not moved, copied, searched or taken an owner from.
fn named_trees(
    store: &Store,
    base: TreeHash,
    derivation: &Derivation<TreeHash>,
    changes: &[ChangedFile],
) -> Result<Tree, StepError> {
    let named = changes.iter().flat_map(|ChangedFile { path, change }| match change {
        Change::MovedFrom(from)
        | Change::MovedAcross(from)
        | Change::OwnerFrom(from)
        | Change::ExchangedWith(from)
        | Change::CopiedFrom(from)
        | Change::LinkedFrom(from) => {
            vec![&from.0, &path.0]
        }
        Change::Searched(_) => vec![&path.0],
        _ => Vec::new(),
    });
    let own = ["tmp"].into_iter().chain(derivation.capture.is_none().then_some("out"));
    let own = Vec::from_iter(own.filter_map(|it| TreePath::parse(it).ok()));
    let is_own = |path: &TreePath| own.iter().any(|it| path.starts_with(it));
    let points = BTreeSet::from_iter(named.filter(|it| !is_own(it)).map(mount_point_of));
    let has_base = derivation.capture.is_some() || points.contains(&TreePath::root());
    let mut all = if has_base { store.trees.get(base)? } else { Tree::default() };
    own.iter().for_each(|it| all.remove(it));
    for (point, &tree) in derivation.mounted_on_base().filter(|(it, _)| points.contains(it)) {
        all.remove(&point);
        all.graft(&point, &store.trees.get(tree)?).map_err(StoreError::from)?;
    }
    Ok(all)
}
