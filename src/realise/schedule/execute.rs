//! Making one step. A lock on its key keeps other processes that share the store from repeating it.

use std::time::{Duration, Instant};

use super::attributes;
use super::availability::predates_lfsconfig;
use super::budget::Grant;
use crate::image::{Base, User};
use crate::model::{
    Action, Activity, BuildAttributes, Cost, Key, Outcome, Record, Task, Tree, TreeHash,
};
use crate::realise::build::{Builder, Built, MemoryTracker, StopReason, stack};
use crate::realise::context::Context;
use crate::realise::error::StepError;
use crate::realise::history;
use crate::realise::job::Job;
use crate::runtime::CancelToken;
use crate::source::debian;
use crate::store::StepLock;
use crate::{gpu, image, inspect};

pub enum Executed<'s> {
    Made {
        record: Box<Record>,
        /// Set while the record has yet to be written.
        lock: Option<StepLock<'s>>,
        outcome: Outcome,
    },
    /// A cache failed to deliver the tree that it had offered.
    Withdrawn,
    Stopped {
        reason: StopReason,
        is_saved: bool,
    },
}

/// Locks the key, and then reuses, downloads or makes the step. The caller writes the record.
pub fn execute<'a>(
    context: &Context<'a>,
    builder: &Builder,
    job: &Job,
    grant: &Grant,
    tracker: &MemoryTracker,
) -> Result<Executed<'a>, StepError> {
    let (store, name) = (context.sources.store, &context.graph[job.id].name);
    let lock = Some(lock(context, name, job.key)?);
    let may_reuse = !context.ignores_record(job);
    let is_expected = |record: &Record| {
        may_reuse
            && job.offered.is_none_or(|tree| tree == record.tree)
            && !predates_lfsconfig(context, job, record)
    };
    if let Some(record) = store.records.get(job.key)?.filter(is_expected) {
        return Ok(Executed::Made { record: record.into(), lock: None, outcome: Outcome::Present });
    }
    // A build may have waited hours for its turn, and another machine may have done it.
    let is_worth_asking =
        may_reuse && matches!(grant, Grant::Build(_)) && context.is_cacheable(job.id);
    let pushed_meanwhile = || {
        is_worth_asking.then(|| context.caches.find_anew(job.key, name)).flatten().map(|it| it.tree)
    };
    if let Some(record) = substitute(context, job, job.offered.or_else(pushed_meanwhile))? {
        return Ok(Executed::Made { record: record.into(), lock, outcome: Outcome::Substituted });
    }
    if job.offered.is_some() {
        store.remote_records.remove(job.key)?;
        return Ok(Executed::Withdrawn);
    }

    history::record_attempt(context, job)?;
    let (tree, attributes, cost) = match make(context, builder, job, grant, tracker)? {
        Built::Output(tree, recorded, cost) if let Some(wanted) = &job.attributes => {
            (attributes::resolve(store, wanted, tree, &recorded.unwrap_or_default())?, None, cost)
        }
        Built::Output(tree, attributes, cost) => (tree, attributes, cost),
        Built::Stopped { reason, is_saved } => return Ok(Executed::Stopped { reason, is_saved }),
    };
    let cost = Cost { bytes: Some(store.trees.get(tree)?.size()), ..cost };
    let outcome = if job.action.is_source() { Outcome::Fetched } else { Outcome::Built };
    // If another machine has pushed a different tree meanwhile, use that: others build on it.
    let pushed_by_other =
        substitute(context, job, pushed_meanwhile().filter(|&other| other != tree))?;
    let record =
        pushed_by_other.unwrap_or_else(|| Record { attributes, ..context.record(job, tree, cost) });
    Ok(Executed::Made { record: record.into(), lock, outcome })
}

fn substitute(
    context: &Context<'_>,
    job: &Job,
    tree: Option<TreeHash>,
) -> Result<Option<Record>, StepError> {
    let (Some(tree), false) = (tree, context.caches.is_empty()) else { return Ok(None) };
    let name = &context.graph[job.id].name;
    let task = context.reporter.begin(Activity::Substitute, name);
    Ok(context.caches.substitute(job.key, tree, name, &*task)?.inspect(|_| task.done()))
}

