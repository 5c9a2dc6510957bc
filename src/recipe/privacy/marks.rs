//! The private paths and addresses, and the steps that they make private.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use starlark::syntax::AstModule;
use url::Url;

use super::stated;
use super::stated::{Candidates, StatedMark};
use crate::model::{Action, Location, Patterns, Secret, Source, TreePath};
use crate::recipe::inputs::{Input, Inputs};
use crate::recipe::pending::{Kind, PendingStep, PendingSteps};
use crate::recipe::project::Project;
use crate::recipe::text::path_of;

#[derive(Default)]
pub struct Marks {
    /// Canonical paths, each with the patterns that its mark excludes.
    paths: BTreeMap<(PathBuf, Vec<String>), Patterns>,
    addresses: BTreeSet<String>,
    computed: Vec<ComputedMark>,
    /// Such a mark is known on this track, and may be on something else on another.
    has_computed_at_top: bool,
}

/// A call that may mark a path or an address which only evaluation can tell.
struct ComputedMark {
    line: String,
    candidates: Candidates,
    is_reached: bool,
    /// Whether it may mark more than is known, since a target was not fully evaluated.
    is_open: bool,
}

impl Marks {
    /// Records the marks in a file's text, which may never be evaluated.
    pub fn declare(&mut self, project: &Project, ast: &AstModule) {
        for stated in stated::in_module(ast) {
            match stated {
                StatedMark::Path(path, exclude) => {
                    self.add_path(project, &project.root().join(path), &exclude);
                }
                StatedMark::Address(address) => self.add_address(project, &address),
                StatedMark::ComputedAtTop => self.has_computed_at_top = true,
                StatedMark::Computed(at, candidates) => self.computed.push(ComputedMark {
                    line: line_of(&at),
                    candidates,
                    is_reached: false,
                    is_open: false,
                }),
            }
        }
    }

    /// Records the inputs that `inputs.toml` marks private.
    pub fn declare_inputs(&mut self, inputs: &Inputs) {
        for Input { project, .. } in inputs.all.iter().filter(|it| it.is_private) {
            self.add_path(project, project.root(), &Patterns::default());
        }
    }

    /// Why the files of a fetched input are private. They are shared only as a whole.
    pub fn secret_of_input(
        &self,
        Input { label, project, source, is_private }: &Input,
    ) -> Option<Secret> {
        let Some(Source::Git { remote, .. }) = source else { return None };
        let address = Url::parse(remote).map_or(remote.clone(), String::from);
        let held = std::iter::once(project.root().to_owned()).chain(path_of(remote));
        let held = held.filter_map(|it| self.overlap(project, &it)).next();
        let may_be_on_it = |mark: &&ComputedMark| {
            // Nothing here calls all of an input's functions, so its own computed paths stay unknown.
            let is_its_own = mark.line.starts_with(&format!("@{label}/"));
            is_its_own && matches!(mark.candidates, Candidates::Paths)
                || mark.is_open
                    && (mark.candidates.include(None) || mark.candidates.include(Some(remote)))
        };
        (*is_private || self.addresses.contains(&address))
            .then_some(Secret::Marked)
            .or(held.map(|it| Secret::Holds(project.shown(&it))))
            .or(self.computed.iter().find(may_be_on_it).map(|it| Secret::MayHold(it.line.clone())))
    }

    /// Records the mark of a source that evaluation has reached.
    pub fn record(&mut self, project: &Project, step: &PendingStep) {
        let is_source = !matches!(step.kind, Kind::Action(_));
        if let Some(line) = step.location.as_ref().filter(|_| is_source).map(line_of) {
            self.computed.iter_mut().for_each(|mark| mark.is_reached |= mark.line == line);
        }
        match &step.kind {
            _ if step.privacy.secret != Some(Secret::Marked) => {}
            Kind::Local { place, exclude, .. } => {
                self.add_path(project, &place.path(project), exclude);
            }
            kind => address_of(kind).iter().for_each(|it| self.add_address(project, it)),
        }
    }

    /// Whether one of `pending` or of `inputs` could be the same as a `private` source whose path or address is
    /// known only by running the recipes.
    pub fn may_be_incomplete(&self, pending: &PendingSteps, inputs: &Inputs) -> bool {
        let unmarked = || pending.iter().filter(|step| step.privacy.secret.is_none());
        let remotes = || {
            inputs.all.iter().filter_map(|input| match &input.source {
                Some(Source::Git { remote, .. }) => Some(remote),
                _ => None,
            })
        };
        self.has_computed_at_top
            || self.computed.iter().any(|mark| {
                mark.candidates.include(None)
                    || unmarked().any(|step| mark.may_be_on(step))
                    || remotes().any(|it| mark.candidates.include(Some(it)))
            })
    }

    /// Adds the paths and addresses that the same recipes have marked on another track.
    pub fn extend(&mut self, other: Self) {
        self.paths.extend(other.paths);
        self.addresses.extend(other.addresses);
    }

