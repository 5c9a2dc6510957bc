//! Answering open questions, from the network and from the disk.

use std::collections::BTreeSet;

use super::round::Round;
use crate::model::{Activity, Patterns, Reporter, Source, Task, Tree, TreePath};
use crate::net::Link;
use crate::recipe::error::RecipeError;
use crate::recipe::eval::Recipes;
use crate::recipe::inputs::Owner;
use crate::recipe::lock::{Answer, Answers, Blocked, Lookup, Persistence, Query, Tarball};
use crate::recipe::pending::{Kind, LocalPath, PendingId, PendingStep, PendingSteps};
use crate::recipe::target::Target;
use crate::recipe::{arguments, text};
use crate::runtime::parallel_map;
use crate::source::debian::{self, BaseSystem, Packages};
use crate::source::local::Reading;
use crate::source::{self, SourceError, Sources, git, oci, wheels};
use crate::store::StoreError;

/// Larger files are data, and would swell the lock.
const MAX_TEXT_SIZE: u64 = 1 << 20;

/// A question with the earlier answers that it depends on, so that any thread can ask it.
struct Request<'a> {
    lookup: &'a Lookup,
    query: &'a Query,
    /// The source to read from, or the base that the packages are installed on.
    source: Option<(&'a PendingStep, Source)>,
    keys: Vec<Option<(&'a PendingStep, Source)>>,
    debs_below: Packages,
    wheels_below: Vec<wheels::Pin>,
}

pub struct Asker<'a> {
    pub recipes: &'a Recipes<'a>,
    pub sources: &'a Sources<'a>,
    pub reading: Reading,
}

impl Asker<'_> {
    /// Evaluates `targets` as far as possible without asking anything that the lock would keep.
    pub fn evaluate_locked(&self, targets: &[Target]) -> Result<Round, RecipeError> {
        loop {
            let round = Round::run(self.recipes, targets);
            let never_locked =
                round.open_lookups().filter(|it| it.persistence == Persistence::Never);
            let never_locked = Vec::from_iter(never_locked.cloned());
            if never_locked.is_empty() {
                return Ok(round);
            }
            self.ask(&never_locked)?;
        }
    }

    /// Asks in parallel. If one question fails, the other answers are still kept.
    pub fn ask(&self, lookups: &[Lookup]) -> Result<(), RecipeError> {
        let context = &self.recipes.context;
        let (pending, mut answers) = (context.pending.borrow(), context.answers.borrow_mut());
        let (mut requests, mut seen) = (Vec::new(), BTreeSet::new());
        for lookup in lookups {
            match (&lookup.query, lookup.about) {
                (Some(query), _) if seen.insert(query) => {
                    // This cannot be blocked: evaluation needed the same pins to reach the question.
                    requests.extend(Request::new(lookup, query, &pending, &mut answers).ok());
                }
                (None, Some(local))
                    if !answers.scans.contains_key(&pending[local].kind.identity()) =>
                {
                    let source =
                        self.scan(&pending[local]).map_err(|error| unanswered(lookup, error))?;
                    answers.scans.extend(source.map(|it| (pending[local].kind.identity(), it)));
                }
                _ => {}
            }
        }
        let (sources, reporter) = (self.sources, self.recipes.reporter);
        let results = parallel_map(&requests, |request| {
            let task = reporter.begin(Activity::Lock, &request.lookup.name);
            let ask = |sources: &Sources<'_>| request.ask(sources, &*task, reporter);
            sources.with_logins(&request.lookup.logins, ask).inspect(|_| task.done())
        });
        let mut outcome = Ok(());
        for (Request { lookup, query, .. }, result) in requests.into_iter().zip(results) {
            match result {
                Ok(answer) => drop(answers.fresh.insert(query.clone(), answer)),
                Err(error) => outcome = outcome.and(Err(unanswered(lookup, error))),
            }
        }
        outcome
    }

    /// `None` for a step that is not `local`.
    pub fn scan(&self, step: &PendingStep) -> Result<Option<Source>, SourceError> {
        let Kind::Local { place, exclude, gitignore } = &step.kind else { return Ok(None) };
        self.scan_path(place, exclude, *gitignore).map(Some)
    }

    pub fn scan_path(
        &self,
        place: &LocalPath,
        exclude: &Patterns,
        gitignore: bool,
    ) -> Result<Source, SourceError> {
        let owner =
            if let LocalPath::Input(index, ..) = place { Owner::Input(*index) } else { Owner::Top };
        let project = self.recipes.context.project_of(owner);
        project.scan(self.sources.store, &place.path(project), exclude, gitignore, self.reading)
    }
}

impl<'a> Request<'a> {
    fn new(
        lookup: &'a Lookup,
        query: &'a Query,
        pending: &'a PendingSteps,
        answers: &mut Answers,
    ) -> Result<Self, Blocked> {
        let (source, keys, debs_on, wheels_on) = match lookup.about.map(|id| &pending[id].kind) {
            _ if query.is_immutable() => (lookup.about, &[][..], None, None),
            Some(Kind::Debs(set)) => (set.base, &set.keys[..], set.on, None),
            Some(Kind::Wheels { on, .. }) => (None, &[][..], None, *on),
            _ => (None, &[][..], None, None),
        };
        let (debs_below, wheels_below) =
            (answers.debs_up_to(pending, debs_on)?, answers.wheels_up_to(pending, wheels_on)?);
        let mut pinned = |id: Option<PendingId>| match id {
            Some(id) => Ok(answers.pin(pending, id)?.map(|source| (&pending[id], source))),
            None => Ok(None),
        };
        let keys = keys.iter().map(|key| pinned(*key)).collect::<Result<_, Blocked>>()?;
        Ok(Self { lookup, query, source: pinned(source)?, keys, debs_below, wheels_below })
    }

