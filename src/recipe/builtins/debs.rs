//! `debs`, `apt_repository` and `debian_source`.

use starlark::environment::GlobalsBuilder;
use starlark::eval::Evaluator;
use starlark::starlark_module;
use starlark::values::none::NoneOr;

use super::call::Call;
use super::values::{Dict, List, RepositoryValue, TreeValue};
use crate::recipe::arguments;
use crate::recipe::error::InputError;
use crate::recipe::lock::{Blocked, Query};
use crate::recipe::pending::{Kind, PendingDebs, PendingId};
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
        #[starlark(require = named, default = false)] optional: bool,
        #[starlark(require = named, default = false)] private: bool,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<NoneOr<TreeValue>> {
        let call = Call::of(eval)?;
        let mut set = set_on(&call, on.into_option().map(TreeValue::id))?;
        set.name = arguments::name("a set of packages", name)?;
        let question = &mut set.question;
        question.suite = suite.into_option().unwrap_or(std::mem::take(&mut question.suite));
        question.packages = sorted(packages.items);
        question.provided.extend(provided.entries);
        for (suite, packages) in prefer.entries {
            let preferred = question.prefer.entry(suite).or_default();
            *preferred = sorted([std::mem::take(preferred), packages.items].concat());
        }
        for value in repositories.items {
            let (repository, key) = call.context.repositories.borrow()[value.0].clone();
            if !question.repositories.contains(&repository) {
                question.repositories.push(repository);
                set.keys.push(key);
            }
        }
        if question.suite.is_empty() && question.repositories.is_empty() && set.base.is_none() {
            let message = "`debs` needs a `suite`, an `on` or `repositories`";
            return Err(InputError::new(message, "add `suite = \"sid\"`, for example").into());
        }
        check_words(question)?;
        let set = call.add(format!("debs:{name}"), None, Kind::Debs(set.into()), private);
        let is_left_out = optional && cannot_be_pinned(&call, set.id());
        Ok(if is_left_out { NoneOr::None } else { NoneOr::Other(set) })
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
            return Err(InputError::new(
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
            .push((Repository { url: call.base_url(url)?, suite, components, unsigned }, key));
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
        if optional && call.answer(&call.lookup(query, stem.clone())?)?.is_null() {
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

/// A new set inherits everything but the packages from the set below it.
fn set_on(call: &Call<'_>, on: Option<PendingId>) -> Result<PendingDebs, InputError> {
    match on.map(|on| (on, call.context.pending.borrow())) {
        None => Ok(PendingDebs::default()),
        Some((id, pending)) => match &pending[id].kind {
            Kind::Debs(below) => Ok(PendingDebs { on, ..(**below).clone() }),
            _ => call
                .require_source(id, "`on`")
                .map(|()| PendingDebs { base: on, ..PendingDebs::default() }),
        },
    }
}

/// Whether the lock lacks this very set, and may not change.
fn cannot_be_pinned(call: &Call<'_>, set: PendingId) -> bool {
    let pin = || call.context.answers.borrow_mut().pin(&call.context.pending.borrow(), set);
    call.context.is_locked.get()
        && matches!(pin(), Err(Blocked::Unanswered(lookup)) if lookup.about == Some(set))
}

fn check_words(question: &Question) -> Result<(), InputError> {
    question.malformed_word().map_or(Ok(()), |word| {
        let message = format!("`{word}` is not a Debian package, version or suite");
        Err(InputError::new(message, "give one name per item of a list, with no spaces"))
    })
}

/// Sorted and deduplicated, so that order and duplicates do not change the question.
fn sorted(mut names: Vec<String>) -> Vec<String> {
    names.sort();
    names.dedup();
    names
}
