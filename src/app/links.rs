//! What a made target leaves in `result/`: a link, and for an image its SBOM.

use std::path::PathBuf;

use super::failure::Failure;
use super::work::Work;
use crate::image::{Layout, sbom};
use crate::model::{Action, StepId, TreeHash};
use crate::realise::StepResults;
use crate::recipe::Target;
use crate::store::ReceiptFiles;
use crate::store::fs::{self, At};

/// Returns the link. It keeps the target and its dependencies from `gc`.
pub fn link_target(
    work: &Work<'_>,
    (target, step): &(Target, StepId),
    tree: TreeHash,
    results: &StepResults,
    receipt_files: &mut ReceiptFiles,
) -> Result<PathBuf, Failure> {
    let (graph, link) = (work.context.graph, work.project.results.join(target.to_string()));
    let keys = graph.with_optional_inputs(*step).into_iter().filter_map(|id| results.get(&id)?.key);
    let keys = keys.chain(work.input_keys()).collect();
    let is_image = matches!(graph[*step].action, Action::Image(_));
    let linked =
        work.store().results.link_for_track(work.context.track, &link, tree, keys, is_image)?;
    receipt_files.add_result(linked);
    if is_image {
        write_sbom(work, target, *step, tree)?;
    }
    Ok(link)
}

fn write_sbom(
    work: &Work<'_>,
    target: &Target,
    image: StepId,
    tree: TreeHash,
) -> Result<(), Failure> {
    let graph = work.context.graph;
    // This file may be shared along with a public image, so it leaves out private steps.
    let is_private = |id| graph.private_output(id).is_some();
    let is_shown = |id| is_private(image) || !is_private(id);
    let sbom = sbom(graph, image, &Layout::open(work.store(), tree)?, &is_shown);
    let file = work.project.results.join(format!("{target}.spdx.json"));
    if fs::read_if_present(&file)?.as_ref() != Some(&sbom) {
        fs::write_durably(&file, &sbom)?;
    }
    // Reading it adds it to the read set, so a repeat notices if it is deleted.
    work.project.content(&file).at("read", &file)?;
    Ok(())
}
