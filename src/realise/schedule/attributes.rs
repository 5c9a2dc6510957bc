//! Where a step that asks for another's attributes gets them from.
//!
//! They are in that step's record, and so travel with it. If the record lacks them, the step is
//! run again for their sake. Its recorded tree stays in use, so no other key changes.

use crate::model::{Action, Attributes, BuildAttributes, Record, Tree, TreeHash};
use crate::realise::context::Context;
use crate::realise::error::StepError;
use crate::realise::job::{AttributesJob, Job};
use crate::store::{Store, StoreError};

/// Completes `job`, which asks for the attributes of `origin`. `made` is the origin's record, if this
/// run has made it.
pub fn plan(
    context: &Context<'_>,
    job: Job,
    origin: Job,
    made: Option<&Record>,
) -> Result<Job, StoreError> {
    let Action::Attributes { tree, mounted, .. } = job.action.clone() else { return Ok(job) };
    let store = context.sources.store;
    let known =
        [made.cloned(), store.records.get(origin.key)?, store.remote_records.get(origin.key)?];
    let mut records = known.into_iter().flatten().filter(|it| it.tree == tree);
    let recorded = match (records.find_map(|it| it.attributes), &origin.action) {
        // What only writes `/out` may have compiled for hours, and seldom has any.
        (None, Action::Derivation(build)) if build.capture.is_none() => Some(Default::default()),
        (recorded, _) => recorded,
    };
    let action = if recorded.is_some() { job.action } else { origin.action };
    let manifest = || store.trees.get(tree).ok().or_else(|| context.caches.manifest(tree));
    let has_copies = recorded.as_ref().is_some_and(BuildAttributes::has_copies);
    let manifest = if has_copies { manifest() } else { recorded.as_ref().map(|_| Tree::default()) };
    let attributes = AttributesJob {
        origin: origin.id,
        tree,
        recorded,
        manifest: manifest.map(Into::into),
        mounted,
    };
    Ok(Job { action, attributes: Some(attributes.into()), ..job })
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
