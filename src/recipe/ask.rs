//! Putting the open questions to the outside world.

use std::collections::BTreeSet;

use serde::Serialize;

use super::answers::{Answers, Blocked, Need};
use super::draft::{Draft, DraftId, Drafts, Kind, Place};
use super::error::RecipeError;
use super::query::{Answer, Query, Tarball};
use super::{Pinner, arguments, text};
use crate::model::{Activity, Patterns, Reporter, Source, Task, Tree, TreePath};
use crate::net::Link;
use crate::runtime::parallel_map;
use crate::source::debian::{self, Foundation, Packages};
use crate::source::{self, SourceError, Sources, git, oci, wheels};
use crate::store::StoreError;

/// Larger files are data, and would swell the lock.
const LARGEST_TEXT: u64 = 1 << 20;

/// A question with all that it takes from earlier answers, so that any thread can ask it.
struct Request<'a> {
    need: &'a Need,
    query: &'a Query,
    /// The source that it looks into, or that its packages go on top of.
    source: Option<(&'a Draft, Source)>,
    keys: Vec<Option<(&'a Draft, Source)>>,
    debs_below: Packages,
    wheels_below: Vec<wheels::Pin>,
}

impl Pinner<'_> {
    /// Keeps what was answered, also where another question fails.
    pub(super) fn ask(&self, needs: &[Need]) -> Result<(), RecipeError> {
        let context = &self.recipes.context;
        let (drafts, mut answers) = (context.drafts.borrow(), context.answers.borrow_mut());
        let (mut requests, mut seen) = (Vec::new(), BTreeSet::new());
        for need in needs {
            match (&need.query, need.about) {
                (Some(query), _) if seen.insert(query) => {
                    // Whoever came upon the question had these pins in hand.
                    requests.extend(Request::new(need, query, &drafts, &mut answers).ok());
                }
                (None, Some(local))
                    if !answers.scans.contains_key(&drafts[local].kind.identity()) =>
                {
                    let source =
                        self.scan(&drafts[local]).map_err(|error| unanswered(need, error))?;
                    answers.scans.extend(source.map(|it| (drafts[local].kind.identity(), it)));
                }
                _ => {}
            }
        }
        let (sources, reporter) = (self.sources, self.recipes.reporter);
        let results = parallel_map(&requests, |request| {
            let task = reporter.begin(Activity::Lock, &request.need.name);
            request.ask(sources, &*task, reporter).inspect(|_| task.done())
        });
        let mut outcome = Ok(());
        for (Request { need, query, .. }, result) in requests.into_iter().zip(results) {
            match result {
                Ok(answer) => drop(answers.fresh.insert(query.clone(), answer)),
                Err(error) => outcome = outcome.and(Err(unanswered(need, error))),
            }
        }
        outcome
    }

    /// `None` for a draft that is not `local`.
    pub(super) fn scan(&self, draft: &Draft) -> Result<Option<Source>, SourceError> {
        let Kind::Local { place, exclude, gitignore } = &draft.kind else { return Ok(None) };
        self.scan_place(place, exclude, *gitignore).map(Some)
    }

    pub(super) fn scan_place(
        &self,
        place: &Place,
        exclude: &Patterns,
        gitignore: bool,
    ) -> Result<Source, SourceError> {
        let project = self.recipes.project();
        project.scan(self.sources.store, &place.path(project), exclude, gitignore, self.reading)
    }
}

impl<'a> Request<'a> {
    fn new(
        need: &'a Need,
        query: &'a Query,
        drafts: &'a Drafts,
        answers: &mut Answers,
    ) -> Result<Self, Blocked> {
        let (source, keys, debs_on, wheels_on) = match need.about.map(|id| &drafts[id].kind) {
            _ if query.is_settled() => (need.about, &[][..], None, None),
            Some(Kind::Debs(set)) => (set.base, &set.keys[..], set.on, None),
            Some(Kind::Wheels { on, .. }) => (None, &[][..], None, *on),
            _ => (None, &[][..], None, None),
        };
        let (debs_below, wheels_below) =
            (answers.debs_up_to(drafts, debs_on)?, answers.wheels_up_to(drafts, wheels_on)?);
        let mut pinned = |id: Option<DraftId>| match id {
            Some(id) => Ok(answers.pin(drafts, id)?.map(|source| (&drafts[id], source))),
            None => Ok(None),
        };
        let keys = keys.iter().map(|key| pinned(*key)).collect::<Result<_, Blocked>>()?;
        Ok(Self { need, query, source: pinned(source)?, keys, debs_below, wheels_below })
    }

