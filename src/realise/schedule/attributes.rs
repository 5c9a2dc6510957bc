//! Where a step that asks for another's attributes gets them from.
//!
//! They are in that step's record, and so travel with it. If the record lacks them, the step is
//! run again for their sake. Its recorded tree stays in use, so no other key changes.

use std::sync::Arc;

use super::walk::Walk;
use crate::model::{Action, Attributes, BuildAttributes, Tree, TreeHash};
use crate::realise::context::Context;
use crate::realise::error::StepError;
use crate::realise::job::{AttributesJob, Job};
use crate::store::Store;

/// Adds what `job` needs to know of the other step, if it asks for attributes.
pub fn complete(context: &Context<'_>, walk: &Walk<'_>, job: Job) -> Job {
    let Action::Attributes { tree, mounted, .. } = job.action.clone() else { return job };
    let origin = context.graph.subject(job.id);
    let recorded = walk.attributes(origin);
    let stored = || context.sources.store.trees.get(tree).ok();
    let (action, manifest) = match &recorded {
        Some(it) if it.reads_output() => (None, stored().or_else(|| context.caches.manifest(tree))),
        Some(_) => (None, Some(Tree::default())),
        None => (walk.job(origin).map(|it| it.action), None),
    };
    let manifest = manifest.map(Arc::new);
    let attributes = Some(AttributesJob { origin, tree, recorded, manifest, mounted }.into());
    Job { action: action.unwrap_or(job.action), attributes, ..job }
}

/// Stores the table of `output`, which a step has made and `recorded` describes.
pub fn resolve(
    store: &Store,
    job: &AttributesJob,
    output: TreeHash,
    recorded: &BuildAttributes,
) -> Result<TreeHash, StepError> {
    let mut mounted = Attributes::default();
    for (point, &table) in &job.mounted {
        mounted.overlay(&store.attributes(table)?, |path| point.0.join(path.as_bytes()).ok());
    }
    let output =
        job.manifest.clone().map_or_else(|| store.trees.get(output).map(Into::into), Ok)?;
    let table = recorded.resolve(&output, &mounted)?;
    Ok(store.add_attributes(&table)?)
}
