//! What `realise` says about a target that it has made.

use std::collections::BTreeMap;

use crate::app::{Failure, Work};
use crate::gpu::wsl;
use crate::image::{GPU_LABEL, Layout, NO_GPU_LABEL, SELFTEST_LABEL};
use crate::model::{Action, ByteSize, Image, StepId, TreeHash, counted};
use crate::recipe::Target;

/// A user other than root needs the host's group of the device, whose name the image may not know.
fn docker_run(has_user: bool) -> String {
    let group = if has_user { r#""$(stat -c %g /dev/kfd)""# } else { "video" };
    let gpu = match wsl::is_present() {
        true => wsl::docker_options(),
        false => format!("--device /dev/kfd --device /dev/dri --group-add {group}"),
    };
    format!("docker run --rm -it {gpu} --shm-size 8g")
}

const MAX_PORTS: usize = 4;

/// The repository under which Docker loads a target's image. No registry can answer for this one,
/// so a forgotten `docker load` cannot run a stranger's image.
pub fn repository(target: &Target) -> String {
    let name = target.name.to_lowercase();
    let words: Vec<_> =
        name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    format!("localhost/{}", if words.is_empty() { "image".to_owned() } else { words.join("-") })
}

pub fn describe(
    work: &Work<'_>,
    target: &Target,
    step: StepId,
    tree: TreeHash,
    link: &str,
) -> Result<Vec<String>, Failure> {
    let mut lines = vec![format!("{target}: {link}")];
    if let Action::Image(image) = &work.context.graph[step].action {
        let rows = image_rows(work, (target, step), image, &Layout::open(work.store(), tree)?);
        lines.extend(rows.iter().map(|(label, text)| format!("  {label:<13}{text}")));
        lines.extend(image.notes.iter().map(|note| format!("  {note}")));
    }
    Ok(lines)
}

/// What a run has kept out of its caches, and why.
pub fn held_back(work: &Work<'_>, steps: impl Iterator<Item = StepId>) -> Vec<String> {
    let mut by_reason: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    for (id, origin) in steps.filter_map(|id| Some((id, work.context.held_back(id)?))) {
        by_reason.entry(origin.to_string()).or_default().push(&work.context.graph[id].name);
    }
    let line = |(reason, names): (&String, &Vec<&str>)| {
        format!("held back from the cache, since {reason}: {}", names.join(", "))
    };
    let advice = "  a step whose output may be shared can say `public = True`".to_owned();
    by_reason.iter().map(line).chain((!by_reason.is_empty()).then_some(advice)).collect()
}

fn image_rows(
    work: &Work<'_>,
    (target, step): (&Target, StepId),
    image: &Image<StepId>,
    layout: &Layout,
) -> Vec<(&'static str, String)> {
    let labels = &layout.labels;
    let size = ByteSize(layout.layer_sizes().sum());
    let mut rows = vec![
        (
            "image",
            format!(
                "{}, {size} in {}",
                image.tag(),
                counted(layout.layer_sizes().count(), "layer")
            ),
        ),
        ("digest", layout.digest()),
    ];
    for (number, part) in layout.large_parts().iter().enumerate() {
        let files = if part.path.ends_with('/') { "small files below " } else { "" };
        let text =
            format!("{} unpacked in {files}{}", ByteSize(part.size), part.path.escape_debug());
        rows.push((if number == 0 { "largest" } else { "" }, text));
    }
    for (title, label) in [("GPU code", GPU_LABEL), ("no GPU code", NO_GPU_LABEL)] {
        rows.extend(
            labels
                .get(label)
                .filter(|it| !it.is_empty())
                .map(|components| (title, components.replace(',', ", "))),
        );
    }
    let name = work.typed(target);
    // With an entrypoint, a program's name would be taken for its argument.
    let program = labels
        .get(SELFTEST_LABEL)
        .filter(|_| image.config.entrypoint.as_ref().is_none_or(Vec::is_empty));
    let ports = image.config.ports.iter().take(MAX_PORTS).filter_map(|it| it.split_once('/'));
    let ports = String::from_iter(ports.map(|(port, kind)| match kind {
        "tcp" => format!(" -p 127.0.0.1:{port}:{port}"),
        _ => format!(" -p 127.0.0.1:{port}:{port}/{kind}"),
    }));
    let with_program = |line: String, separator: &str| {
        program.map_or(line.clone(), |program| format!("{line}{separator}{program}"))
    };
    let mut export = vec!["export", &name];
    export.extend(work.context.graph.private_output(step).map(|_| "--include-private"));
    rows.extend([
        ("run it", with_program(work.options.command_line(&["run", &name]), " -- ")),
        ("or in Docker", format!("{} | docker load", work.options.command_line(&export))),
        (
            "",
            with_program(
                format!(
                    "{}{ports} {}:{}",
                    docker_run(image.config.user.is_some()),
                    repository(target),
                    image.tag()
                ),
                " ",
            ),
        ),
    ]);
    rows
}
