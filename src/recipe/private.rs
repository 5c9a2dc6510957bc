//! What the project marks private. A mark holds for every target, so marks are gathered from the
//! recipes' text, and where a path is computed, by evaluating all targets.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use starlark::syntax::AstModule;
use url::Url;

use super::answers::Blocked;
use super::builtins::Context;
use super::draft::{Draft, Kind, Place};
use super::stated_marks::{self, Stated};
use super::{Pinner, Project, RecipeError};
use crate::model::{Action, Location, Patterns, Secret, Source, TreePath};

#[derive(Default)]
pub struct Marks {
    /// Real paths, each with what its mark excludes.
    paths: BTreeMap<(PathBuf, Vec<String>), Patterns>,
    addresses: BTreeSet<String>,
    /// The lines on which `local` may mark a path that only evaluation can tell, and whether it has.
    computed: BTreeMap<String, bool>,
    /// How the addresses start that only evaluation can tell. Empty where that may be any source's.
    computed_addresses: BTreeSet<String>,
    /// Such a line, if some target could not be evaluated to its end.
    unresolved: Option<String>,
}

impl Marks {
    /// Notes the marks in a file's text, which may never be evaluated.
    pub fn declare(&mut self, project: &Project, ast: &AstModule) {
        for stated in stated_marks::in_module(ast) {
            match stated {
                Stated::Path(path, exclude) => {
                    self.add_path(project, &project.root().join(path), &exclude);
                }
                Stated::Address(address) => self.add_address(project, &address),
                Stated::ComputedPath(at) => _ = self.computed.entry(line_of(&at)).or_insert(false),
                Stated::ComputedAddress(start) => {
                    let start = Some(start).filter(|it| it.starts_with("https://"));
                    self.computed_addresses.insert(start.unwrap_or_default().to_lowercase());
                }
            }
        }
    }

    /// Notes a source that evaluation has come to.
    pub fn note(&mut self, project: &Project, draft: &Draft) {
        if let (Kind::Local { .. }, Some(location)) = (&draft.kind, &draft.location) {
            self.computed.entry(line_of(location)).and_modify(|is_reached| *is_reached = true);
        }
        match &draft.kind {
            _ if draft.privacy.secret != Some(Secret::Marked) => {}
            Kind::Local { place, exclude, .. } => {
                self.add_path(project, &place.path(project), exclude);
            }
            kind => address_of(kind).iter().for_each(|it| self.add_address(project, it)),
        }
    }

    fn add_path(&mut self, project: &Project, path: &Path, exclude: &Patterns) {
        if let Ok(real) = project.real_path(path) {
            self.paths.entry((real, exclude.texts().to_vec())).or_insert_with(|| exclude.clone());
        }
    }

    fn add_address(&mut self, project: &Project, address: &str) {
        path_of(address).inspect(|it| self.add_path(project, it, &Patterns::default()));
        self.addresses.insert(Url::parse(address).map_or(address.to_owned(), String::from));
    }

    /// `real` has no link in it.
    pub fn covers(&self, real: &Path) -> bool {
        self.paths.iter().any(|((marked, _), exclude)| {
            let inside = real.strip_prefix(marked).ok().map(|it| it.as_os_str().as_encoded_bytes());
            let inside = inside.and_then(|it| TreePath::parse(it).ok());
            inside.is_some_and(|it| it.is_root() || !exclude.matches(&it))
        })
    }

    /// A private path that `path` holds or lies in. It is for a source whose files are not listed.
    fn overlap(&self, project: &Project, path: &Path) -> Option<PathBuf> {
        let real = project.real_path(path).ok().filter(|_| !self.paths.is_empty())?;
        let top = if real.ends_with(".git") { real.parent()? } else { &real };
        let inside = self.paths.keys().map(|(marked, _)| marked).find(|it| it.starts_with(top));
        inside.cloned().or(self.covers(&real).then_some(real))
    }

    /// For a file that is read through `path`.
    pub fn covers_file(&self, project: &Project, path: &Path) -> bool {
        !self.paths.is_empty() && project.real_path(path).is_ok_and(|real| self.covers(&real))
    }

