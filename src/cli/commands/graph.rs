use std::collections::HashSet;

use serde_json::json;

use super::arguments::Targets;
use crate::app::{Failure, Workspace};
use crate::cli::ui::Ui;
use crate::model::{Action, Graph, StepId};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    wanted: Targets,
    /// Print it for Graphviz, as in `rdrv graph TARGET --dot | dot -Tsvg`
    #[arg(long, conflicts_with = "json")]
    dot: bool,
}

pub fn run(workspace: &Workspace<'_>, ui: &Ui, arguments: &Arguments) -> Result<(), Failure> {
    workspace.with_plan(&arguments.wanted.targets, |work| {
        let (graph, roots) = (work.context.graph, work.roots());
        if arguments.dot {
            graph.to_dot(roots).lines().for_each(|line| ui.say(line));
        } else if ui.is_json {
            let inputs =
                |id| Vec::from_iter(graph.inputs(id).into_iter().map(|it| &graph[it].name));
            let step = |id: StepId| json!({"name": graph[id].name, "inputs": inputs(id)});
            ui.say_json(
                &json!({"steps": Vec::from_iter(graph.closure(roots).into_iter().map(step))}),
            );
        } else {
            print_tree(ui, graph, &roots);
        }
        Ok(())
    })
}

/// A step's inputs are shown below its first mention. `(*)` marks the later ones.
fn print_tree(ui: &Ui, graph: &Graph, roots: &[StepId]) {
    let mut shown = HashSet::new();
    let mut stack = Vec::from_iter(roots.iter().rev().map(|&id| (id, String::new(), ["", ""])));
    while let Some((id, indent, [branch, below])) = stack.pop() {
        let mut inputs = Vec::from_iter(graph.inputs(id).into_iter().map(|it| graph.subject(it)));
        // A layer's plan reads every tree below it, and would bury the steps that users know.
        inputs.retain(|&it| !matches!(graph[it].action, Action::PlanLayer { .. }));
        let is_repeat = !inputs.is_empty() && !shown.insert(id);
        ui.say(format!(
            "{indent}{branch}{}{}",
            graph[id].name,
            if is_repeat { " (*)" } else { "" }
        ));
        for (from_end, &input) in inputs.iter().rev().enumerate().filter(|_| !is_repeat) {
            let lines =
                if from_end == 0 { ["└── ", "    "] } else { ["├── ", "│   "] };
            stack.push((input, format!("{indent}{below}"), lines));
        }
    }
}
