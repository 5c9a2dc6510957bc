//! What is known while recipes are evaluated, and the pins of sources that follow from it.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::de::DeserializeOwned;
use url::Url;

use super::contents::{DAMAGED_HINT, Lock};
use super::query::{Answer, DebsKey, Query, Tarball, digest_of};
use crate::model::{DebPin, Location, Logins, Source, TreePath, WheelFile, input_name};
use crate::recipe::error::InputError;
use crate::recipe::pending::{Kind, PendingDebs, PendingId, PendingSteps};
use crate::source::debian::Packages;
use crate::source::git::GitError;
use crate::source::wheels::{Pin, SdistPin};

/// A request for an answer, with who asks it and whether the lock keeps it.
#[derive(Clone, Debug)]
pub struct Lookup {
    /// `None` to scan the `local` source in `about`.
    pub query: Option<Query>,
    /// The source to pin or to read from.
    pub about: Option<PendingId>,
    /// The real address, if `query` holds it redacted.
    pub address: Option<Url>,
    /// As `git:NAME`: what messages show, and `rdrv update` takes.
    pub name: String,
    pub location: Option<Location>,
    pub persistence: Persistence,
    /// Whether the recipe had read a private source before, which `query` may therefore quote.
    pub is_secret: bool,
    pub logins: Logins,
}

/// Whether an answer is written to the lock.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Persistence {
    InLock,
    /// Asked inside `choose`. The lock keeps only the choice.
    ForChoice,
    /// About the project's own files or a private source, and so asked in every run, even under `--locked`.
    Never,
}

/// Why evaluation stopped.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Blocked {
    #[error("a question is open")]
    Unanswered(Box<Lookup>),
    #[error(transparent)]
    Invalid(#[from] InputError),
}

#[derive(Default)]
pub struct Answers {
    pub lock: Lock,
    /// The answers that this run has fetched.
    pub fresh: BTreeMap<Query, Answer>,
    /// The scanned `local` sources, by [`Kind::identity`].
    pub scans: HashMap<String, Source>,
    /// The questions that evaluation has used, each with the names of the sources that asked.
    pub used: BTreeMap<Query, BTreeSet<String>>,
    /// The questions that were asked at least once before any private source was read.
    pub public: BTreeSet<Query>,
    /// Answers about a private source that must be removed from the lock.
    pub leaked: BTreeSet<Query>,
}

impl Lookup {
    pub fn new(
        query: Query,
        name: String,
        location: Option<Location>,
        persistence: Persistence,
    ) -> Self {
        Self {
            query: Some(query),
            about: None,
            address: None,
            name,
            location,
            persistence,
            is_secret: false,
            logins: Logins::default(),
        }
    }

    fn of(pending: &PendingSteps, id: PendingId, query: Query) -> Self {
        let lookup = Self::new(
            query,
            pending[id].stem.clone(),
            pending[id].location.clone(),
            Persistence::InLock,
        );
        let (is_secret, logins) = (pending[id].follows_private_read, pending[id].logins.clone());
        Self { about: Some(id), is_secret, logins, ..lookup }
    }

    fn damaged(&self) -> Blocked {
        InputError::new(format!("the lock's answer for `{}` is damaged", self.name), DAMAGED_HINT)
            .into()
    }
}

impl Answers {
    pub fn get(&mut self, lookup: &Lookup) -> Result<&Answer, Blocked> {
        let open = || Blocked::Unanswered(Box::new(lookup.clone()));
        let query = lookup.query.as_ref().ok_or_else(open)?;
        self.lock.unseal(query).ok_or_else(|| lookup.damaged())?;
        let locked = self
            .lock
            .answers
            .get(query)
            .filter(|_| lookup.persistence == Persistence::InLock || query.is_immutable());
        if locked.is_some() && lookup.persistence == Persistence::Never {
            self.leaked.insert(query.clone());
        }
        let answer = locked.or_else(|| self.fresh.get(query)).ok_or_else(open)?;
        if !lookup.is_secret && !self.public.contains(query) {
            self.public.insert(query.clone());
        }
        if lookup.persistence == Persistence::InLock
            && self.used.get(query).is_none_or(|it| !it.contains(&lookup.name))
        {
            self.used.entry(query.clone()).or_default().insert(lookup.name.clone());
        }
        Ok(answer)
    }