    fn ask(
        &self,
        sources: &Sources<'_>,
        task: &dyn Task,
        reporter: &dyn Reporter,
    ) -> Result<Answer, SourceError> {
        let provide = |pinned: &Option<(&PendingStep, Source)>| {
            pinned
                .as_ref()
                .map(|(step, source)| {
                    sources.with_logins(&step.logins, |it| {
                        source::fetch_now(it, source, &step.stem, task)
                    })
                })
                .transpose()
        };
        let tree = || {
            Ok::<_, SourceError>(
                provide(&self.source)?
                    .map(|it| sources.store.trees.get(it))
                    .transpose()?
                    .unwrap_or_default(),
            )
        };
        let address = |redacted| self.lookup.address.as_ref().unwrap_or(redacted);
        Ok(match self.query {
            Query::Checksum(url) => {
                Answer::Checksum(source::url::resolve(sources, address(url), task)?)
            }
            Query::Debs(key) => {
                let keys = self.keys.iter().map(provide).collect::<Result<_, _>>()?;
                let foundation = BaseSystem {
                    base: provide(&self.source)?,
                    installed: self.debs_below.clone(),
                    keys,
                };
                Answer::Debs(debian::resolve(sources, &key.question, &foundation, task, reporter)?)
            }
            Query::Tarball { package, suite, component } => {
                let pin = debian::resolve_tarball(
                    sources,
                    (package, suite, component.as_deref()),
                    task,
                    reporter,
                )?;
                Answer::fact(pin.map(|it| Tarball {
                    path: it.path.to_string(),
                    version: it.version,
                    size: it.size,
                    sha256: it.sha256,
                }))
            }
            Query::Commit { url, r#ref } => Answer::fact(git::resolve(sources, url, r#ref, task)?),
            Query::Digest { image } => {
                let reference = oci::Reference::parse(image).ok_or(oci::OciError::Absent)?;
                Answer::fact(oci::resolve(sources, &reference)?)
            }
            Query::Environment { .. } => match &self.source {
                Some((_, Source::Oci { digest, repository, .. })) => {
                    Answer::fact(oci::defaults(sources, repository, *digest)?.env)
                }
                _ => Answer::fact(()),
            },
            Query::Text { path, .. } => Answer::fact(read(sources, &tree()?, path)?),
            Query::Paths { patterns, .. } => {
                let (tree, patterns) =
                    (tree()?, arguments::patterns(patterns.clone()).unwrap_or_default());
                let found = tree
                    .iter()
                    .filter(|(path, entry)| !entry.is_folder() && patterns.matches(path));
                Answer::fact(BTreeSet::from_iter(found.map(|(path, _)| path.to_string())))
            }
            Query::Links { url } => {
                let mut url = address(url).clone();
                // Some servers' own caches ignore every header, and serve a listing that is days old.
                url.query_pairs_mut()
                    .append_pair("t", &jiff::Timestamp::now().as_second().to_string());
                Answer::fact(BTreeSet::from_iter(
                    crate::net::get_links(sources.net, &url)?.iter().map(Link::name),
                ))
            }
            Query::Versions { name, index, platform, sdist } => Answer::fact(wheels::versions(
                sources,
                index.as_ref(),
                name,
                (*platform, *sdist),
                task,
            )?),
            Query::Wheels { question, .. } => {
                Answer::fact(wheels::resolve(sources, question, &self.wheels_below, task)?)
            }
            Query::Sdist { name, version, index } => {
                Answer::fact(wheels::resolve_sdist(sources, index.as_ref(), (name, version), task)?)
            }
            Query::Input { .. } | Query::Recipes => {
                unreachable!("inputs are pinned before loading")
            }
            Query::Choice { .. } | Query::Combination { .. } | Query::Sealed { .. } => {
                unreachable!("these ask nothing of the world")
            }
        })
    }
}

fn read(sources: &Sources<'_>, tree: &Tree, path: &str) -> Result<Option<String>, SourceError> {
    let place = TreePath::parse(path).ok().and_then(|path| tree.resolve(&path));
    let Some(blob) = place.and_then(|place| tree.file(&place.to_string())) else { return Ok(None) };
    if blob.size > MAX_TEXT_SIZE {
        let source = std::io::ErrorKind::FileTooLarge.into();
        return Err(StoreError::Io { action: "hold in the lock", path: path.into(), source }.into());
    }
    Ok(Some(text::plain(&sources.store.blobs.read(&blob)?)))
}

pub fn unanswered(lookup: &Lookup, error: SourceError) -> RecipeError {
    let locations = lookup.location.iter().cloned().collect();
    RecipeError::Unanswered { name: lookup.name.clone(), locations, source: Box::new(error) }
}

pub fn unanswered_about(name: impl ToString) -> impl FnOnce(SourceError) -> RecipeError {
    move |error| RecipeError::Unanswered {
        name: name.to_string(),
        locations: Vec::new(),
        source: Box::new(error),
    }
}
