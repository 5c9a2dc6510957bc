use serde_json::json;

use super::arguments::Private;
use crate::app::checks::Checks;
use crate::app::{Failure, Work, Workspace, provenance};
use crate::cli::flags::SecretParser;
use crate::cli::ui::Ui;
use crate::image::{Layout, attach, publish};
use crate::model::{Activity, ByteSize, Reporter, StepId};
use crate::net::{OnTimeout, Registry, RepositoryName};
use crate::recipe::{RecipeError, Target, checked_tag};

#[derive(clap::Args)]
pub struct Arguments {
    /// An image, such as final.gfx1201, or several, such as final.all
    target: String,
    /// Such as ghcr.io/owner/name
    #[arg(value_name = "REGISTRY/REPOSITORY", value_parser = SecretParser::<RepositoryName>::new())]
    repository: RepositoryName,
    /// A tag to set beside the recipe's; may be repeated
    #[arg(long = "tag", value_name = "TAG")]
    tags: Vec<String>,
    #[command(flatten)]
    private: Private,
}

pub fn run(workspace: &Workspace<'_>, ui: &Ui, arguments: &Arguments) -> Result<(), Failure> {
    let Arguments { target, repository, tags: extra_tags, private } = arguments;
    extra_tags.iter().try_for_each(|tag| checked_tag(tag).map(drop)).map_err(RecipeError::from)?;
    workspace.with_work(std::slice::from_ref(target), |work| {
        private.check_targets(work)?;
        let images = tagged_images(work, extra_tags)?;
        let reports = images.iter().filter_map(|image| image.report);
        let Checks { runnable, skipped } = Checks::of(work)?;
        let name_of = |check| &work.context.graph[work.context.graph.subject(check)].name;
        for &id in &skipped {
            let name = name_of(id);
            ui.warn(&format!("skipping the check `{name}`, since this machine has no GPU for it"));
        }
        let wanted = [work.roots(), runnable.clone()].concat();
        let results = work.attempt(&Vec::from_iter(wanted.iter().copied().chain(reports)))?;
        let registry =
            Registry::new(work.context.sources.net, repository.clone(), OnTimeout::Retry)
                .for_pushing();
        let mut pushed = Vec::new();
        for TaggedImage { target, step, report, tags } in images {
            // The other arches are pushed even if one has failed.
            let Some(tree) = results[&step].tree else { continue };
            if let Some(id) =
                Checks::belonging_to(work, step, &runnable).find(|it| results[it].tree.is_none())
            {
                let name = name_of(id);
                ui.warn(&format!(
                    "`{target}` is not pushed, since its check `{name}` has not passed"
                ));
                continue;
            }
            let layout = Layout::open(work.store(), tree)?;
            let task = ui.begin(Activity::Push, &format!("{target} to {repository}"));
            let sent = publish(work.store(), &layout, &registry, &tags, &*task)?;
            let report = report.and_then(|it| results[&it].tree);
            let documents =
                provenance::attachments(work, step, &layout, report, private.include_private)?;
            attach(&layout, &documents, &registry)?;
            task.done();
            drop(task);

            let summary = format!("{}; the registry had the rest", ByteSize(sent));
            ui.terminal.status("Uploaded", summary);
            let references = Vec::from_iter(tags.iter().map(|tag| format!("{repository}:{tag}")));
            for reference in references.iter().filter(|_| !ui.is_json) {
                ui.say(format!("{reference} {}", layout.digest()));
            }
            pushed.push(json!({
                "name": target.to_string(),
                "digest": layout.digest(),
                "references": references,
                "bytes": sent,
            }));
        }
        if ui.is_json {
            ui.say_json(&json!({"images": pushed}));
        }
        work.check(&wanted, &results)
    })
}

struct TaggedImage<'a> {
    target: &'a Target,
    step: StepId,
    report: Option<StepId>,
    tags: Vec<&'a str>,
}

fn tagged_images<'a>(
    work: &'a Work<'_>,
    extra_tags: &'a [String],
) -> Result<Vec<TaggedImage<'a>>, Failure> {
    let mut images: Vec<TaggedImage<'_>> = Vec::new();
    for (target, step) in work.targets {
        let image = work.image(target, *step)?;
        let more = image.tags.iter().skip(1).chain(extra_tags).map(String::as_str);
        let tags = Vec::from_iter(std::iter::once(image.tag()).chain(more));
        if let Some(tag) = tags.iter().find(|tag| images.iter().any(|it| it.tags.contains(tag))) {
            return Err(Failure::bad_input(format!("several of the images have the tag `{tag}`"))
                .hint("push one at a time, or put the arch in the tag"));
        }
        images.push(TaggedImage { target, step: *step, report: image.report, tags });
    }
    Ok(images)
}
