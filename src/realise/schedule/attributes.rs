//! Where a step that asks for another's attributes gets them from.
//!
//! They are in that step's record, and so travel with it. If the record lacks them, the step is
//! run again for their sake. Its recorded tree stays in use, so no other key changes.

use crate::model::{Action, Record};
use crate::realise::context::Context;
use crate::realise::job::{Job, Product};
use crate::store::StoreError;

/// `job` asks for the attributes of `origin`. `made` is the origin's record, if this run has made it.
pub fn plan(
    context: &Context<'_>,
    job: Job,
    origin: Job,
    made: Option<&Record>,
) -> Result<Job, StoreError> {
    let Action::Attributes { tree, .. } = job.action else { return Ok(job) };
    let store = context.sources.store;
    let known =
        [made.cloned(), store.records.get(origin.key)?, store.remote_records.get(origin.key)?];
    let mut records = known.into_iter().flatten().filter(|it| it.tree == tree);
    Ok(match (records.find_map(|it| it.attributes), &origin.action) {
        (Some(attributes), _) => Job { product: Product::KnownAttributes(attributes), ..job },
        // What only writes `/out` may have compiled for hours, and seldom has any.
        (None, Action::Derivation(build)) if build.capture.is_none() => {
            Job { product: Product::KnownAttributes(Default::default()), ..job }
        }
        (None, _) => {
            Job { action: origin.action, product: Product::AttributesOf(origin.id), ..job }
        }
    })
}
