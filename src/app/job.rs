//! `rdrv job`: making some steps of a frozen graph for a cache, as one job of a cluster or of CI.

use std::collections::BTreeSet;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::PathBuf;

use super::caches::{JOB_CACHES_VARIABLE, JOB_PUSH_VARIABLE};
use super::failure::{Failure, OUT_OF_TIME};
use super::frontend::Frontend;
use super::host;
use super::options::Options;
use super::work::{Work, step_failure};
use super::workspace::Workspace;
use crate::cluster::{Event, Slurm, StepFailure};
use crate::model::{ByteSize, Key, Outcome, StepId};
use crate::realise::{self, Status, StepResult};
use crate::runtime::Deadline;
use crate::store::fs::At;

/// A month, at six hours each.
const MAX_REQUEUES: u32 = 120;

pub struct JobRequest<'a> {
    /// By name or by number.
    pub steps: &'a [String],
    /// The name under which failures are noted in the cache.
    pub run: Option<&'a str>,
    /// With less free disk than this, steps are made one at a time, with a `gc` between them.
    pub frugal_below: ByteSize,
    pub in_slurm: bool,
    pub is_foreign: bool,
}

/// What a job remembers while it closes and reopens its store.
#[derive(Default)]
struct Progress {
    /// The steps that it has made or given up.
    done: BTreeSet<StepId>,
    failed: BTreeSet<StepId>,
}

pub fn run(options: &Options, ui: &dyn Frontend, request: &JobRequest<'_>) -> Result<(), Failure> {
    if options.from.is_none() || options.push.is_empty() {
        return Err(Failure::bad_input("a job needs `--from` and `--push`")
            .hint("`rdrv realise --on slurm` and `rdrv ci github` start jobs"));
    }
    let slurm_id = host::text("SLURM_JOB_ID").filter(|_| request.in_slurm);
    let mut options = options.clone();
    options.keep_going = true;
    if let Some(id) = &slurm_id {
        ui.start_relaying();
        fit_into_slurm(&mut options, ui, id)?;
    }
    options.deadline.inspect(|&allowed| Deadline::after(ui.started(), allowed).install());
    let mut progress = Progress::default();
    let workspace = Workspace::find(&options, ui)?.foreign_if(request.is_foreign);
    let result = make_all(&workspace, request, &mut progress);
    match (result, slurm_id) {
        (Ok(()), _) => {
            ui.send(&Event::Finish);
            progress
                .failed
                .is_empty()
                .then_some(())
                .ok_or_else(|| Failure::new("not every step of the job was made"))
        }
        (Err(failure), Some(id)) if failure.status == OUT_OF_TIME => {
            if !ui.has_advanced() {
                return Err(Failure::new(
                    "the time limit came before the job had any work to save",
                ));
            }
            if host::text("SLURM_RESTART_COUNT").and_then(|it| it.parse().ok())
                >= Some(MAX_REQUEUES)
            {
                return Err(Failure::new(format!(
                    "the job has been requeued {MAX_REQUEUES} times"
                )));
            }
            ui.warn(&format!(
                "job {id} has reached its time limit; it has saved its work, and is requeued"
            ));
            Slurm::requeue(&id)?;
            Err(Failure { message: String::new(), ..failure })
        }
        (Err(failure), _) => Err(failure),
    }
}

fn fit_into_slurm(options: &mut Options, ui: &dyn Frontend, id: &str) -> Result<(), Failure> {
    let number = |variable| host::text(variable)?.parse::<u64>().ok();
    let left = Slurm::time_left(id)?.map(|left| left + ui.started().elapsed());
    options.deadline = left.into_iter().chain(options.deadline).min();
    for (variable, caches) in
        [(JOB_PUSH_VARIABLE, &mut options.push), (JOB_CACHES_VARIABLE, &mut options.caches)]
    {
        if let Some(text) = host::text(variable) {
            let addresses = text.lines().map(str::parse).collect::<Result<_, _>>();
            *caches = addresses
                .map_err(|hint| Failure::bad_input(format!("invalid {variable}")).hint(hint))?;
        }
    }
    options.jobs = number("SLURM_CPUS_PER_TASK").and_then(|it| (it as usize).try_into().ok());
    options.memory =
        number("SLURM_MEM_PER_NODE").filter(|&it| it > 0).map(|it| ByteSize((it / 10 * 9) << 20));

    let (node, user) =
        (host::text("SLURMD_NODENAME").unwrap_or_default(), nix::unistd::getuid().as_raw());
    let named = options
        .store
        .as_ref()
        .map(|it| it.to_string_lossy().replace("%N", &node).replace("%j", id));
    let usual = PathBuf::from(host::text("SLURM_TMPDIR").unwrap_or("/var/tmp".to_owned()))
        .join(format!("rdrv-{user}-{node}"));
    if named.is_none() {
        // Another user could have created this folder, and a store's content is trusted.
        let _ = std::fs::DirBuilder::new().mode(0o700).create(&usual);
        if usual.symlink_metadata().at("create", &usual)?.uid() != user {
            return Err(Failure::new(format!("`{}` belongs to someone else", usual.display()))
                .hint("name another with `--node-store`"));
        }
    }
    options.store = Some(named.map_or(usual, PathBuf::from));
    Ok(())
}

