use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::json;

use super::arguments::Targets;
use crate::app::{Failure, Work, Workspace};
use crate::cli::ui::{Ui, duration};
use crate::cluster::{Job, jobs};
use crate::model::{ByteSize, Graph, StepId, counted};
use crate::realise::{self, Planned, Status};
use crate::recipe::{Target, brief};

type Plan = BTreeMap<StepId, Planned>;

pub fn run(workspace: &Workspace<'_>, ui: &Ui, arguments: &Targets) -> Result<(), Failure> {
    workspace.with_plan(&arguments.targets, |work| {
        let (context, roots) = (&work.context, work.roots());
        let mut plan = realise::plan(context, &roots)?;
        let jobs = match ui.is_json || context.caches.is_pushing() {
            true => jobs(context, &plan, &roots, work.options.jobs.map(Into::into))?,
            false => Vec::new(),
        };
        plan.retain(|_, step| !step.is_left_out);
        if ui.is_json {
            ui.say_json(&to_json(work, &plan, &jobs));
        } else {
            print(work, ui, &plan, &jobs);
        }
        Ok(())
    })
}

fn download_size(plan: &Plan) -> u64 {
    plan.values().filter_map(|step| step.bytes).fold(0, u64::saturating_add)
}

fn print(work: &Work<'_>, ui: &Ui, plan: &Plan, jobs: &[Job]) {
    for (name, choice) in work.choices {
        ui.say(format!("chosen   {name}: {}", brief(choice)));
    }
    for (&id, step) in plan {
        let origin = if step.is_cached { " from a cache" } else { "" };
        let size = step.bytes.filter(|&bytes| bytes > 0);
        let size = size.map(|it| format!(" ({}{origin})", ByteSize(it))).unwrap_or_default();
        ui.say(format!("{:<9}{}{size}", word(step.status), work.context.graph[id].name));
    }
    for job in jobs {
        let (steps, disk) = (counted(job.steps.len(), "step"), size(job.disk, job.is_disk_known));
        let time = duration(Duration::from_millis(job.milliseconds));
        ui.say(format!("job      {}: {steps}, about {time}, {disk} of disk", job.name));
    }
    let is_known = plan.values().all(|it| it.status != Status::Download || it.bytes.is_some());
    let count = |status| plan.values().filter(|step| step.status == status).count();
    let summary = format!(
        "{} present, {} to download ({}), {} to build, {} undecided",
        count(Status::Present),
        count(Status::Download),
        size(download_size(plan), is_known),
        count(Status::Build),
        count(Status::Maybe),
    );
    ui.terminal.status("Planned", summary);
}

fn size(bytes: u64, is_exact: bool) -> String {
    format!("{}{}", if is_exact { "" } else { "at least " }, ByteSize(bytes))
}

fn to_json(work: &Work<'_>, plan: &Plan, jobs: &[Job]) -> serde_json::Value {
    let graph = work.context.graph;
    let steps = plan.iter().map(|(&id, step)| {
        json!({
            "name": graph[id].name,
            "key": step.key,
            "status": step.status,
            "bytes": step.bytes,
            "cached": step.is_cached,
            "inputs": Vec::from_iter(graph.inputs(id).into_iter().map(|it| &graph[it].name)),
        })
    });
    let target = |(target, step): &(Target, StepId)| json!({"name": target.to_string(), "step": graph[*step].name});
    json!({
        "targets": Vec::from_iter(work.targets.iter().map(target)),
        "steps": Vec::from_iter(steps),
        "bytes": download_size(plan),
        "choices": work.choices,
        "jobs": Vec::from_iter(jobs.iter().map(|job| describe(graph, jobs, job))),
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
