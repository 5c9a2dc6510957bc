use serde_json::json;

use crate::app::checks::Checks;
use crate::app::{Failure, Options, Workspace};
use crate::cli::ui::Ui;
use crate::model::{Outcome, StepId, counted};
use crate::recipe::Goal;

#[derive(clap::Args)]
pub struct Arguments {
    /// The targets whose checks to run [default: all, for all arches]
    #[arg(value_name = "TARGET")]
    targets: Vec<String>,
}

pub fn run(options: &Options, ui: &Ui, Arguments { targets }: &Arguments) -> Result<(), Failure> {
    // One failed check must not hide another.
    let options = Options { keep_going: true, ..options.clone() };
    let goal = if targets.is_empty() { Goal::AllChecks } else { Goal::Checks };
    Workspace::find(&options, ui)?.aiming_at(goal).with_work(targets, |work| {
        let Checks { runnable, skipped } = Checks::of(work)?;
        let results = work.attempt(&runnable)?;
        let (mut rows, graph) = (Vec::new(), work.context.graph);
        let verdict = |id: StepId| {
            let Some(result) = results.get(&id) else { return ("skipped", false) };
            let of_script = results[&graph.subject(id)].outcome;
            match result.tree {
                Some(_) => ("passed", of_script != Outcome::Built),
                None if [of_script, result.outcome].contains(&Outcome::Failed) => ("failed", false),
                None => ("not run", false),
            }
        };
        for id in runnable.iter().chain(&skipped) {
            let ((status, is_cached), name) = (verdict(*id), &graph[graph.subject(*id)].name);
            rows.push(json!({"name": name, "status": status, "cached": is_cached}));
            let remark = match is_cached {
                _ if skipped.contains(id) => ", since this machine has no GPU for it",
                true => " (cached)",
                false => "",
            };
            if !ui.is_json {
                ui.say(format!("{status:<9}{name}{remark}"));
            }
        }
        if ui.is_json {
            ui.say_json(&json!({"checks": rows}));
        }
        work.check(&runnable, &results)?;
        let summary = match rows.len() {
            0 if options.from.is_some() => {
                "nothing: it was frozen with no checks; `freeze --checks` includes them".to_owned()
            }
            0 => "nothing: there are no checks; `checked` adds one to a step".to_owned(),
            _ => format!("{}, and skipped {}", counted(runnable.len(), "step"), skipped.len()),
        };
        ui.terminal.status("Checked", summary);
        Ok(())
    })
}
