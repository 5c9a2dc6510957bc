//! Letting the user into a derivation's sandbox.

use std::ffi::OsString;

use super::build::Attempt;
use super::compiler_cache::CompilerCache;
use super::kept::ALL_FOLDERS;
use super::workshop::Workshop;
use super::{Realiser, StepError};
use crate::model::{Derivation, StepId, TreeHash};
use crate::sandbox::{Program, Sandbox};

const SHELL: [&str; 3] = ["/bin/sh", "-c", "[ -x /bin/bash ] && exec /bin/bash; exec /bin/sh"];

pub struct Visit<'a> {
    /// Whether to enter the folders that its last attempt left.
    pub is_where_stopped: bool,
    /// The number of a phase to run. Where no folders were left, those before it run first.
    pub phase: Option<usize>,
    /// With none, and no phase, a shell.
    pub command: &'a [OsString],
    pub term: Option<OsString>,
}

impl Realiser<'_> {
    /// Returns the exit status. `on_entry` is told how many phases have run. Folders that were
    /// kept stay so, as the visit leaves them.
    pub fn enter(
        &self,
        id: StepId,
        derivation: &Derivation<TreeHash>,
        visit: Visit<'_>,
        on_entry: impl FnOnce(Option<usize>),
    ) -> Result<u8, StepError> {
        let shelf = self.shelf(id, derivation);
        let may_go_on = visit.is_where_stopped || visit.phase.is_some() && !self.starts_afresh;
        let kept = if may_go_on { shelf.take()? } else { None };
        let stopped_at = kept.as_ref().map(|kept| kept.phases_done);
        if visit.is_where_stopped && kept.is_none() {
            return Err(StepError::NotStopped);
        }

        let mut workshop = Workshop::prepare(self, derivation, self.limits.jobs.get())?;
        // It is read, and not kept afterwards.
        let compiler_cache = CompilerCache::open(self, id, derivation, !self.starts_afresh)?;
        compiler_cache.as_ref().inspect(|it| it.install(&mut workshop));
        let programs = &mut workshop.spec.programs;
        match visit.phase {
            Some(phase) => {
                programs.truncate(phase + 1);
                programs.drain(..stopped_at.map_or(0, |_| phase));
            }
            None => programs.clear(),
        }
        programs.extend(Program::from_words(visit.command));
        programs.extend(programs.is_empty().then(|| Program::from_words(&SHELL)).flatten());
        workshop.spec.env.extend(visit.term.map(|term| ("TERM".into(), term)));
        workshop.spec.is_attached = true;
        let sandbox = Sandbox::prepare(&workshop.folders, workshop.spec.clone())?;
        let attempt = Attempt { workshop, sandbox, progress: None };
        shelf.furnish(&attempt, kept, ALL_FOLDERS)?;

        on_entry(stopped_at);
        let ending = attempt.sandbox.run_attached();
        if let Some(done) = stopped_at {
            let has_passed = ending.as_ref().is_ok_and(|it| it.status == 0 || it.program > 0);
            let has_advanced = has_passed && visit.phase == Some(done);
            shelf.keep(&attempt, done + usize::from(has_advanced), ALL_FOLDERS)?;
        }
        Ok(ending?.status)
    }
}
