//! Pinning a project's inputs and theirs, and putting their files where recipes can be loaded from.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::declared::{self, Declared, Origin};
use super::set::{Input, Inputs, Owner, is_name_of};
use crate::cache::Caches;
use crate::model::{Activity, Commit, Diagnostic, Logins, Reporter, Source, TreeHash, input_name};
use crate::recipe::error::{InputError, RecipeError};
use crate::recipe::lock::{Answer, DAMAGED_HINT, Lock, LockFile, Query};
use crate::recipe::project::{EditedSource, FileKind, Project, SHIPPED, Settings, Track, shipped};
use crate::recipe::text::TextFile;
use crate::source::git::{self, GitError};
use crate::source::{SourceError, Sources, fetch_now};

/// Each level may name another repository without end.
const MAX_DEPTH: usize = 32;

/// The inputs whose pins move.
#[derive(Clone, Copy)]
pub enum Refresh<'a> {
    None,
    /// As `rdrv update` takes them: no name stands for all.
    Named(&'a [String]),
}

pub struct InputResolver<'a> {
    pub sources: &'a Sources<'a>,
    pub caches: &'a Caches<'a>,
    pub reporter: &'a dyn Reporter,
    pub is_locked: bool,
    pub overrides: &'a [EditedSource],
    /// As in [`Resolver`](crate::recipe::Resolver).
    pub earlier: Option<&'a [u8]>,
}

/// The pin of `@rdrv`.
#[derive(Serialize, Deserialize)]
struct RecipesPin {
    version: String,
    tree: TreeHash,
}

impl InputResolver<'_> {
    /// Also gives `project` and `settings` the tracks of the pinned `@rdrv`. New pins are written to
    /// the lock, unless this is an update, which writes the lock once, at its end.
    pub fn resolve(
        &self,
        project: &mut Project,
        settings: &mut Settings,
        refresh: Refresh<'_>,
    ) -> Result<Inputs, RecipeError> {
        let file = LockFile { project, path: &settings.track.lock };
        let mut walk = Walk {
            resolver: self,
            top: project,
            lock: self.known_answers(&file)?,
            file,
            refresh,
            declared_by_top: declared::read(project)?,
            inputs: Inputs { is_overridden: !self.overrides.is_empty(), ..Inputs::default() },
            ancestors: vec![("the project".to_owned(), Identity::Folder(project.root().into()))],
            reservation: None,
        };
        walk.add_inputs_of(Owner::Top, walk.declared_by_top.clone())?;
        walk.add_shipped_if_needed(&settings.track)?;
        let mut inputs = walk.finish()?;

        if let Ok(shipped) = inputs.named(Owner::Top, SHIPPED) {
            let shipped = inputs.project(shipped, project).clone();
            let lock = Track::shipped_lock(&shipped, &settings.track.name)?;
            inputs.shipped_lock = lock.as_ref().map(Lock::parse).transpose()?.unwrap_or_default();
            project.use_tracks_of(shipped);
            settings.track = Track::load(project, Some(&settings.track.name))?;
        }
        Ok(inputs)
    }

    /// A project that the user names by its address. `host_project` lends it a store.
    pub fn fetch_project(
        &self,
        host_project: &Project,
        (url, git_ref): (&str, &str),
        locks: &Path,
    ) -> Result<Project, RecipeError> {
        let (name, logins) =
            (crate::net::shown(url), Logins::AnyHost.narrowed_to(host(url).as_deref()));
        let commit = match git_ref.parse() {
            Ok(commit) => commit,
            Err(_) => self.commit_of(url, git_ref, &name, &logins)?,
        };
        let locks = locks.join(commit.to_string());
        let folder = self.folder_of(&git_source(url, commit), &name, &logins)?;
        let project =
            host_project.fetched(&folder, &format!("git+{name}"), logins).with_locks_in(locks);
        Ok(if is_on_this_machine(url) { project.of_this_machine() } else { project })
    }

    fn known_answers(&self, file: &LockFile<'_>) -> Result<Lock, RecipeError> {
        let mut lock = file.read()?;
        if let Some(text) = self.earlier {
            lock.merge(Lock::parse(&TextFile::decode("the release's lock".to_owned(), text)?)?);
        }
        Ok(lock)
    }

    fn commit_of(
        &self,
        url: &str,
        git_ref: &str,
        name: &str,
        logins: &Logins,
    ) -> Result<Commit, RecipeError> {
        let task = self.reporter.begin(Activity::Lock, name);
        let found = self.sources.with_logins(logins, |it| git::resolve(it, url, git_ref, &*task));
        let absent = GitError::NoRef { remote: crate::net::shown(url), name: git_ref.to_owned() };
        let commit = found.map_err(|error| unavailable(name, error))?;
        commit
            .inspect(|_| task.done())
            .ok_or_else(|| InputError::new(&absent, absent.hint().unwrap_or_default()).into())
    }

    /// The files of `source`: from the store, or else a cache, or else where it comes from.
    fn folder_of(
        &self,
        source: &Source,
        name: &str,
        logins: &Logins,
    ) -> Result<PathBuf, RecipeError> {
        let (store, key) = (self.sources.store, source.document().key());
        let tree = match store.records.get(key)? {
            Some(record) => record.tree,
            None => {
                let task = self.reporter.begin(Activity::Fetch, name);
                if let Some(cached) = self.caches.find(key, name) {
                    store.records.add(&self.caches.substitute(
                        key,
                        cached.tree,
                        name,
                        &*task,
                    )?)?;
                }
                let tree =
                    self.sources.with_logins(logins, |it| fetch_now(it, source, name, &*task));
                tree.inspect(|_| task.done()).map_err(|error| unavailable(name, error))?
            }
        };
        Ok(store.results.copy_of(tree, false)?)
    }
}

