//! Letting the user into a derivation's sandbox.

use std::ffi::OsString;

use super::attached;
use crate::model::{Derivation, StepId, TreeHash};
use crate::realise::build::Builder;
use crate::realise::context::Context;
use crate::realise::error::StepError;
use crate::realise::resume::{ALL_FOLDERS, KeptDirs};

pub struct ShellRequest<'a> {
    /// Whether to enter the folders that its last attempt left.
    pub is_where_stopped: bool,
    /// The number of a phase to run. Where no folders were left, those before it run first.
    pub phase: Option<usize>,
    /// If this is empty and there is no phase, a shell is started.
    pub command: &'a [OsString],
    pub term: Option<OsString>,
}

/// Returns the exit status. `on_entry` is told how many phases have run. Kept folders
/// stay kept, with the changes that the user makes.
pub fn enter_shell(
    context: &Context<'_>,
    builder: &Builder,
    id: StepId,
    derivation: &Derivation<TreeHash>,
    request: ShellRequest<'_>,
    on_entry: impl FnOnce(Option<usize>),
) -> Result<u8, StepError> {
    let (mut build_dir, _compiler_cache) = attached::prepare(context, builder, id, derivation)?;

    // Taken late, since an error from here on drops the folders.
    let kept_dirs = KeptDirs::of(context, id, derivation);
    let may_resume = request.is_where_stopped || request.phase.is_some() && !context.is_fresh;
    let kept = if may_resume { kept_dirs.take()? } else { None };
    let stopped_at = kept.as_ref().map(|kept| kept.phases_done);
    if request.is_where_stopped && kept.is_none() {
        return Err(StepError::NotStopped);
    }
    let programs = &mut build_dir.spec.programs;
    match request.phase {
        Some(phase) => {
            programs.truncate(phase + 1);
            programs.drain(..stopped_at.map_or(0, |_| phase));
        }
        None => programs.clear(),
    }
    if programs.is_empty() || !request.command.is_empty() {
        programs.extend(attached::command_or_shell(request.command));
    }
    let attempt = attached::attach(build_dir, request.term)?;
    kept_dirs.restore(&attempt, kept, ALL_FOLDERS)?;

    on_entry(stopped_at);
    let ending = attempt.sandbox.run_attached();
    if let Some(done) = stopped_at {
        let has_passed = ending.as_ref().is_ok_and(|it| it.status == 0 || it.program > 0);
        let has_advanced = has_passed && request.phase == Some(done);
        kept_dirs.keep(&attempt, done + usize::from(has_advanced), ALL_FOLDERS)?;
    }
    Ok(ending?.status)
}
