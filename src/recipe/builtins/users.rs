//! Which of an image's trees say who its users are, before anything has been compiled.

use std::collections::HashSet;

use super::call::Call;
use crate::model::{Action, Derivation};
use crate::recipe::error::InputError;
use crate::recipe::pending::{Kind, PendingId, PendingSteps};

/// A script that has none of these words is taken to add no user.
const USER_TOOLS: [&str; 11] = [
    "passwd", "/group", "useradd", "adduser", "usermod", "newusers", "groupadd", "addgroup",
    "groupmod", "sysusers", "dpkg",
];

/// The trees of `root` that wait for no compile. `None` if that is all of them, or if the others
/// may add users.
pub fn users_before_compiles(
    call: &Call<'_>,
    root: PendingId,
) -> Result<Option<Vec<PendingId>>, InputError> {
    let late = after_compiles(&call.context.pending.borrow(), root);
    let (mut early, mut pending, mut seen) = (Vec::new(), call.parts_of(root)?, HashSet::new());
    pending.reverse();
    while let Some(tree) = pending.pop() {
        match call.action(tree) {
            _ if !late.contains(&tree) => early.push(tree),
            _ if !seen.insert(tree) => {}
            Some(Action::Derivation(build)) if !may_add_users(call, &build) => {}
            // These keep `/etc/passwd` as it is.
            Some(Action::Thin { tree, .. } | Action::ForArch { tree, .. }) => pending.push(tree),
            Some(Action::Closure(closure)) => pending.push(closure.system),
            Some(Action::Stack { trees }) => pending.extend(trees.into_iter().rev()),
            // So does a part of what a compile has installed.
            Some(Action::Select { tree, .. })
                if matches!(call.action(tree), Some(Action::Derivation(_))) =>
            {
                pending.push(tree)
            }
            _ => return Ok(None),
        }
    }
    Ok(late.contains(&root).then_some(early))
}

/// The compiles among the steps of `root`, and all that depend on them.
fn after_compiles(pending: &PendingSteps, root: PendingId) -> HashSet<PendingId> {
    let mut late = HashSet::new();
    for id in pending.steps_of([root]) {
        let Kind::Action(action) = &pending[id].kind else { continue };
        let is_compile = matches!(&**action, Action::Derivation(it) if it.is_compile());
        if is_compile || action.inputs().iter().any(|it| late.contains(*it)) {
            late.insert(id);
        }
    }
    late
}

fn may_add_users(call: &Call<'_>, build: &Derivation<PendingId>) -> bool {
    let pending = call.context.pending.borrow();
    let may_hold_script = |input: &PendingId| {
        matches!(pending[*input].kind, Kind::Local { .. } | Kind::Git { .. } | Kind::Url { .. })
    };
    // A capture that merely names a build tool may be any set-up script.
    let is_unmarked = build.is_compile() && !build.is_long() && build.compiler_cache.is_none();
    let runs_unknown_code = build.capture.is_some()
        && (is_unmarked || build.src.is_some() || build.inputs.values().any(may_hold_script));
    let has_tool = |script: &str| USER_TOOLS.iter().any(|tool| script.contains(tool));
    runs_unknown_code || build.run.iter().any(|phase| has_tool(&phase.script))
}
