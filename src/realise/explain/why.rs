//! Why a step is made again: the difference between its document and the last one.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::Value;

use super::plan::{Planned, Status};
use crate::model::{Action, Document, Source, StepId, Tree, TreeHash};
use crate::realise::context::Context;
use crate::realise::history::baseline;
use crate::store::StoreError;

const MAX_DETAILS: usize = 10;

#[derive(Debug, Serialize)]
pub struct Reason {
    /// The argument that changed, such as `flags.CFLAGS` or `inputs.data`; empty for a remark.
    pub field: String,
    pub change: String,
    /// The files or lines that differ.
    pub details: Vec<String>,
}

/// A document as one value per argument.
type Fields = BTreeMap<String, Value>;

/// For a step that is present, why it was made the last time that it changed.
pub fn why(
    context: &Context<'_>,
    id: StepId,
    plan: &BTreeMap<StepId, Planned>,
) -> Result<Vec<Reason>, StoreError> {
    let (step, status) = (&context.graph[id], plan[&id].status);
    let history = context.sources.store.history.get(context.track, &step.name)?;
    let now = step.action.map(|input| plan.get(input)?.tree).document();
    let before = match status {
        Status::Present if history.latest.as_ref() == Some(&now) => history.previous,
        _ if history.latest.is_none()
            && context.is_cacheable(id)
            && let Some(pushed) = context.caches.latest(context.track, &step.name) =>
        {
            Some(pushed.document)
        }
        _ => baseline(context, step, history)?,
    };
    let remark = |change: &str| {
        vec![Reason { field: String::new(), change: change.to_owned(), details: vec![] }]
    };
    Ok(match before {
        Some(before) if before != now => {
            let reasons = differences(context, id, &before, &now);
            if reasons.is_empty() { remark("the order of its phases changed") } else { reasons }
        }
        // A local source is always copied in, so mention it only if it has changed.
        _ if status == Status::Present
            || matches!(step.action, Action::Source(Source::Local { .. })) =>
        {
            vec![]
        }
        Some(_) => remark("nothing changed, but its output is no longer in the store"),
        None => remark("it has not been made before"),
    })
}

fn differences(
    context: &Context<'_>,
    id: StepId,
    before: &Document,
    now: &Document,
) -> Vec<Reason> {
    let action = &context.graph[id].action;
    let (before, now) = (fields(before), fields(now));
    // The same document with each input's place in the graph tells which fields are trees.
    let inputs = fields(&action.map(|&input| Input { step: input.index() }).document());
    let input_at = |field: &str| {
        let index = inputs.get(&format!("{field}.step"))?.as_u64()?;
        action.inputs().into_iter().copied().find(|input| input.index() as u64 == index)
    };
    let names: BTreeSet<_> = before.keys().chain(now.keys()).collect();
    let mut reasons = Vec::new();
    for field in names {
        let [old, new] =
            [&before, &now].map(|fields| fields.get(field).filter(|value| !value.is_null()));
        let source = input_at(field).or((field == "tree" && action.is_source()).then_some(id));
        let (change, details) = match (source, old, new) {
            (Some(input), _, None) => (format!("waits on {}", context.graph[input].name), vec![]),
            _ if old == new => continue,
            (Some(input), _, Some(new)) => {
                let change = if input == id {
                    "its files changed".to_owned()
                } else {
                    format!("{} changed", context.graph[input].name)
                };
                (change, changed_files(context, input, old, new).unwrap_or_default())
            }
            (None, old, Some(_)) if let Some(file) = patch_at(action, field) => {
                (format!("{file} {}", if old.is_some() { "changed" } else { "added" }), vec![])
            }
            (None, old, new) => describe(field, old, new),
        };
        reasons.push(Reason { field: field.clone(), change, details: shortened(details) });
    }
    reasons
}