    pub fn fact<T: DeserializeOwned>(&mut self, lookup: &Lookup) -> Result<T, Blocked> {
        match self.get(lookup)? {
            Answer::Fact(value) => T::deserialize(value).map_err(|_| lookup.damaged()),
            _ => Err(lookup.damaged()),
        }
    }

    /// A lock of just the answers that evaluation has used.
    pub fn lock_of_used(&self) -> Lock {
        let answer = |query: &Query| Some((query.clone(), self.known(query)?.clone()));
        Lock {
            answers: self.used.keys().filter_map(answer).collect(),
            sealed: self.used.keys().filter(|it| !self.public.contains(it)).cloned().collect(),
        }
    }

    /// What each `choose` that evaluation has used gave, by its name. Secret choices are left out.
    pub fn choices(&self) -> BTreeMap<String, serde_json::Value> {
        let choice = |query: &Query| match (query, self.known(query)?) {
            (Query::Choice { name, .. }, Answer::Fact(value)) => {
                Some((name.clone(), value.clone()))
            }
            _ => None,
        };
        self.used.keys().filter(|it| self.public.contains(it)).filter_map(choice).collect()
    }

    /// Forgets which answers were used, and by whom, before the recipes are evaluated again.
    /// The pins of `inputs` are always in use.
    pub fn forget_uses<'a>(&mut self, inputs: impl Iterator<Item = &'a Query>) {
        let name = |query: &Query| query.input().map(input_name);
        self.used = inputs.map(|it| (it.clone(), BTreeSet::from_iter(name(it)))).collect();
        self.public = self.used.keys().cloned().collect();
    }

    fn known(&self, query: &Query) -> Option<&Answer> {
        self.lock.answers.get(query).or(self.fresh.get(query))
    }

    /// `None` for a step that is not a source.
    pub fn pin(
        &mut self,
        pending: &PendingSteps,
        id: PendingId,
    ) -> Result<Option<Source>, Blocked> {
        let lookup = |query| Lookup::of(pending, id, query);
        let refuse = |error: &dyn crate::model::Diagnostic| {
            InputError::new(error, error.hint().unwrap_or_default())
                .at(pending[id].location.clone())
        };
        Ok(Some(match &pending[id].kind {
            Kind::Action(_) => return Ok(None),
            kind @ Kind::Local { .. } => {
                self.scans.get(&kind.identity()).cloned().ok_or_else(|| {
                    let (name, location) = (pending[id].stem.clone(), pending[id].location.clone());
                    Blocked::Unanswered(
                        Lookup {
                            query: None,
                            about: Some(id),
                            address: None,
                            name,
                            location,
                            persistence: Persistence::Never,
                            is_secret: false,
                            logins: Logins::default(),
                        }
                        .into(),
                    )
                })?
            }
            Kind::Url { url, sha256, layout } => {
                let lookup = lookup(Query::Checksum(url.clone()).redacted());
                let lookup = Lookup { address: Some(url.clone()), ..lookup };
                let sha256 = match sha256 {
                    Some(stated) => *stated,
                    None if let Answer::Checksum(locked) = self.get(&lookup)? => *locked,
                    None => return Err(lookup.damaged()),
                };
                Source::Url { sha256, layout: layout.clone(), url: url.clone() }
            }
            Kind::Debs(_) => Source::Debs { packages: self.debs(pending, id)?.0 },
            Kind::Tarball { package, suite, component } => {
                let (package, suite, component) =
                    (package.clone(), suite.clone(), component.clone());
                let lookup = lookup(Query::Tarball { package: package.clone(), suite, component });
                let absent =
                    || refuse(&crate::source::debian::AptError::NoTarball(package.clone()));
                let Tarball { version, path, size, sha256 } =
                    self.fact::<Option<_>>(&lookup)?.ok_or_else(absent)?;
                let path = TreePath::parse(path).map_err(|_| lookup.damaged())?;
                Source::DebianTarball {
                    package,
                    tarball: DebPin { version, sha256, size, path, archive: None },
                }
            }
            Kind::Git { url, git_ref: name, paths, submodules, lfs } => {
                let lookup = lookup(Query::Commit { url: url.clone(), r#ref: name.clone() });
                let commit =
                    name.parse().map_or_else(|_| self.fact(&lookup), |commit| Ok(Some(commit)))?;
                let absent = || {
                    refuse(&GitError::NoRef { remote: crate::net::shown(url), name: name.clone() })
                };
                let (commit, paths) = (commit.ok_or_else(absent)?, paths.clone());
                Source::Git {
                    commit,
                    paths,
                    submodules: *submodules,
                    lfs: *lfs,
                    remote: url.clone(),
                }
            }
            Kind::Oci(reference, part) => {
                let digest = self.fact(&lookup(Query::Digest { image: reference.to_string() }))?;
                Source::Oci { digest, part: *part, repository: reference.repository.clone() }
            }
            Kind::Sdist { name, version, index } => {
                let (project, index) = (name.to_string(), index.clone());
                let query = Query::Sdist {
                    name: name.clone(),
                    version: version.clone(),
                    index: index.clone(),
                };
                let SdistPin { file, sha256 } = self.fact(&lookup(query))?;
                let archive = WheelFile { sha256, size: None, project, index };
                Source::Sdist { archive, file, version: version.to_string() }
            }
            Kind::Wheels { question, .. } => question.source(self.wheels(pending, id)?),
        }))
    }

    /// The packages of a set, and the packages of all sets below it.
    fn debs(
        &mut self,
        pending: &PendingSteps,
        id: PendingId,
    ) -> Result<(Packages, Packages), Blocked> {
        let Kind::Debs(set) = &pending[id].kind else { return Ok(Default::default()) };
        let PendingDebs { name, question, on, base, keys } = &**set;
        let installed = self.debs_up_to(pending, *on)?;
        for key in keys.iter().flatten() {
            self.pin(pending, *key)?;
        }
        let base = base.map(|base| self.pin(pending, base)).transpose()?.flatten();
        let sums = installed.values().map(|pin| pin.sha256.to_string());
        let on = digest_of(base.iter().map(|it| it.pin_hash().to_string()).chain(sums));
        let lookup = Lookup::of(
            pending,
            id,
            Query::Debs(DebsKey { name: name.clone(), question: question.clone(), on }),
        );
        match self.get(&lookup)? {
            Answer::Debs(packages) => Ok((packages.clone(), installed)),
            _ => Err(lookup.damaged()),
        }
    }

    pub fn debs_up_to(
        &mut self,
        pending: &PendingSteps,
        set: Option<PendingId>,
    ) -> Result<Packages, Blocked> {
        let (own, mut all) = set.map_or(Ok(Default::default()), |set| self.debs(pending, set))?;
        all.extend(own);
        Ok(all)
    }

    /// The wheels of a set, and the wheels of all sets below it.
    fn wheels(
        &mut self,
        pending: &PendingSteps,
        id: PendingId,
    ) -> Result<(Vec<Pin>, Vec<Pin>), Blocked> {
        let Kind::Wheels { name, question, on } = &pending[id].kind else {
            return Ok(Default::default());
        };
        let installed = self.wheels_up_to(pending, *on)?;
        let on = digest_of(installed.iter().map(|pin| pin.sha256.to_string()));
        let query = Query::Wheels { name: name.clone(), on, question: (**question).clone() };
        Ok((self.fact(&Lookup::of(pending, id, query))?, installed))
    }

    pub fn wheels_up_to(
        &mut self,
        pending: &PendingSteps,
        set: Option<PendingId>,
    ) -> Result<Vec<Pin>, Blocked> {
        let (own, below) = set.map_or(Ok(Default::default()), |set| self.wheels(pending, set))?;
        Ok([below, own].concat())
    }
}
