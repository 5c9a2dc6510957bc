//! A derivation's sandbox around the user's own files, with a build folder that lasts.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::attached;
use super::compile_commands::{self, PathMap};
use super::container::place_of_working_folder;
use crate::model::{Action, Derivation, StepId, TreeHash};
use crate::realise::build::{Attempt, Builder, CompilerCache, SCRIPTS};
use crate::realise::context::Context;
use crate::realise::error::StepError;
use crate::realise::resume::KeptDirs;
use crate::sandbox::{Mount, Program};
use crate::store::StoreError;
use crate::store::fs::{self, At};

/// The phase that is run on the first entry, if it is the step's first.
const CONFIGURE: &str = "configure";
/// What configuring has changed in the root, such as the loader's cache, has to last too.
const KEPT: &[&str] = &["root"];

pub struct Develop<'a> {
    pub context: &'a Context<'a>,
    pub builder: &'a Builder,
    pub id: StepId,
    /// Without its source and patches.
    pub derivation: Derivation<TreeHash>,
    /// The user's folder that is `/src`.
    pub source: PathBuf,
    pub working_folder: PathBuf,
    /// Holds `/tmp`, and the headers for an editor.
    pub state_dir: PathBuf,
    /// Whether a first phase `configure` may be run unasked, with `source` writable.
    pub may_configure: bool,
    pub term: Option<OsString>,
}

impl Develop<'_> {
    /// Configures if that is due, calls `on_entry` with the number of phases that have run, and
    /// returns the status of `command`, or of a shell.
    pub fn enter(
        &self,
        command: &[OsString],
        on_entry: impl FnOnce(usize),
    ) -> Result<u8, StepError> {
        let is_new = self.prepare_tmp()?;
        let name = format!("develop {}", self.state_dir.display());
        let kept_dirs = KeptDirs::named(self.context.sources.store, name, &self.derivation);
        let mut kept = kept_dirs.take()?.filter(|_| !is_new);
        let mut done = kept.as_ref().map_or(0, |it| it.phases_done);
        if done == 0
            && self.may_configure
            && self.derivation.run.first().is_some_and(|it| it.name == CONFIGURE)
        {
            let script = format!("exec /bin/sh -eu {SCRIPTS}/{CONFIGURE} >&2");
            let attempt = self.attempt(Program::from_words(&["/bin/sh", "-c", &script]), false)?;
            kept_dirs.restore(&attempt.0, kept, KEPT)?;
            match attempt.0.sandbox.run_attached()?.status {
                0 => done = 1,
                _ => self.context.reporter.warn("the phase `configure` has failed"),
            }
            kept_dirs.keep(&attempt.0, done, KEPT)?;
            self.write_compile_commands()?;
            kept = kept_dirs.take()?;
        }
        let attempt = self.attempt(attached::command_or_shell(command), true)?;
        kept_dirs.restore(&attempt.0, kept, KEPT)?;
        on_entry(done);
        let ending = attempt.0.sandbox.run_attached();
        kept_dirs.keep(&attempt.0, done, KEPT)?;
        self.write_compile_commands()?;
        Ok(ending?.status)
    }

    /// Returns whether `/tmp` was emptied. It is emptied when the inputs change: all their files have the
    /// same date, so Make would not notice.
    fn prepare_tmp(&self) -> Result<bool, StoreError> {
        let key = Action::Derivation(self.derivation.clone()).document().key();
        let (file, identity) =
            (self.state_dir.join("made-for"), format!("{key} {}\n", self.source.display()));
        let is_current = fs::read_if_present(&file)?.is_some_and(|it| it == identity.as_bytes());
        if is_current && self.tmp().is_dir() && !self.context.is_fresh {
            return Ok(false);
        }
        std::fs::create_dir_all(&self.state_dir).at("create", &self.state_dir)?;
        fs::remove(&self.tmp())?;
        fs::create_folder(&self.tmp(), 0o700)?;
        fs::write_durably(&file, identity.as_bytes()).map(|()| true)
    }

    fn attempt(
        &self,
        program: Option<Program>,
        has_working_folder: bool,
    ) -> Result<(Attempt, Option<CompilerCache<'_>>), StepError> {
        let Self { context, builder, id, derivation, .. } = self;
        let (mut build_dir, cache) = attached::prepare(context, builder, *id, derivation)?;
        build_dir.set_default("CMAKE_EXPORT_COMPILE_COMMANDS", "ON".to_owned());

        let spec = &mut build_dir.spec;
        for mount in &mut spec.mounts {
            match mount {
                Mount::Bind { source, target, .. } if target == "/tmp" => {
                    *source = self.tmp().into()
                }
                Mount::Bind { source, target, .. } if target == "/src" => {
                    *source = self.source.clone().into()
                }
                _ => {}
            }
        }
        if has_working_folder {
            let workdir = self.workdir(build_dir.base)?;
            spec.mounts.push(Mount::writable(&self.working_folder, workdir));
            spec.workdir = workdir.into();
        }
        spec.programs = Vec::from_iter(program);
        Ok((attached::attach(build_dir, self.term.clone())?, cache))
    }

    fn workdir(&self, base: TreeHash) -> Result<&Path, StoreError> {
        let is_taken = ["/in", "/out", "/src", "/tmp/build"]
            .iter()
            .any(|it| self.working_folder.starts_with(it))
            || self.working_folder == Path::new("/tmp");
        let folder = if is_taken { Path::new("/") } else { &self.working_folder };
        Ok(place_of_working_folder(&self.context.sources.store.trees.get(base)?, folder))
    }

    fn write_compile_commands(&self) -> Result<(), StepError> {
        let store = self.context.sources.store;
        let Some(commands) = compile_commands::read(&self.tmp().join("build"))? else {
            return Ok(());
        };
        let base = self.builder.roots.get(store, &self.derivation)?.tree;
        let (files, headers) = (store.trees.get(base)?, self.state_dir.join("headers"));
        store.results.link(
            &headers,
            store.trees.add(&compile_commands::headers(&files))?,
            Vec::new(),
            false,
        )?;
        let mounts = [
            (self.workdir(base)?, &*self.working_folder),
            ("/src".as_ref(), &self.source),
            ("/tmp".as_ref(), &self.tmp()),
        ];
        let text = PathMap { mounts: &mounts, base: &files, headers: &headers }.translate(commands);
        if !compile_commands::write(&self.source, &text)? {
            compile_commands::write(&self.state_dir, &text)?;
            let (own, other) = (self.source.display(), self.state_dir.display());
            self.context.reporter.warn(&format!(
                "`{own}` has a compile_commands.json of its own, so this one is in `{other}`"
            ));
        }
        Ok(())
    }

    fn tmp(&self) -> PathBuf {
        self.state_dir.join("tmp")
    }
}