    /// Call after evaluating every target, with whether any waits for an answer and any has failed.
    pub fn finish_gathering(&mut self, is_waiting: bool, has_failed: bool) {
        // Recipes fail on purpose for some arches, so a failure counts only if it hides a whole line.
        for mark in &mut self.computed {
            mark.is_open = is_waiting || has_failed && !mark.is_reached;
        }
    }

    fn add_path(&mut self, project: &Project, path: &Path, exclude: &Patterns) {
        if let Ok(real) = project.disk.real_path(path) {
            self.paths.entry((real, exclude.texts().to_vec())).or_insert_with(|| exclude.clone());
        }
    }

    fn add_address(&mut self, project: &Project, address: &str) {
        path_of(address).inspect(|it| self.add_path(project, it, &Patterns::default()));
        self.addresses.insert(Url::parse(address).map_or(address.to_owned(), String::from));
    }

    /// `real` must be canonical.
    pub fn covers(&self, real: &Path) -> bool {
        self.paths.iter().any(|((marked, _), exclude)| {
            let inside = real.strip_prefix(marked).ok().map(|it| it.as_os_str().as_encoded_bytes());
            let inside = inside.and_then(|it| TreePath::parse(it).ok());
            inside.is_some_and(|it| it.is_root() || !exclude.matches(&it))
        })
    }

    /// A private path inside or above `path`. For a source whose files are not listed.
    fn overlap(&self, project: &Project, path: &Path) -> Option<PathBuf> {
        let real = project.disk.real_path(path).ok().filter(|_| !self.paths.is_empty())?;
        let top = if real.ends_with(".git") { real.parent()? } else { &real };
        let inside = self.paths.keys().map(|(marked, _)| marked).find(|it| it.starts_with(top));
        inside.cloned().or(self.covers(&real).then_some(real))
    }

    /// As [`Self::covers`], after resolving the links in `path`.
    pub fn covers_file(&self, project: &Project, path: &Path) -> bool {
        !self.paths.is_empty() && project.disk.real_path(path).is_ok_and(|real| self.covers(&real))
    }

    /// Why `step` is private, by its own mark or another source's. `source` is its pin, if known.
    pub fn secret_of(
        &self,
        (project, inputs): (&Project, &Inputs),
        step: &PendingStep,
        source: Option<&Source>,
    ) -> Option<Secret> {
        let holds = |path: &Path| {
            let mut inputs = inputs.all.iter().map(|it| &it.project);
            Secret::Holds(
                inputs.rfind(|it| path.starts_with(it.root())).unwrap_or(project).shown(path),
            )
        };
        let by_others = || match (&step.kind, source) {
            (Kind::Local { place, .. }, Some(Source::Local { snapshot, .. })) => {
                let path = place.path(project);
                let real = project.disk.real_path(&path).ok().filter(|_| !self.paths.is_empty());
                let found = real.and_then(|real| match snapshot.folder == path {
                    true => (snapshot.tree.iter().map(|(it, _)| real.join(it.as_path())))
                        .find(|it| self.covers(it)),
                    false => Some(real).filter(|it| self.covers(it)),
                });
                found.map(|it| holds(&it))
            }
            (Kind::Action(action), _) if let Action::Derivation(build) = &**action => {
                let files = build.patches.iter().map(|patch| inputs.path_of(&patch.file, project));
                files.filter(|it| self.covers_file(project, it)).map(|it| holds(&it)).next()
            }
            (kind, _) => {
                let address = address_of(kind)?;
                let path = path_of(&address).and_then(|it| self.overlap(project, &it));
                let address = Url::parse(&address).map_or(address, String::from);
                path.map(|it| holds(&it))
                    .or(self.addresses.contains(&address).then_some(Secret::Marked))
            }
        };
        let in_doubt = || {
            let mark = self.computed.iter().find(|mark| mark.is_open && mark.may_be_on(step))?;
            Some(Secret::MayHold(mark.line.clone()))
        };
        match &step.privacy.secret {
            own @ (Some(Secret::AfterReading(_)) | None) => {
                by_others().or_else(in_doubt).or(own.clone())
            }
            own => own.clone(),
        }
    }
}

impl ComputedMark {
    fn may_be_on(&self, step: &PendingStep) -> bool {
        match (&step.kind, address_of(&step.kind)) {
            (_, Some(address)) => {
                self.candidates.include(Some(&*address).filter(|it| path_of(it).is_none()))
            }
            (Kind::Local { .. }, _) => self.candidates.include(None),
            (Kind::Action(action), _) if let Action::Derivation(build) = &**action => {
                !build.patches.is_empty() && self.candidates.include(None)
            }
            _ => false,
        }
    }
}

fn address_of(kind: &Kind) -> Option<String> {
    match kind {
        Kind::Url { url, .. } => Some(url.to_string()),
        Kind::Git { url, .. } => Some(url.clone()),
        Kind::Oci(reference, _) => Some(reference.to_string()),
        Kind::Local { .. }
        | Kind::Debs(_)
        | Kind::Tarball { .. }
        | Kind::Wheels { .. }
        | Kind::Sdist { .. }
        | Kind::Action(_) => None,
    }
}

fn line_of(Location { file, line, .. }: &Location) -> String {
    format!("{file}:{line}")
}
