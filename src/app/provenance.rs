//! The documents that say what an image was made from.

use serde_json::json;

use super::failure::Failure;
use super::work::{Origin, Work};
use crate::image::{Attachment, Layout, sbom};
use crate::inspect::read_report;
use crate::model::{StepId, TreeHash};

/// `report` is the output of the image's check. Private steps and their pins are left out, unless
/// `with_private`.
pub fn attachments(
    work: &Work<'_>,
    image: StepId,
    layout: &Layout,
    report: Option<TreeHash>,
    with_private: bool,
) -> Result<Vec<Attachment>, Failure> {
    let graph = work.context.graph;
    let is_shown = |id: StepId| with_private || graph.private_output(id).is_none();
    let name = |&id: &StepId| if is_shown(id) { graph[id].name.as_str() } else { "(private)" };
    let step =
        |id: StepId| json!({"name": name(&id), "document": graph[id].action.map(name).document()});
    let steps =
        Vec::from_iter(graph.closure([image]).into_iter().filter(|&id| is_shown(id)).map(step));
    let steps = json!({"format": 1, "track": work.context.track, "steps": steps});
    let lock = match work.origin {
        Origin::Recipes(resolver, _) => resolver.used_lock(with_private).into_bytes(),
        // A bundle does not tell which step each pin is for.
        Origin::Bundle(_) if !with_private && graph.private_definition().is_some() => Vec::new(),
        Origin::Bundle(bundle) => bundle.lock(work.store())?,
    };
    let mut documents = vec![
        ("sbom", "sbom.spdx.json", "application/spdx+json", sbom(graph, image, layout, &is_shown)),
        (
            "graph",
            "graph.json",
            "application/vnd.rdrv.graph.v1+json",
            format!("{steps:#}\n").into_bytes(),
        ),
        ("lock", "track.lock", "application/vnd.rdrv.lock.v1+toml", lock),
    ];
    if let Some(report) = report {
        let content = format!("{:#}\n", json!(read_report(work.store(), report)?)).into_bytes();
        documents.push(("report", "report.json", "application/vnd.rdrv.report.v1+json", content));
    }
    let attachment = |(suffix, file_name, media_type, content)| Attachment {
        suffix,
        file_name,
        media_type,
        content,
    };
    Ok(documents.into_iter().map(attachment).collect())
}
