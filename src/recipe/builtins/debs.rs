//! `debs`, `apt_repository` and `debian_source`.

use starlark::environment::GlobalsBuilder;
use starlark::eval::Evaluator;
use starlark::starlark_module;
use starlark::values::none::NoneOr;

use super::values::RepositoryValue;
use super::{Call, Dict, List, TreeValue};
use crate::recipe::arguments;
use crate::recipe::draft::{DebsDraft, DraftId, Kind};
use crate::recipe::error::Mistake;
use crate::recipe::query::Query;
use crate::source::debian::{Question, Repository};

#[starlark_module]
pub fn functions(builder: &mut GlobalsBuilder) {
    fn debs<'v>(
        name: &str,
        packages: List<String>,
        #[starlark(require = named, default = NoneOr::None)] suite: NoneOr<String>,
        #[starlark(require = named, default = NoneOr::None)] on: NoneOr<&'v TreeValue>,
        #[starlark(require = named, default = List::default())] repositories: List<
            &'v RepositoryValue,
        >,
        #[starlark(require = named, default = Dict::default())] prefer: Dict<List<String>>,
        #[starlark(require = named, default = Dict::default())] provided: Dict<String>,
        #[starlark(require = named, default = false)] private: bool,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<TreeValue> {
        let call = Call::of(eval)?;
        let mut set = call.set_on(on.into_option().map(TreeValue::id))?;
        set.name = arguments::name("a set of packages", name)?;
        let question = &mut set.question;
        question.suite = suite.into_option().unwrap_or(std::mem::take(&mut question.suite));
        question.packages = sorted(packages.items);
        question.provided.extend(provided.entries);
        for (suite, packages) in prefer.entries {
            let preferred = question.prefer.entry(suite).or_default();
            *preferred = sorted([std::mem::take(preferred), packages.items].concat());
        }
        for (repository, key) in repositories.items.iter().map(|it| call.repository(it)) {
            if !question.repositories.contains(&repository) {
                question.repositories.push(repository);
                set.keys.push(key);
            }
        }
        if question.suite.is_empty() && question.repositories.is_empty() && set.base.is_none() {
            let message = "`debs` needs a `suite`, an `on` or `repositories`";
            return Err(Mistake::new(message, "add `suite = \"sid\"`, for one").into());
        }
        check_words(question)?;
        Ok(call.add(format!("debs:{name}"), None, Kind::Debs(set.into()), private))
    }

    fn apt_repository<'v>(
        url: &str,
        suite: String,
        #[starlark(default = NoneOr::None)] components: NoneOr<List<String>>,
        #[starlark(default = NoneOr::None)] key: NoneOr<&'v TreeValue>,
        #[starlark(default = false)] unsigned: bool,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<RepositoryValue> {
        let (call, key) = (Call::of(eval)?, key.into_option().map(TreeValue::id));
        key.iter().try_for_each(|key| call.require_source(*key, "`key`"))?;
        if unsigned && key.is_some() {
            return Err(Mistake::new(
                "a repository with a `key` is not `unsigned`",
                "leave one of the two out",
            )
            .into());
        }
        // A flat repository, whose suite is a folder, has no components.
        let usual = || Vec::from_iter((!suite.ends_with('/')).then(|| "main".to_owned()));
        let components = components.into_option().map_or_else(usual, |it| it.items);
        let mut repositories = call.context.repositories.borrow_mut();
        repositories
            .push((Repository { url: arguments::url(url)?, suite, components, unsigned }, key));
        Ok(RepositoryValue(repositories.len() - 1))
    }

    fn debian_source(
        name: String,
        suite: String,
        #[starlark(default = NoneOr::None)] component: NoneOr<String>,
        #[starlark(default = false)] optional: bool,
        #[starlark(require = named, default = false)] private: bool,
        eval: &mut Evaluator<'_, '_, '_>,
    ) -> anyhow::Result<NoneOr<TreeValue>> {
        let (call, package, component) = (Call::of(eval)?, name, component.into_option());
        let words = Vec::from_iter(std::iter::once(&package).chain(&component).cloned());
        let stem =
            format!("debian-source:{}", arguments::name("a source package", &words.join("-"))?);
        check_words(&Question { prefer: [(suite.clone(), words)].into(), ..Question::default() })?;
        let query = Query::Tarball {
            package: package.clone(),
            suite: suite.clone(),
            component: component.clone(),
        };
        if optional && call.answer(&call.need(query, stem.clone())?)?.is_null() {
            return Ok(NoneOr::None);
        }
        Ok(NoneOr::Other(call.add(
            stem,
            None,
            Kind::Tarball { package, suite, component },
            private,
        )))
    }
}

impl Call<'_> {
    /// A set takes over all but the packages from the set that it goes on.
    fn set_on(&self, on: Option<DraftId>) -> Result<DebsDraft, Mistake> {
        match on.map(|on| (on, self.context.drafts.borrow())) {
            None => Ok(DebsDraft::default()),
            Some((id, drafts)) => match &drafts[id].kind {
                Kind::Debs(below) => Ok(DebsDraft { on, ..(**below).clone() }),
                _ => self
                    .require_source(id, "`on`")
                    .map(|()| DebsDraft { base: on, ..DebsDraft::default() }),
            },
        }
    }

    fn repository(&self, value: &RepositoryValue) -> (Repository, Option<DraftId>) {
        self.context.repositories.borrow()[value.0].clone()
    }
}

fn check_words(question: &Question) -> Result<(), Mistake> {
    question.malformed_word().map_or(Ok(()), |word| {
        let message = format!("`{word}` is not a Debian package, version or suite");
        Err(Mistake::new(message, "give one name per item of a list, with no spaces"))
    })
}

/// Order and repeats mean nothing, and so must not make a new question.
fn sorted(mut names: Vec<String>) -> Vec<String> {
    names.sort();
    names.dedup();
    names
}
