//! Converting pending steps, once all are pinned, into the graph.

use std::collections::HashMap;

use super::ask::{Asker, unanswered};
use super::round::Round;
use crate::model::{Action, Graph, Privacy, Step, StepId};
use crate::recipe::error::RecipeError;
use crate::recipe::lock::Blocked;
use crate::recipe::pending::{Kind, PendingId};

/// Returns the graph, and the id of each of `roots` in it. Scans the `local` sources.
pub fn build(
    asker: &Asker<'_>,
    roots: &[PendingId],
    mut round: Round,
) -> Result<(Graph, Vec<StepId>), RecipeError> {
    let context = &asker.recipes.context;
    let (pending, mut answers) = (context.pending.borrow(), context.answers.borrow_mut());
    let mut graph = Graph::default();
    let mut steps: HashMap<PendingId, StepId> = HashMap::new();
    let mut uses_of_name: HashMap<String, usize> = HashMap::new();
    for id in pending.steps_of(roots.iter().copied()) {
        let step = &pending[id];
        let action = match &step.kind {
            Kind::Action(action) => action.map(|input| steps[input]),
            _ => {
                let source =
                    match round.pins.remove(&id).unwrap_or_else(|| answers.pin(&pending, id)) {
                        Err(Blocked::Unanswered(lookup)) => {
                            asker.scan(step).map_err(|error| unanswered(&lookup, error))?
                        }
                        pinned => pinned.ok().flatten(),
                    };
                Action::Source(source.expect("the round has pinned all but the local sources"))
            }
        };
        let uses = uses_of_name.entry(step.name()).and_modify(|uses| *uses += 1).or_insert(1);
        let name = if *uses == 1 { step.name() } else { format!("{}~{uses}", step.name()) };
        let source = if let Action::Source(source) = &action { Some(source) } else { None };
        let secret = context.marks.borrow().secret_of(&context.project, step, source);
        let privacy = Privacy { secret, ..step.privacy.clone() };
        steps.insert(id, graph.add(Step { name, stem: step.stem.clone(), action, privacy }));
    }
    context.edited.iter().try_for_each(|source| source.check_used(&graph))?;
    Ok((graph, roots.iter().map(|root| steps[root]).collect()))
}