    /// Why a draft is private by its own mark or by another's. `source` is its pin, if it is known.
    pub fn secret_of(
        &self,
        project: &Project,
        draft: &Draft,
        source: Option<&Source>,
    ) -> Option<Secret> {
        let holds = |path: &Path| Secret::Holds(project.shown(path));
        let by_others = || match (&draft.kind, source) {
            (Kind::Local { place, .. }, Some(Source::Local { snapshot, .. })) => {
                let path = place.path(project);
                let real = project.real_path(&path).ok().filter(|_| !self.paths.is_empty());
                let found = real.and_then(|real| match snapshot.folder == path {
                    true => (snapshot.tree.iter().map(|(it, _)| real.join(it.as_path())))
                        .find(|it| self.covers(it)),
                    false => Some(real).filter(|it| self.covers(it)),
                });
                found.map(|it| holds(&it)).or(self.unresolved.clone().map(Secret::MayHold))
            }
            (Kind::Made(action), _) if let Action::Derivation(build) = &**action => {
                let files = build.patches.iter().map(|patch| project.root().join(&patch.file));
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
        match &draft.privacy.secret {
            own @ (Some(Secret::AfterReading(_)) | None) => by_others().or(own.clone()),
            own => own.clone(),
        }
    }
}

impl Pinner<'_> {
    /// Whether a mark that cannot be read off the text could be on one of the sources so far.
    pub(super) fn may_lack_marks(&self) -> bool {
        let Context { marks, drafts, .. } = &self.recipes.context;
        let (marks, drafts) = (marks.borrow(), drafts.borrow());
        let may_be_marked = |draft: &Draft| {
            let address = address_of(&draft.kind).unwrap_or_default().to_lowercase();
            draft.privacy.secret.is_none()
                && marks.computed_addresses.iter().any(|start| address.starts_with(start))
        };
        !marks.computed.is_empty() || drafts.iter().any(may_be_marked)
    }

    /// Evaluates every target as far as the lock allows.
    pub(super) fn gather_marks(&self) -> Result<(), RecipeError> {
        let Context { marks, answers, printed, .. } = &self.recipes.context;
        let targets = self.every_target(&answers.borrow().lock)?;
        printed.borrow_mut().is_muted = true;
        // A source that cannot be read only leaves its target unfinished.
        drop(self.as_locked(&targets));
        let drafted = self.recipes.draft(&targets);
        printed.borrow_mut().is_muted = false;

        let is_waiting = drafted.iter().any(|it| matches!(it, Err(Blocked::Needs(_))));
        // Recipes fail on purpose for some arches, so a failure counts only if it hides a whole line.
        let has_failed = drafted.iter().any(Result::is_err);
        let mut marks = marks.borrow_mut();
        let open =
            marks.computed.iter().find(|(_, is_reached)| is_waiting || has_failed && !**is_reached);
        marks.unresolved = open.map(|(line, _)| line.clone());
        Ok(())
    }

    /// The names under which private sources have asked the lock.
    pub(super) fn private_askers(&self) -> BTreeSet<String> {
        let Context { marks, drafts, project, .. } = &self.recipes.context;
        let (marks, drafts) = (marks.borrow(), drafts.borrow());
        let private = drafts.iter().filter(|it| marks.secret_of(project, it, None).is_some());
        private.map(|draft| draft.stem.clone()).collect()
    }
}

impl Place {
    pub fn path(&self, project: &Project) -> PathBuf {
        match self {
            Self::Project(path) => project.root().join(path.as_path()),
            Self::Host(path) => path.into(),
        }
    }
}

fn address_of(kind: &Kind) -> Option<String> {
    match kind {
        Kind::Url { url, .. } => Some(url.to_string()),
        Kind::Git { url, .. } => Some(url.clone()),
        Kind::Oci(reference) => Some(reference.to_string()),
        _ => None,
    }
}

/// The place on this machine that an address names.
fn path_of(address: &str) -> Option<PathBuf> {
    match Url::parse(address) {
        Ok(url) => url.to_file_path().ok().filter(|_| url.scheme() == "file"),
        Err(_) => Some(PathBuf::from(address)).filter(|it| it.is_absolute()),
    }
}

fn line_of(Location { file, line, .. }: &Location) -> String {
    format!("{file}:{line}")
}
