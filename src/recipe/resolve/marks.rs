//! Finding the private marks that only evaluation can tell.

use std::collections::BTreeSet;

use super::ask::Asker;
use crate::recipe::builtins::Context;
use crate::recipe::error::RecipeError;
use crate::recipe::eval::Recipes;
use crate::recipe::inputs::Input;
use crate::recipe::lock::Blocked;
use crate::recipe::project::Track;

/// Whether a mark that is still unknown could be on one of the sources so far.
pub fn may_be_incomplete(recipes: &Recipes<'_>) -> bool {
    let Context { marks, pending, inputs, .. } = &recipes.context;
    marks.borrow().may_be_incomplete(&pending.borrow(), inputs)
}

/// Records the marks of this track, and of the project's other track files, whose settings may lead to others.
pub fn gather(asker: &Asker<'_>) -> Result<(), RecipeError> {
    let Context { project, settings, marks, .. } = &asker.recipes.context;
    let marks_on = |name: &String| {
        let track = Track::load(project, Some(name)).ok().filter(|it| !it.is_inherited())?;
        let recipes = asker.recipes.on_track(track).ok()?;
        recipes.context.answers.borrow_mut().lock = recipes.lock_file().read().unwrap_or_default();
        // What it has found before a failure counts too.
        let _ = evaluate_all(&Asker { recipes: &recipes, ..*asker });
        Some(recipes.context.marks.take())
    };
    for name in Track::names(project).iter().filter(|&it| *it != settings.track.name) {
        marks.borrow_mut().extend(marks_on(name).unwrap_or_default());
    }
    evaluate_all(asker)
}

/// Evaluates every target as far as the lock allows, which records their marks.
fn evaluate_all(asker: &Asker<'_>) -> Result<(), RecipeError> {
    let Context { marks, answers, printed, .. } = &asker.recipes.context;
    let targets = asker.recipes.every_target(&answers.borrow().lock)?;
    let was_muted = std::mem::replace(&mut printed.borrow_mut().is_muted, true);
    // A source that cannot be read only leaves its target unfinished.
    drop(asker.evaluate_locked(&targets));
    let results = asker.recipes.evaluate(&targets);
    printed.borrow_mut().is_muted = was_muted;

    let is_waiting = results.iter().any(|it| matches!(it, Err(Blocked::Unanswered(_))));
    marks.borrow_mut().finish_gathering(is_waiting, results.iter().any(Result::is_err));
    Ok(())
}

/// The names of the private sources, as their lookups give them.
pub fn private_sources(recipes: &Recipes<'_>) -> BTreeSet<String> {
    let Context { marks, pending, inputs, .. } = &recipes.context;
    let pending = pending.borrow();
    let private = pending.iter().filter(|it| recipes.context.secret_of(it, None).is_some());
    let inputs = inputs.all.iter().filter(|it| marks.borrow().secret_of_input(it).is_some());
    private.map(|step| step.stem.clone()).chain(inputs.map(Input::stem)).collect()
}