fn lock<'a>(context: &Context<'a>, name: &str, key: Key) -> Result<StepLock<'a>, StepError> {
    let mut waiting = None;
    loop {
        if let Some(lock) = context.sources.store.step_locks.try_lock(key)? {
            return Ok(lock);
        }
        let reason = || format!("for another rdrv to make {name}");
        waiting
            .get_or_insert_with(|| context.reporter.begin(Activity::Wait, &reason()))
            .check_cancelled()?;
        CancelToken::Work.sleep(Duration::from_millis(20))?;
    }
}

/// Runs the step itself, whatever the store and the caches hold.
pub fn make(
    context: &Context<'_>,
    builder: &Builder,
    job: &Job,
    grant: &Grant,
    tracker: &MemoryTracker,
) -> Result<Built, StepError> {
    if let (Action::Derivation(derivation), Grant::Build(share)) = (&job.action, grant) {
        return builder.build(context, job, derivation, share, tracker);
    }
    let activity = match job.action {
        Action::Source(_) => Activity::Fetch,
        _ if job.action.is_check() => Activity::Check,
        _ => Activity::Assemble,
    };
    let (task, started) =
        (context.reporter.begin(activity, &context.graph[job.id].name), Instant::now());
    let store = context.sources.store;
    let (tree, attributes) = match (job.attributes.as_deref(), &job.action) {
        (Some(wanted), Action::Attributes { .. }) => {
            (wanted.tree, wanted.recorded.as_deref().cloned())
        }
        (_, Action::UnpackDebs { debs }) => {
            let (tree, files) = debian::unpack(store, *debs, &*task)?;
            (tree, Some(BuildAttributes::from(files)))
        }
        _ => (make_without_sandbox(context, job, &*task)?, None),
    };
    task.done();
    let milliseconds = started.elapsed().as_millis() as u64;
    Ok(Built::Output(tree, attributes, Cost { milliseconds, ..Cost::default() }))
}

fn make_without_sandbox(
    context: &Context<'_>,
    job: &Job,
    task: &dyn Task,
) -> Result<TreeHash, StepError> {
    let store = context.sources.store;
    Ok(match &job.action {
        Action::Derivation(_) | Action::UnpackDebs { .. } | Action::Attributes { .. } => {
            unreachable!("`make` handles the steps that give attributes")
        }
        Action::Source(source) => {
            let logins = &context.graph[job.id].logins;
            context.sources.with_logins(logins, |it| crate::source::fetch(it, source, task))?
        }
        Action::Stack { trees } => stack(store, trees)?,
        Action::Select { tree, selection } => {
            store.trees.add(&selection.apply(&store.trees.get(*tree)?)?)?
        }
        Action::ForArch { tree, arch, shared } => {
            store.trees.add(&gpu::for_arch(&store.trees.get(*tree)?, arch.as_ref(), *shared))?
        }
        Action::Closure(closure) => inspect::runtime_closure(store, closure, task)?,
        Action::Thin { tree, arch } => image::thin(store, *tree, arch, task)?,
        Action::SelectAttributes { attributes, selected, tree, selection } => {
            let table = store.attributes(*attributes)?;
            let tree = tree.map(|it| store.trees.get(it)).transpose()?.unwrap_or_default();
            let selected = store.trees.get(*selected)?;
            store.add_attributes(&selection.apply_to_attributes(&table, &tree, &selected))?
        }
        Action::StackAttributes { parts } => {
            store.add_attributes(&image::attributes_of_stack(store, parts)?)?
        }
        Action::PlanLayer { below, own } => image::plan_layer(store, below, own)?,
        Action::Layer { tree, plan } => image::pack_layer(store, *tree, *plan, task)?,
        Action::CheckUser { tree, user, base } => {
            if let Some(user) = user.clone().or(Base::open(store, *base)?.config.user) {
                User::look_up(store, &store.trees.get(*tree)?, &user)?;
            }
            store.trees.add(&Tree::default())?
        }
        Action::CheckBase { base, arch, layers } => {
            Base::open(store, Some(*base))?.check_fit(arch.as_ref(), *layers)?;
            store.trees.add(&Tree::default())?
        }
        Action::Check(check) => {
            inspect::check(store, &Base::open(store, check.base)?.complete(check), task)??
        }
        Action::Image(image) => image::assemble(store, image)?,
    })
}
