//! Converting pending steps, once all are pinned, into the graph.

use std::collections::{BTreeMap, HashMap};

use super::ask::{Asker, unanswered};
use super::round::{Round, Wanted};
use super::tokens::Tokens;
use crate::model::{Action, Graph, Privacy, Source, Step, StepId};
use crate::recipe::error::RecipeError;
use crate::recipe::inputs::Input;
use crate::recipe::lock::Blocked;
use crate::recipe::pending::{Kind, PendingId};
use crate::recipe::target::Target;

pub struct Evaluated {
    pub graph: Graph,
    pub targets: Vec<(Target, StepId)>,
    /// Each check, with a target that it belongs to.
    pub checks: Vec<(Target, StepId)>,
    /// The sources of the inputs. No step depends on them, but caches and bundles hold them.
    pub inputs: Vec<StepId>,
    /// What each `choose` gave.
    pub choices: BTreeMap<String, serde_json::Value>,
}

/// Scans the `local` sources.
pub fn build(
    asker: &Asker<'_>,
    wanted: &[(&Target, Wanted)],
    mut round: Round,
) -> Result<Evaluated, RecipeError> {
    let context = &asker.recipes.context;
    let (pending, mut answers) = (context.pending.borrow(), context.answers.borrow_mut());
    let (mut graph, tokens) = (Graph::default(), Tokens::of(asker.recipes));
    let mut steps: HashMap<PendingId, StepId> = HashMap::new();
    let mut uses_of_name: HashMap<String, usize> = HashMap::new();
    for id in pending.steps_of(wanted.iter().flat_map(|(_, it)| it.steps())) {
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
        let secret = context.secret_of(step, source).or_else(|| match source {
            Some(Source::Local { snapshot, .. }) => tokens.secret_of(asker.recipes, snapshot),
            _ => None,
        });
        let privacy = Privacy { secret, ..step.privacy.clone() };
        let (stem, logins) = (step.stem.clone(), step.logins.clone());
        steps.insert(id, graph.add(Step { name, stem, action, privacy, logins }));
    }
    context.edited.iter().try_for_each(|source| source.check_used(&graph))?;

    let input_step = |input: &Input| {
        let (action, logins) =
            (Action::Source(input.source.clone()?), input.project.logins().clone());
        let privacy =
            Privacy { secret: context.marks.borrow().secret_of_input(input), is_public: false };
        Some(graph.add(Step { name: input.stem(), stem: input.stem(), action, privacy, logins }))
    };
    let inputs = context.inputs.all.iter().filter_map(input_step).collect();
    let (mut targets, mut checks) = (Vec::new(), Vec::new());
    for &(target, ref wanted) in wanted {
        targets.extend(wanted.root.iter().map(|it| (target.clone(), steps[it])));
        checks.extend(wanted.checks.iter().map(|it| (target.clone(), steps[it])));
    }
    Ok(Evaluated { graph, targets, checks, inputs, choices: answers.choices() })
}
