//! `verify --rebuild`.

use serde::Serialize;

use crate::app::{Failure, Work};
use crate::cli::ui::Ui;
use crate::model::{Action, TreeHash, counted};
use crate::realise::{self, StepResults, changed_paths};

#[derive(Serialize)]
struct Rebuilt<'a> {
    name: &'a str,
    tree: TreeHash,
    rebuilt: TreeHash,
    differences: Vec<String>,
}

/// Each step is built on the inputs that it had, so a difference shows only where it arises.
pub fn run(work: &Work<'_>, ui: &Ui, only: Option<&str>, replace: bool) -> Result<(), Failure> {
    let (graph, store) = (work.context.graph, work.store());
    let mut builds = match only {
        Some(_) => vec![work.step(only)?],
        None => graph.closure(work.roots()),
    };
    builds.retain(|&id| matches!(graph[id].action, Action::Derivation(_)));
    if builds.is_empty() {
        return Err(Failure::bad_input("there is no script to run again")
            .hint("name a target or a step that is a `derivation`"));
    }
    let tree_of = work.make(&Vec::from_iter(
        builds.iter().flat_map(|&id| graph.inputs(id)).chain(builds.clone()),
    ))?;
    let mut report = Vec::new();
    for id in builds {
        let name = &graph[id].name;
        let tree = tree_of(&id).ok_or_else(|| Failure::new(format!("`{name}` was not made")))?;
        let derivation = work.with_trees(id, &tree_of)?;
        let record = realise::rebuild(&work.context, &work.builder, id, derivation)
            .map_err(|it| work.explain(id, it))?;
        let rebuilt = record.tree;
        if replace {
            realise::replace(&work.context, id, &record)?;
        }
        let differences = changed_paths(&store.trees.get(tree)?, &store.trees.get(rebuilt)?);
        let mut lines =
            vec![format!("{name}: {}", if tree == rebuilt { "identical" } else { "differs" })];
        lines.extend(differences.iter().map(|line| format!("  {line}")));
        if tree != rebuilt && replace {
            lines.push("  replaced; the next run rebuilds what depends on it".to_owned());
        } else if tree != rebuilt {
            let link =
                |ending| work.project.results.join(format!("{}.{ending}", name.replace('/', "-")));
            store.results.link(&link("first"), tree, Vec::new(), false)?;
            store.results.link(&link("rebuilt"), rebuilt, Vec::new(), false)?;
            lines.push(format!(
                "  compare {} with {}",
                work.project.shown(&link("first")),
                work.project.shown(&link("rebuilt"))
            ));
        }
        lines.iter().filter(|_| !ui.is_json).for_each(|line| ui.say(line));
        report.push(Rebuilt { name, tree, rebuilt, differences });
    }
    if ui.is_json {
        ui.say_json(&serde_json::json!({"steps": report}));
    }
    if replace {
        return work.check(&[], &StepResults::new());
    }
    match report.iter().filter(|it| it.tree != it.rebuilt).count() {
        0 => Ok(()),
        count => Err(Failure::new(format!("{} came out differently", counted(count, "step")))
            .hint("look for times, random numbers, and orders that depend on the jobs")
            .hint("`--replace` keeps the new outputs")),
    }
}
