//! What is known while recipes are evaluated, and the pins of sources that follow from it.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::de::DeserializeOwned;
use url::Url;

use super::draft::{DebsDraft, DraftId, Drafts, Kind};
use super::error::Mistake;
use super::lock::{CURE, Lock};
use super::query::{Answer, DebsKey, Query, Tarball, digest_of};
use crate::model::{DebPin, Location, Source, TreePath};
use crate::source::debian::Packages;
use crate::source::git::GitError;
use crate::source::wheels::Pin;

/// Something that must be found out before evaluation can go on.
#[derive(Clone, Debug)]
pub struct Need {
    /// `None` to look at the `local` source that it is about.
    pub query: Option<Query>,
    /// The source that it pins or looks into.
    pub about: Option<DraftId>,
    /// The address to ask, where the question holds it redacted.
    pub address: Option<Url>,
    /// As `git:NAME`: what messages show, and `rdrv update` takes.
    pub name: String,
    pub location: Option<Location>,
    pub keeping: Keeping,
    /// Whether it may quote a private source, which its recipe had read before.
    pub is_secret: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Keeping {
    InLock,
    /// Asked on the way to a choice, which stands in the lock in its place.
    ForChoice,
    /// About the project's own files or a private source, and so asked in every run, even under `--locked`.
    Never,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum Blocked {
    #[error("a question is open")]
    Needs(Box<Need>),
    #[error(transparent)]
    Wrong(#[from] Mistake),
}

#[derive(Default)]
pub struct Answers {
    pub lock: Lock,
    /// What this run has found out.
    pub fresh: BTreeMap<Query, Answer>,
    /// By [`Kind::identity`].
    pub scans: HashMap<String, Source>,
    /// The questions that evaluation has rested on, each with the names of who asked.
    pub used: BTreeMap<Query, BTreeSet<String>>,
    /// Those of `used` that were asked without a private source having been read.
    pub public: BTreeSet<Query>,
    /// Answers about a private source that the lock holds, and has to lose.
    pub leaked: BTreeSet<Query>,
}

impl Need {
    pub fn new(query: Query, name: String, location: Option<Location>, keeping: Keeping) -> Self {
        Self {
            query: Some(query),
            about: None,
            address: None,
            name,
            location,
            keeping,
            is_secret: false,
        }
    }

    fn of(drafts: &Drafts, id: DraftId, query: Query) -> Self {
        let need =
            Self::new(query, drafts[id].stem.clone(), drafts[id].location.clone(), Keeping::InLock);
        Self { about: Some(id), is_secret: drafts[id].follows_private_read, ..need }
    }

    fn damaged(&self) -> Blocked {
        Mistake::new(format!("the lock's answer for `{}` is damaged", self.name), CURE).into()
    }
}

impl Answers {
    pub fn get(&mut self, need: &Need) -> Result<&Answer, Blocked> {
        let open = || Blocked::Needs(Box::new(need.clone()));
        let query = need.query.as_ref().ok_or_else(open)?;
        self.lock.unseal(query).ok_or_else(|| need.damaged())?;
        let locked = self
            .lock
            .answers
            .get(query)
            .filter(|_| need.keeping == Keeping::InLock || query.is_settled());
        if locked.is_some() && need.keeping == Keeping::Never {
            self.leaked.insert(query.clone());
        }
        let answer = locked.or_else(|| self.fresh.get(query)).ok_or_else(open)?;
        if !need.is_secret && !self.public.contains(query) {
            self.public.insert(query.clone());
        }
        if need.keeping == Keeping::InLock
            && self.used.get(query).is_none_or(|it| !it.contains(&need.name))
        {
            self.used.entry(query.clone()).or_default().insert(need.name.clone());
        }
        Ok(answer)
    }

    pub fn fact<T: DeserializeOwned>(&mut self, need: &Need) -> Result<T, Blocked> {
        match self.get(need)? {
            Answer::Fact(value) => T::deserialize(value).map_err(|_| need.damaged()),
            _ => Err(need.damaged()),
        }
    }

    /// The answers that evaluation has rested on.
    pub fn lock_of_used(&self) -> Lock {
        let answer = |query: &Query| {
            Some((query.clone(), self.lock.answers.get(query).or(self.fresh.get(query))?.clone()))
        };
        Lock {
            answers: self.used.keys().filter_map(answer).collect(),
            sealed: self.used.keys().filter(|it| !self.public.contains(it)).cloned().collect(),
        }
    }

    /// `None` for a draft that is not a source.
    pub fn pin(&mut self, drafts: &Drafts, id: DraftId) -> Result<Option<Source>, Blocked> {
        let need = |query| Need::of(drafts, id, query);
        let refuse = |error: &dyn crate::model::Diagnostic| {
            Mistake::new(error, error.hint().unwrap_or_default()).at(drafts[id].location.clone())
        };
        Ok(Some(match &drafts[id].kind {
            Kind::Made(_) => return Ok(None),
            kind @ Kind::Local { .. } => {
                self.scans.get(&kind.identity()).cloned().ok_or_else(|| {
                    let (name, location) = (drafts[id].stem.clone(), drafts[id].location.clone());
                    Blocked::Needs(
                        Need {
                            query: None,
                            about: Some(id),
                            address: None,
                            name,
                            location,
                            keeping: Keeping::Never,
                            is_secret: false,
                        }
                        .into(),
                    )
                })?
            }
            Kind::Url { url, sha256, layout } => {
                let need = need(Query::Checksum(url.clone()).redacted());
                let need = Need { address: Some(url.clone()), ..need };
                let sha256 = match sha256 {
                    Some(stated) => *stated,
                    None if let Answer::Checksum(locked) = self.get(&need)? => *locked,
                    None => return Err(need.damaged()),
                };
                Source::Url { sha256, layout: layout.clone(), url: url.clone() }
            }
            Kind::Debs(_) => Source::Debs { packages: self.debs(drafts, id)?.0 },
            Kind::Tarball { package, suite, component } => {
                let (package, suite, component) =
                    (package.clone(), suite.clone(), component.clone());
                let need = need(Query::Tarball { package: package.clone(), suite, component });
                let absent =
                    || refuse(&crate::source::debian::AptError::NoTarball(package.clone()));
                let Tarball { version, path, size, sha256 } =
                    self.fact::<Option<_>>(&need)?.ok_or_else(absent)?;
                let path = TreePath::parse(path).map_err(|_| need.damaged())?;
                Source::DebianTarball {
                    package,
                    tarball: DebPin { version, sha256, size, path, archive: None },
                }
            }
            Kind::Git { url, name, paths, submodules, lfs } => {
                let need = need(Query::Commit { url: url.clone(), r#ref: name.clone() });
                let commit =
                    name.parse().map_or_else(|_| self.fact(&need), |commit| Ok(Some(commit)))?;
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
            Kind::Oci(reference) => {
                let digest = self.fact(&need(Query::Digest { image: reference.to_string() }))?;
                Source::Oci { digest, repository: reference.repository.clone() }
            }
            Kind::Wheels { question, .. } => question.source(self.wheels(drafts, id)?),
        }))
    }

    /// A set of packages, and those of the sets below it.
    fn debs(&mut self, drafts: &Drafts, id: DraftId) -> Result<(Packages, Packages), Blocked> {
        let Kind::Debs(set) = &drafts[id].kind else { return Ok(Default::default()) };
        let DebsDraft { name, question, on, base, keys } = &**set;
        let installed = self.debs_up_to(drafts, *on)?;
        for key in keys.iter().flatten() {
            self.pin(drafts, *key)?;
        }
        let base = base.map(|base| self.pin(drafts, base)).transpose()?.flatten();
        let sums = installed.values().map(|pin| pin.sha256.to_string());
        let on = digest_of(base.iter().map(|it| it.pin_hash().to_string()).chain(sums));
        let need = Need::of(
            drafts,
            id,
            Query::Debs(DebsKey { name: name.clone(), question: question.clone(), on }),
        );
        match self.get(&need)? {
            Answer::Debs(packages) => Ok((packages.clone(), installed)),
            _ => Err(need.damaged()),
        }
    }

    pub fn debs_up_to(
        &mut self,
        drafts: &Drafts,
        set: Option<DraftId>,
    ) -> Result<Packages, Blocked> {
        let (own, mut all) = set.map_or(Ok(Default::default()), |set| self.debs(drafts, set))?;
        all.extend(own);
        Ok(all)
    }

    /// A set of wheels, and those of the sets below it.
    fn wheels(&mut self, drafts: &Drafts, id: DraftId) -> Result<(Vec<Pin>, Vec<Pin>), Blocked> {
        let Kind::Wheels { name, question, on } = &drafts[id].kind else {
            return Ok(Default::default());
        };
        let installed = self.wheels_up_to(drafts, *on)?;
        let on = digest_of(installed.iter().map(|pin| pin.sha256.to_string()));
        let query = Query::Wheels { name: name.clone(), on, question: (**question).clone() };
        Ok((self.fact(&Need::of(drafts, id, query))?, installed))
    }

    pub fn wheels_up_to(
        &mut self,
        drafts: &Drafts,
        set: Option<DraftId>,
    ) -> Result<Vec<Pin>, Blocked> {
        let (own, below) = set.map_or(Ok(Default::default()), |set| self.wheels(drafts, set))?;
        Ok([below, own].concat())
    }
}