/// An open store protects all that it has handed out from `gc`, so it is reopened for each wave.
fn make_all(
    workspace: &Workspace<'_>,
    request: &JobRequest<'_>,
    progress: &mut Progress,
) -> Result<(), Failure> {
    let mut has_collected = false;
    loop {
        let room = crate::store::fs::free_space(workspace.store()?.root()).unwrap_or(0);
        let is_low_on_disk = room < request.frugal_below.0;
        let must_collect = is_low_on_disk && !has_collected;
        let needed = workspace.with_work(&[], |work| {
            let (wave, is_last, needed) = next_wave(work, request, progress, is_low_on_disk)?;
            if !must_collect && !wave.is_empty() {
                make(work, &wave, request, progress)?;
            }
            // Past the deadline, the graph could not be opened again just to find nothing left.
            let is_done = wave.is_empty() || is_last && !must_collect;
            Ok((!is_done).then_some(needed))
        })?;
        let Some(needed) = needed else { return Ok(()) };
        if must_collect {
            let store = workspace.store()?;
            needed.into_iter().try_for_each(|key| store.records.get(key).map(drop))?;
            store.gc().collect(false)?;
        }
        has_collected = must_collect;
    }
}

/// The steps to make next, whether those are the last, and the keys of all that the job has yet to read.
fn next_wave(
    work: &Work<'_>,
    request: &JobRequest<'_>,
    progress: &Progress,
    is_low_on_disk: bool,
) -> Result<(Vec<StepId>, bool, Vec<Key>), Failure> {
    let graph = work.context.graph;
    let find = |word: &String| {
        let found =
            graph.iter().find(|(id, step)| step.name == *word || word.parse() == Ok(id.index()));
        found.map(|(id, _)| id).ok_or_else(|| {
            Failure::bad_input(format!("the graph has no step `{word}`"))
                .hint("`rdrv plan` lists them")
        })
    };
    let mut steps: Vec<_> = request.steps.iter().map(find).collect::<Result<_, _>>()?;
    steps.retain(|id| {
        !progress.done.contains(id) && !graph.depends_on(*id, |it| progress.failed.contains(it))
    });
    let plan = realise::plan(&work.context, &steps)?;
    // A step that is only in the store has yet to be pushed.
    steps.retain(|id| !plan[id].is_cached);
    let read = steps.iter().flat_map(|&id| graph.file_inputs(id).into_iter().chain([id]));
    let needed = read.filter_map(|id| plan.get(&id)?.key).collect();
    let ready = steps.iter().copied().find(|id| plan[id].status != Status::Maybe);
    let wave = ready.filter(|_| is_low_on_disk).map_or_else(|| steps.clone(), |id| vec![id]);
    let is_last = wave.len() == steps.len();
    Ok((wave, is_last, needed))
}

fn make(
    work: &Work<'_>,
    wave: &[StepId],
    request: &JobRequest<'_>,
    progress: &mut Progress,
) -> Result<(), Failure> {
    let (graph, ui) = (work.context.graph, work.ui);
    let report = |id: StepId, failure: StepFailure| match request.in_slurm {
        true => _ = ui.send(&Event::Failure { step: graph[id].name.clone(), failure }),
        false => ui.show_failure(&work.explain_failure(id, failure)),
    };
    let mut results = work.attempt_with(wave, &|id, error| report(id, step_failure(error).1))?;
    // A requeued job would get no further.
    if !ui.has_advanced()
        && work.context.deadline.is_some()
        && crate::runtime::check_interrupted().is_ok()
    {
        let is_stuck = |id: &&StepId| {
            let StepResult { key, tree, .. } = results[*id];
            let has_failed = |id: &StepId| results[id].outcome == Outcome::Failed;
            key.is_some() && tree.is_none() && !graph.depends_on(**id, has_failed)
        };
        for &id in Vec::from_iter(wave.iter().filter(is_stuck)) {
            let (message, hints) = (
                "the time limit came before it had any work to save".to_owned(),
                vec!["allow more time, or make it `resumable`".to_owned()],
            );
            report(id, StepFailure { message, causes: Vec::new(), hints, log_end: None });
            results.entry(id).and_modify(|it| it.outcome = Outcome::Failed);
        }
    }
    for (&id, &StepResult { key, outcome, .. }) in &results {
        if matches!(outcome, Outcome::Built | Outcome::Suspended | Outcome::Failed) {
            ui.send(&Event::StepEnded { step: graph[id].name.clone(), key, outcome });
        }
        if outcome == Outcome::Failed {
            progress.failed.insert(id);
            request
                .run
                .iter()
                .for_each(|run| work.context.caches.mark_failed(run, &graph[id].name));
        }
    }
    progress.done.extend(wave);
    // What is left to go wrong is the deadline, an upload, or a signal.
    results.retain(|id, _| !graph.depends_on(*id, |it| progress.failed.contains(it)));
    work.check(
        &Vec::from_iter(wave.iter().copied().filter(|id| results.contains_key(id))),
        &results,
    )
}
