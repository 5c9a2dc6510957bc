//! Letting the user into a derivation's sandbox.

use std::ffi::OsString;

use crate::model::{Derivation, StepId, TreeHash};
use crate::realise::build::{Attempt, BuildDir, Builder, CompilerCache};
use crate::realise::context::Context;
use crate::realise::error::StepError;
use crate::realise::resume::{ALL_FOLDERS, KeptDirs};
use crate::sandbox::{Program, Sandbox};

pub const SHELL: [&str; 3] = ["/bin/sh", "-c", "[ -x /bin/bash ] && exec /bin/bash; exec /bin/sh"];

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
    let root = builder.roots.get(context.sources.store, derivation)?;
    let mut build_dir = BuildDir::prepare(context, root, derivation, context.limits.jobs.get())?;
    // The shell can read the compiler cache, but what it adds is not kept.
    let compiler_cache =
        CompilerCache::open(context, id, derivation, root.tree, !context.is_fresh)?;
    compiler_cache.as_ref().inspect(|it| it.install(&mut build_dir));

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
    programs.extend(Program::from_words(request.command));
    programs.extend(programs.is_empty().then(|| Program::from_words(&SHELL)).flatten());
    build_dir.spec.env.extend(request.term.map(|term| ("TERM".into(), term)));
    build_dir.spec.is_attached = true;
    let sandbox = Sandbox::prepare(&build_dir.folders, build_dir.spec.clone())?;
    let attempt = Attempt { build_dir, sandbox, resumed: None };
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
