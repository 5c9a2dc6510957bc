use std::time::Duration;

use serde_json::json;

use super::Targets;
use crate::cli::failure::Failure;
use crate::cli::ui::{counted, duration};
use crate::cli::workspace::Workspace;
use crate::cluster::{Job, jobs};
use crate::model::{ByteSize, Graph};
use crate::realise::{self, Status};
use crate::recipe::brief;

pub fn run(workspace: &Workspace<'_>, arguments: &Targets) -> Result<(), Failure> {
    workspace.with_plan(&arguments.targets, |work| {
        let (graph, ui) = (work.context.graph, work.ui);
        let mut plan = realise::plan(&work.context, &work.roots())?;
        let jobs = || jobs(&work.context, &plan, &work.roots(), work.options.jobs.map(Into::into));
        let jobs = (work.options.json || work.context.caches.is_pushing()).then(jobs).transpose()?.unwrap_or_default();
        plan.retain(|_, step| !step.is_left_out);
        let bytes = plan.values().filter_map(|step| step.bytes).fold(0, u64::saturating_add);
        if work.options.json {
            let steps = plan.iter().map(|(&id, step)| {
                let inputs: Vec<_> = graph.inputs(id).into_iter().map(|input| &graph[input].name).collect();
                json!({"name": graph[id].name, "key": step.key, "status": step.status, "bytes": step.bytes, "cached": step.is_cached, "inputs": inputs})
            });
            let targets = work.targets.iter().map(|(target, step)| json!({"name": target.to_string(), "step": graph[*step].name}));
            ui.say_json(&json!({"targets": Vec::from_iter(targets), "steps": Vec::from_iter(steps), "bytes": bytes, "choices": work.choices, "jobs": Vec::from_iter(jobs.iter().map(|job| describe(graph, &jobs, job)))}));
            return Ok(());
        }

        for (name, choice) in work.choices {
            ui.say(format!("chosen   {name}: {}", brief(choice)));
        }
        for (&id, step) in &plan {
            let size = step.bytes.filter(|&bytes| bytes > 0).map(|bytes| format!(" ({}{})", ByteSize(bytes), if step.is_cached { " from a cache" } else { "" }));
            ui.say(format!("{:<9}{}{}", word(step.status), graph[id].name, size.unwrap_or_default()));
        }
        for job in &jobs {
            let disk = format!("{}{}", if job.is_disk_known { "" } else { "at least " }, ByteSize(job.disk));
            let time = duration(Duration::from_millis(job.milliseconds));
            ui.say(format!("job      {}: {}, about {time}, {disk} of disk", job.name, counted(job.steps.len(), "step")));
        }
        let count = |status| plan.values().filter(|step| step.status == status).count();
        let is_short = plan.values().any(|step| step.status == Status::Download && step.bytes.is_none());
        let size = format!("{}{}", if is_short { "at least " } else { "" }, ByteSize(bytes));
        let [present, download, build, maybe] = [Status::Present, Status::Download, Status::Build, Status::Maybe].map(count);
        ui.status("Planned", format!("{present} present, {download} to download ({size}), {build} to build, {maybe} undecided"));
        Ok(())
    })
}

fn describe(graph: &Graph, all: &[Job], job: &Job) -> serde_json::Value {
    json!({
        "name": job.name,
        "steps": Vec::from_iter(job.steps.iter().map(|&id| &graph[id].name)),
        "needs": Vec::from_iter(job.needs.iter().map(|&place| &all[place].name)),
        "cores": job.cores,
        "memory": job.memory(),
        "seconds": job.milliseconds.div_ceil(1000),
        "disk": job.disk,
        "disk_is_known": job.is_disk_known,
    })
}

fn word(status: Status) -> &'static str {
    match status {
        Status::Present => "present",
        Status::Download => "download",
        Status::Build => "build",
        Status::Maybe => "maybe",
    }
}