/// What tells one project from another, to find a cycle.
#[derive(PartialEq)]
enum Identity {
    Folder(PathBuf),
    Git(String, String),
    Shipped,
}

/// A depth-first walk from the top project through its inputs.
struct Walk<'a> {
    resolver: &'a InputResolver<'a>,
    top: &'a Project,
    file: LockFile<'a>,
    lock: Lock,
    refresh: Refresh<'a>,
    declared_by_top: BTreeMap<String, Declared>,
    inputs: Inputs,
    /// The projects whose inputs are being added, outermost first.
    ancestors: Vec<(String, Identity)>,
    /// Held from the first question on, so that concurrent runs get the same pins.
    reservation: Option<File>,
}

impl Walk<'_> {
    fn add_inputs_of(
        &mut self,
        owner: Owner,
        declared: BTreeMap<String, Declared>,
    ) -> Result<(), RecipeError> {
        for (name, own) in declared {
            let (parent, declared) = match self.declared_by_top.get(&name) {
                Some(tops) => (Owner::Top, tops.clone()),
                // Every project has `@rdrv`, so the top project's wins even if it declares none.
                None if name == SHIPPED => continue,
                None => (owner, own.clone()),
            };
            let input = self.add(parent, &name, &declared).map_err(|it| it.or_at(own.location))?;
            self.inputs.names.insert((owner, name), input);
        }
        Ok(())
    }

    fn add_shipped_if_needed(&mut self, track: &Track) -> Result<(), RecipeError> {
        let mut projects = self.inputs.all.iter().map(|it| &it.project);
        let is_needed = self.top.loads_shipped()
            || track.is_inherited()
            || projects.any(Project::mentions_shipped);
        if is_needed && !self.declared_by_top.contains_key(SHIPPED) {
            let declared = Declared { origin: Origin::Shipped, is_private: false, location: None };
            self.add(Owner::Top, SHIPPED, &declared)?;
        }
        Ok(())
    }

    fn add(
        &mut self,
        parent: Owner,
        name: &str,
        declared: &Declared,
    ) -> Result<Owner, RecipeError> {
        let label = match self.inputs.get(parent) {
            Some(parent) => format!("{}:{name}", parent.label),
            None => name.to_owned(),
        };
        if self.ancestors.iter().any(|(it, _)| *it == format!("@{label}")) {
            return Err(self.cycle(&label).into());
        }
        if let Some(&known) = self.inputs.names.get(&(parent, name.to_owned())) {
            return Ok(known);
        }
        let (input, identity) = self.open(parent, label, declared)?;
        if self.ancestors.iter().any(|(_, it)| *it == identity) {
            return Err(self.cycle(&input.label).into());
        }
        if self.ancestors.len() > MAX_DEPTH {
            let message = format!("inputs nest more than {MAX_DEPTH} deep");
            return Err(InputError::new(message, "name the deepest in the top project").into());
        }
        let (owner, own_inputs) =
            (Owner::Input(self.inputs.all.len()), declared::read(&input.project)?);
        self.ancestors.push((format!("@{}", input.label), identity));
        self.inputs.all.push(input);
        self.inputs.names.insert((parent, name.to_owned()), owner);
        self.add_inputs_of(owner, own_inputs)?;
        self.ancestors.pop();
        Ok(owner)
    }

    fn open(
        &mut self,
        parent: Owner,
        label: String,
        Declared { origin, is_private, .. }: &Declared,
    ) -> Result<(Input, Identity), RecipeError> {
        let parent_project = self.inputs.project(parent, self.top).clone();
        let is_private = *is_private || self.inputs.get(parent).is_some_and(|it| it.is_private);
        let (stem, shown) = (input_name(&label), format!("@{label}"));
        let own_host = if let Origin::Git { url, .. } = origin { host(url) } else { None };
        let logins = parent_project.logins().narrowed_to(own_host.as_deref());
        let replaced = self.resolver.overrides.iter().rfind(|it| is_name_of(&label, &it.name));

        let (project, source, identity) = match (replaced, origin) {
            (Some(EditedSource { folder, .. }), _) => {
                let project = self.top.neighbour(folder.as_ref(), &shown, logins);
                (project, None, Identity::Folder(folder.into()))
            }
            (None, Origin::Path(path)) => {
                let project = parent_project.input_at(path, &shown)?;
                let identity = Identity::Folder(project.root().into());
                (project, None, identity)
            }
            (None, Origin::Git { url, git_ref }) => {
                if is_on_this_machine(url) && parent_project.is_from_network() {
                    return Err(parent_project.cannot_reach(url).into());
                }
                let source = git_source(url, self.commit(&label, url, git_ref, &logins)?);
                let folder = self.resolver.folder_of(&source, &stem, &logins);
                let folder = folder.map_err(|error| blame_stated_commit(error, git_ref))?;
                let project = self.top.fetched(&folder, &shown, logins);
                let project =
                    if is_on_this_machine(url) { project.of_this_machine() } else { project };
                (project, Some(source), Identity::Git(url.clone(), git_ref.clone()))
            }
            (None, Origin::Shipped) => {
                let source = self.shipped_source()?;
                let folder = self.resolver.folder_of(&source, &stem, &logins)?;
                (self.top.fetched(&folder, &shown, logins), Some(source), Identity::Shipped)
            }
        };
        if project.disk.kind(&project.root().join("derivations")) != FileKind::Folder {
            let hint =
                "an input is a project: name the folder or repository that holds `derivations/`";
            return Err(
                InputError::new(format!("`{shown}` has no folder `derivations`"), hint).into()
            );
        }
        Ok((Input { label, project, source, is_private }, identity))
    }

    fn commit(
        &mut self,
        label: &str,
        url: &str,
        git_ref: &str,
        logins: &Logins,
    ) -> Result<Commit, RecipeError> {
        if let Ok(commit) = git_ref.parse() {
            return Ok(commit);
        }
        let query = Query::Input { name: label.into(), url: url.into(), r#ref: git_ref.into() };
        let (resolver, stem) = (self.resolver, input_name(label));
        self.pin(label, query, || resolver.commit_of(url, git_ref, &stem, logins))
    }

    fn shipped_source(&mut self) -> Result<Source, RecipeError> {
        let (resolver, current) = (self.resolver, shipped::tree().hash());
        let version = env!("CARGO_PKG_VERSION").to_owned();
        let RecipesPin { version, tree } =
            self.pin(SHIPPED, Query::Recipes, || Ok(RecipesPin { version, tree: current }))?;
        let source = Source::Recipes { tree, version };
        if tree == current {
            shipped::add_to(resolver.sources.store, &source)?;
        }
        Ok(source)
    }

    /// The lock's answer to `query`, or else that of `ask`.
    fn pin<T: Serialize + DeserializeOwned>(
        &mut self,
        label: &str,
        query: Query,
        ask: impl FnOnce() -> Result<T, RecipeError>,
    ) -> Result<T, RecipeError> {
        let is_refreshed = matches!(self.refresh, Refresh::Named(names)
            if names.is_empty() || names.iter().any(|it| is_name_of(label, it)));
        if !self.lock.answers.contains_key(&query) {
            if self.resolver.is_locked {
                return Err(self.file.lacks(&input_name(label)).into());
            }
            if self.reservation.is_none() && self.may_write() {
                self.reservation = Some(self.file.reserve()?);
                self.lock = self.resolver.known_answers(&self.file)?;
            }
        }
        let answer = match self.lock.answers.get(&query).filter(|_| !is_refreshed) {
            Some(answer) => answer.clone(),
            None => Answer::fact(ask()?),
        };
        let pin = if let Answer::Fact(it) = &answer { T::deserialize(it).ok() } else { None };
        self.inputs.pins.insert(query, answer);
        let message = format!("the lock's answer for `{}` is damaged", input_name(label));
        Ok(pin.ok_or_else(|| InputError::new(message, DAMAGED_HINT))?)
    }

    fn may_write(&self) -> bool {
        matches!(self.refresh, Refresh::None) && !self.inputs.is_overridden
    }

    fn finish(self) -> Result<Inputs, RecipeError> {
        if let Some(unknown) = self.resolver.overrides.iter().find(|it| !self.inputs.has(&it.name))
        {
            let labels = Vec::from_iter(self.inputs.all.iter().map(|it| &it.label));
            return Err(InputError::unknown("input", &unknown.name, &labels).into());
        }
        let refreshed = if let Refresh::Named(names) = self.refresh { names } else { &[] };
        for name in refreshed.iter().chain(self.resolver.overrides.iter().map(|it| &it.name)) {
            let labels = self.inputs.all.iter().map(|it| it.label.as_str());
            if let several @ [_, _, ..] =
                &Vec::from_iter(labels.filter(|it| is_name_of(it, name)))[..]
            {
                let hint = format!("name one of: {}", several.join(", "));
                return Err(
                    InputError::new(format!("several inputs are called `{name}`"), hint).into()
                );
            }
        }
        if self.reservation.is_some() {
            let mut lock = Lock { answers: self.inputs.pins.clone(), ..Lock::default() };
            lock.merge(self.file.read()?);
            self.file.write(&lock)?;
        }
        Ok(self.inputs)
    }

    fn cycle(&self, label: &str) -> InputError {
        let chain = Vec::from_iter(self.ancestors.iter().map(|(it, _)| it.as_str())).join(" -> ");
        let message = format!("the inputs form a cycle: {chain} -> @{label}");
        InputError::new(message, "move what the projects share into a project of its own")
    }
}

/// A commit that `inputs.toml` names itself is the user's to correct, and no update moves it.
fn blame_stated_commit(error: RecipeError, git_ref: &str) -> RecipeError {
    match &error {
        RecipeError::Unavailable { source, .. }
            if let SourceError::Git(absent @ GitError::NoCommit { .. }) = &**source
                && git_ref.parse::<Commit>().is_ok() =>
        {
            InputError::new(absent, "check the commit, or name a branch or a tag").into()
        }
        _ => error,
    }
}

fn git_source(url: &str, commit: Commit) -> Source {
    Source::Git { commit, paths: None, submodules: true, lfs: true, remote: url.to_owned() }
}

fn is_on_this_machine(url: &str) -> bool {
    git::as_url(url).is_some_and(|it| it.scheme() == "file")
}

fn host(url: &str) -> Option<String> {
    git::as_url(url)?.host_str().map(str::to_owned)
}

fn unavailable(name: &str, error: SourceError) -> RecipeError {
    RecipeError::Unavailable {
        name: name.to_owned(),
        locations: Vec::new(),
        source: Box::new(error),
    }
}