    fn ask(
        &self,
        sources: &Sources<'_>,
        task: &dyn Task,
        reporter: &dyn Reporter,
    ) -> Result<Answer, SourceError> {
        let provide = |pinned: &Option<(&Draft, Source)>| {
            pinned
                .as_ref()
                .map(|(draft, source)| sources.provide(source, &draft.stem, task))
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
        let address = |redacted| self.need.address.as_ref().unwrap_or(redacted);
        Ok(match self.query {
            Query::Checksum(url) => {
                Answer::Checksum(source::url::resolve(sources, address(url), task)?)
            }
            Query::Debs(key) => {
                let keys = self.keys.iter().map(provide).collect::<Result<_, _>>()?;
                let foundation = Foundation {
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
                fact(pin.map(|it| Tarball {
                    path: it.path.to_string(),
                    version: it.version,
                    size: it.size,
                    sha256: it.sha256,
                }))
            }
            Query::Commit { url, r#ref } => fact(git::resolve(sources, url, r#ref, task)?),
            Query::Digest { image } => {
                let reference = oci::Reference::parse(image).ok_or(oci::OciError::Absent)?;
                fact(oci::resolve(sources, &reference)?)
            }
            Query::Environment { .. } => match &self.source {
                Some((_, Source::Oci { digest, repository })) => {
                    fact(oci::defaults(sources, repository, *digest)?.env)
                }
                _ => fact(()),
            },
            Query::Text { path, .. } => fact(read(sources, &tree()?, path)?),
            Query::Paths { patterns, .. } => {
                let (tree, patterns) =
                    (tree()?, arguments::patterns(patterns.clone()).unwrap_or_default());
                let found = tree
                    .iter()
                    .filter(|(path, entry)| !entry.is_folder() && patterns.matches(path));
                fact(BTreeSet::from_iter(found.map(|(path, _)| path.to_string())))
            }
            Query::Links { url } => {
                let mut url = address(url).clone();
                // Some servers' own caches ignore every header, and serve a listing that is days old.
                url.query_pairs_mut()
                    .append_pair("t", &jiff::Timestamp::now().as_second().to_string());
                fact(BTreeSet::from_iter(
                    crate::net::get_links(sources.net, &url)?.iter().map(Link::name),
                ))
            }
            Query::Versions { name, index, platform, sdist } => {
                fact(wheels::versions(sources, index.as_ref(), name, (*platform, *sdist), task)?)
            }
            Query::Wheels { question, .. } => {
                fact(wheels::resolve(sources, question, &self.wheels_below, task)?)
            }
            Query::Choice { .. } | Query::Combination { .. } | Query::Sealed { .. } => {
                unreachable!("these ask nothing of the world")
            }
        })
    }
}

fn fact(value: impl Serialize) -> Answer {
    Answer::Fact(serde_json::to_value(value).expect("an answer has only text as map keys"))
}

fn read(sources: &Sources<'_>, tree: &Tree, path: &str) -> Result<Option<String>, SourceError> {
    let place = TreePath::parse(path).ok().and_then(|path| tree.resolve(&path));
    let Some(blob) = place.and_then(|place| tree.file(&place.to_string())) else { return Ok(None) };
    if blob.size > LARGEST_TEXT {
        let source = std::io::ErrorKind::FileTooLarge.into();
        return Err(StoreError::Io { action: "hold in the lock", path: path.into(), source }.into());
    }
    Ok(Some(text::plain(&sources.store.blobs.read(&blob)?)))
}

pub(super) fn unanswered(need: &Need, error: SourceError) -> RecipeError {
    let locations = need.location.iter().cloned().collect();
    RecipeError::Unanswered { name: need.name.clone(), locations, source: Box::new(error) }
}

pub(super) fn unanswered_about(name: impl ToString) -> impl FnOnce(SourceError) -> RecipeError {
    move |error| RecipeError::Unanswered {
        name: name.to_string(),
        locations: Vec::new(),
        source: Box::new(error),
    }
}
