use serde_json::json;

use crate::cli::failure::Failure;
use crate::cli::options::Discreet;
use crate::cli::private::Private;
use crate::cli::provenance;
use crate::cli::workspace::Workspace;
use crate::image::{Layout, attach, publish};
use crate::model::{Activity, ByteSize, Reporter};
use crate::net::{OnTimeout, Registry, RepositoryName};
use crate::recipe::{RecipeError, checked_tag};

#[derive(clap::Args)]
pub struct Arguments {
    /// An image, such as final.gfx1201, or several, such as final.all
    target: String,
    /// Such as ghcr.io/owner/name
    #[arg(value_name = "REGISTRY/REPOSITORY", value_parser = Discreet::<RepositoryName>::new())]
    repository: RepositoryName,
    /// A tag to set beside the recipe's; may be repeated
    #[arg(long = "tag", value_name = "TAG")]
    tags: Vec<String>,
    #[command(flatten)]
    private: Private,
}

pub fn run(workspace: &Workspace<'_>, arguments: &Arguments) -> Result<(), Failure> {
    let Arguments { target, repository, tags: extra_tags, private } = arguments;
    extra_tags.iter().try_for_each(|tag| checked_tag(tag).map(drop)).map_err(RecipeError::from)?;
    workspace.with_work(std::slice::from_ref(target), |work| {
        private.check_targets(work)?;
        let mut images: Vec<(_, _, Vec<&str>)> = Vec::new();
        for (target, step) in work.targets {
            let image = work.image(target, *step)?;
            let more = image.tags.iter().skip(1).chain(extra_tags).map(String::as_str);
            let tags: Vec<_> = std::iter::once(image.tag()).chain(more).collect();
            if let Some(tag) = tags.iter().find(|tag| images.iter().any(|(.., taken)| taken.contains(tag))) {
                return Err(Failure::bad_input(format!("several of the images have the tag `{tag}`")).hint("push one at a time, or put the arch in the tag"));
            }
            images.push((target, (step, image.report), tags));
        }

        // One arch that fails holds back no other's tag.
        let reports = images.iter().filter_map(|(_, (_, report), _)| *report);
        let results = work.attempt(&Vec::from_iter(work.roots().into_iter().chain(reports)))?;
        let registry = Registry::new(work.context.sources.net, repository.clone(), OnTimeout::Retry);
        let mut pushed = Vec::new();
        for (target, (step, report), tags) in images {
            let Some(tree) = results[step].tree else { continue };
            let layout = Layout::open(work.store(), tree)?;
            let task = work.ui.begin(Activity::Push, &format!("{target} to {repository}"));
            let sent = publish(work.store(), &layout, &registry, &tags, &*task)?;
            let report = report.and_then(|it| results[&it].tree);
            attach(&layout, &provenance::attachments(work, *step, &layout, report, private.include_private)?, &registry)?;
            task.done();
            drop(task);
            work.ui.status("Uploaded", format!("{}; the registry had the rest", ByteSize(sent)));
            let references: Vec<_> = tags.iter().map(|tag| format!("{repository}:{tag}")).collect();
            references.iter().filter(|_| !work.options.json).for_each(|it| work.ui.say(format!("{it} {}", layout.digest())));
            pushed.push(json!({"name": target.to_string(), "digest": layout.digest(), "references": references, "bytes": sent}));
        }
        if work.options.json {
            work.ui.say_json(&json!({"images": pushed}));
        }
        work.check(&work.roots(), &results)
    })
}
