use serde::Serialize;

use super::arguments::StepOfTarget;
use crate::app::{Failure, Workspace};
use crate::cli::ui::Ui;
use crate::realise::{self, Planned, Reason, Status};

#[derive(Serialize)]
struct Explained<'a> {
    name: &'a str,
    status: Status,
    reasons: Vec<Reason>,
}

pub fn run(workspace: &Workspace<'_>, ui: &Ui, arguments: &StepOfTarget) -> Result<(), Failure> {
    workspace.with_plan(arguments.targets(), |work| {
        let roots = match &arguments.step {
            Some(name) => vec![work.step(Some(name))?],
            None => work.roots(),
        };
        let plan = realise::plan(&work.context, &roots)?;
        // What a cache supplies is not made again, and what is left out is not made at all.
        let is_remade =
            |step: &Planned| step.status != Status::Present && !step.is_cached && !step.is_left_out;
        let is_up_to_date = !plan.values().any(is_remade);
        let is_shown = |step: &Planned| {
            if is_up_to_date { step.status == Status::Present } else { is_remade(step) }
        };
        let mut steps = Vec::new();
        for (&id, step) in plan.iter().filter(|(_, step)| is_shown(step)) {
            let reasons = realise::why(&work.context, id, &plan)?;
            if !reasons.is_empty() {
                steps.push(Explained {
                    name: &work.context.graph[id].name,
                    status: step.status,
                    reasons,
                });
            }
        }
        if ui.is_json {
            ui.say_json(&serde_json::json!({"up_to_date": is_up_to_date, "steps": steps}));
            return Ok(());
        }
        if is_up_to_date {
            ui.say(format!(
                "{} is up to date",
                arguments.step.as_ref().unwrap_or(&arguments.target)
            ));
        }
        steps.iter().flat_map(Explained::lines).for_each(|line| ui.say(line));
        Ok(())
    })
}

impl Explained<'_> {
    fn lines(&self) -> Vec<String> {
        let verdict = match self.status {
            Status::Present => "last changed because",
            Status::Download => "will be fetched",
            Status::Build => "will be built",
            Status::Maybe => "may be built",
        };
        let mut lines = vec![format!("{} {verdict}:", self.name)];
        for Reason { field, change, details } in &self.reasons {
            lines.push(if field.is_empty() {
                format!("  {change}")
            } else {
                format!("  {field}: {change}")
            });
            lines.extend(details.iter().map(|detail| format!("    {detail}")));
        }
        lines
    }
}
