//! What `shell` and `develop` share: a derivation's sandbox on the user's terminal.

use std::ffi::OsString;

use crate::model::{Derivation, StepId, TreeHash};
use crate::realise::build::{Attempt, BuildDir, Builder, CompilerCache};
use crate::realise::context::Context;
use crate::realise::error::StepError;
use crate::sandbox::{Program, Sandbox};

/// The user's command, or else bash where the base has it.
pub fn command_or_shell(command: &[OsString]) -> Option<Program> {
    Program::from_words(command).or_else(|| {
        Program::from_words(&["/bin/sh", "-c", "[ -x /bin/bash ] && exec /bin/bash; exec /bin/sh"])
    })
}

/// The compiler cache can be read, and what is added to it is not kept. Hold it while the sandbox runs.
pub fn prepare<'a>(
    context: &'a Context<'a>,
    builder: &Builder,
    id: StepId,
    derivation: &Derivation<TreeHash>,
) -> Result<(BuildDir, Option<CompilerCache<'a>>), StepError> {
    let root = builder.roots.get(context.sources.store, derivation)?;
    let mut build_dir = BuildDir::prepare(context, root, derivation, context.limits.jobs.get())?;
    let cache = CompilerCache::open(context, id, derivation, root.tree, !context.is_fresh)?;
    cache.as_ref().inspect(|it| it.install(&mut build_dir));
    Ok((build_dir, cache))
}

pub fn attach(mut build_dir: BuildDir, term: Option<OsString>) -> Result<Attempt, StepError> {
    build_dir.spec.env.extend(term.map(|term| ("TERM".into(), term)));
    build_dir.spec.is_attached = true;
    let sandbox = Sandbox::prepare(&build_dir.folders, build_dir.spec.clone())?;
    Ok(Attempt { build_dir, sandbox, resumed: None })
}