/// `None` where the old tree is gone from the store.
fn changed_files(
    context: &Context<'_>,
    input: StepId,
    old: Option<&Value>,
    new: &Value,
) -> Option<Vec<String>> {
    let load = |hash: &Value| {
        context.sources.store.trees.get(hash.as_str()?.parse::<TreeHash>().ok()?).ok()
    };
    let old = load(old?)?;
    Some(match &context.graph[input].action {
        Action::Source(Source::Local { snapshot, .. }) => changed_paths(&old, &snapshot.tree),
        _ => changed_paths(&old, &load(new)?),
    })
}

fn patch_at<'a>(action: &'a Action<StepId>, field: &str) -> Option<&'a str> {
    let Action::Derivation(derivation) = action else { return None };
    let number: usize = field.strip_prefix("patches.")?.split('.').next()?.parse().ok()?;
    Some(&derivation.patches.get(number.checked_sub(1)?)?.file)
}

#[derive(Serialize)]
struct Input {
    step: usize,
}

fn fields(document: &Document) -> Fields {
    let mut fields = Fields::new();
    let mut pending = vec![(String::new(), document.json())];
    while let Some((path, value)) = pending.pop() {
        let below =
            |name: &str| if path.is_empty() { name.to_owned() } else { format!("{path}.{name}") };
        // Phases and packages are shown by name, each with only its script or version.
        match (path.as_str(), value) {
            ("run", Value::Array(phases)) if phases.len() == 1 && phases[0]["name"] == "run" => {
                pending.push((path, &phases[0]["script"]))
            }
            ("run", Value::Array(phases)) => pending.extend(
                phases
                    .iter()
                    .map(|it| (below(it["name"].as_str().unwrap_or_default()), &it["script"])),
            ),
            ("packages", Value::Object(pins)) => {
                fields.extend(pins.iter().map(|(name, pin)| (below(name), pin["version"].clone())))
            }
            ("base", Value::Array(trees)) if trees.len() == 1 => pending.push((path, &trees[0])),
            (_, Value::Array(items)) => pending
                .extend((1..).zip(items).map(|(number, item)| (below(&number.to_string()), item))),
            (_, Value::Object(members)) => {
                pending.extend(members.iter().map(|(name, member)| (below(name), member)))
            }
            _ => _ = fields.insert(path, value.clone()),
        }
    }
    fields
}

fn describe(field: &str, old: Option<&Value>, new: Option<&Value>) -> (String, Vec<String>) {
    let is_script = field == "run" || field.starts_with("run.");
    match (old, new) {
        (Some(Value::String(old)), Some(Value::String(new))) if is_script => {
            ("the script changed".to_owned(), changed_lines(old, new))
        }
        (Some(old), Some(new)) => (format!("{old} -> {new}"), vec![]),
        (None, Some(new)) if !is_script => (format!("added as {new}"), vec![]),
        (None, _) => ("added".to_owned(), vec![]),
        (Some(_), None) => ("removed".to_owned(), vec![]),
    }
}

fn changed_lines(old: &str, new: &str) -> Vec<String> {
    let patch = diffy::create_patch(old, new);
    let lines = patch.hunks().iter().flat_map(|hunk| hunk.lines());
    lines
        .filter_map(|line| match line {
            diffy::Line::Context(_) => None,
            diffy::Line::Delete(text) => Some(format!("- {}", text.trim_end())),
            diffy::Line::Insert(text) => Some(format!("+ {}", text.trim_end())),
        })
        .collect()
}

pub fn changed_paths(old: &Tree, new: &Tree) -> Vec<String> {
    let paths: BTreeSet<_> = old.iter().chain(new.iter()).map(|(path, _)| path).collect();
    paths
        .into_iter()
        .filter_map(|path| match (old.get(path), new.get(path)) {
            (old, new) if old == new => None,
            (None, _) => Some(format!("+ {path}")),
            (_, None) => Some(format!("- {path}")),
            _ => Some(format!("~ {path}")),
        })
        .collect()
}

fn shortened(mut details: Vec<String>) -> Vec<String> {
    if let Some(more @ 2..) = details.len().checked_sub(MAX_DETAILS) {
        details.truncate(MAX_DETAILS);
        details.push(format!("and {more} more"));
    }
    details
}
