//! `wheels`, `wheel_versions` and `pypi_source`.

use std::str::FromStr;

use pep508_rs::pep440_rs::VersionSpecifiers;
use pep508_rs::{PackageName, Requirement};
use starlark::environment::GlobalsBuilder;
use starlark::eval::Evaluator;
use starlark::starlark_module;
use starlark::values::none::NoneOr;
use url::Url;

use super::call::Call;
use super::values::{Dict, List, TreeValue};
use crate::recipe::arguments;
use crate::recipe::error::InputError;
use crate::recipe::lock::Query;
use crate::recipe::pending::Kind;
use crate::source::wheels::{Platform, Question};

const SERIES: &str = "two numbers, such as \"3.12\"";

#[starlark_module]
pub fn functions(builder: &mut GlobalsBuilder) {
    fn wheels<'v>(
        name: &str,
        requirements: List<&str>,
        #[starlark(default = NoneOr::None)] python: NoneOr<&str>,
        #[starlark(require = named, default = NoneOr::None)] glibc: NoneOr<&str>,
        #[starlark(require = named, default = NoneOr::None)] index: NoneOr<&str>,
        #[starlark(require = named, default = Dict::default())] indexes: Dict<&str>,
        #[starlark(require = named, default = Dict::default())] overrides: Dict<&str>,
        #[starlark(require = named, default = List::default())] sdists: List<&str>,
        #[starlark(require = named, default = List::default())] provided: List<&str>,
        #[starlark(require = named, default = NoneOr::None)] on: NoneOr<&'v TreeValue>,
        #[starlark(require = named, default = false)] private: bool,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<TreeValue> {
        let (call, on) = (Call::of(eval)?, on.into_option().map(TreeValue::id));
        let name = arguments::name("a set of wheels", name)?;
        let pending = call.context.pending.borrow();
        let mut question = match (on.map(|on| &pending[on].kind), python.into_option()) {
            (None, Some(python)) => Question::new(platform(python)?),
            (Some(Kind::Wheels { question, .. }), python)
                if python.is_none_or(|it| it == question.platform.python.to_string()) =>
            {
                (**question).clone()
            }
            (Some(_), _) => {
                let hint = "pass what another `wheels` returned for the same Python";
                return Err(InputError::new(
                    "`on` is not a set of wheels that this one can go on",
                    hint,
                )
                .into());
            }
            (None, None) => {
                return Err(InputError::new(
                    "`wheels` needs `python` or `on`",
                    "add `python = \"3.12\"`, for example",
                )
                .into());
            }
        };
        drop(pending);
        if let Some(glibc) = glibc.into_option() {
            question.platform.glibc = parsed(glibc, SERIES)?;
        }
        question.index =
            index.into_option().map(|it| call.base_url(it)).transpose()?.or(question.index);
        question.requirements =
            requirements.items.iter().filter_map(|it| requirement(it)).collect::<Result<_, _>>()?;
        for (names, index) in indexes.entries {
            question.indexes.insert(pattern(&names)?, call.base_url(index)?);
        }
        for (names, versions) in overrides.entries {
            let versions: VersionSpecifiers =
                parsed(versions, "versions such as \"==1.2\" or \">=1,<2\"")?;
            question.overrides.insert(pattern(&names)?, versions.to_string());
        }
        for names in sdists.items {
            question.sdists.insert(pattern(names)?);
        }
        for names in provided.items {
            question.provided.insert(
                match names.strip_suffix(']').and_then(|it| it.split_once('[')) {
                    Some((names, extras)) => format!("{}[{}]", pattern(names)?, pattern(extras)?),
                    None => pattern(names)?,
                },
            );
        }
        Ok(call.add(
            format!("wheels:{name}"),
            None,
            Kind::Wheels { name, question: question.into(), on },
            private,
        ))
    }

    fn wheel_versions(
        name: &str,
        python: &str,
        #[starlark(default = NoneOr::None)] index: NoneOr<&str>,
        #[starlark(default = false)] sdist: bool,
        eval: &mut Evaluator<'_, '_, '_>,
    ) -> anyhow::Result<serde_json::Value> {
        let call = Call::of(eval)?;
        let index = index.into_option().map(|it| call.base_url(it)).transpose()?;
        let query = Query::Versions {
            name: parsed(name, "a project's name")?,
            index,
            platform: platform(python)?,
            sdist,
        };
        call.answer(&call.lookup(query, format!("versions:{name}"))?)
    }

    fn pypi_source(
        name: &str,
        version: &str,
        #[starlark(require = named, default = NoneOr::None)] index: NoneOr<&str>,
        #[starlark(require = named, default = false)] private: bool,
        eval: &mut Evaluator<'_, '_, '_>,
    ) -> anyhow::Result<TreeValue> {
        let call = Call::of(eval)?;
        let name: PackageName = parsed(name, "a project's name")?;
        let (stem, version) =
            (format!("sdist:{name}"), parsed(version, "one version, such as \"1.2\"")?);
        let index = index.into_option().map(|it| call.base_url(it)).transpose()?;
        Ok(call.add(stem, None, Kind::Sdist { name, version, index }, private))
    }
}

fn platform(python: &str) -> Result<Platform, InputError> {
    Ok(Platform { python: parsed(python, SERIES)?, glibc: Platform::DEFAULT_GLIBC })
}

/// A line of a `requirements.txt`. `None` if the line is empty or a comment.
fn requirement(line: &str) -> Option<Result<String, InputError>> {
    let text = line.split('#').next().map(str::trim).filter(|text| !text.is_empty())?;
    Some(
        parsed::<Requirement<Url>>(text, "a requirement such as \"numpy>=2\"")
            .map(|_| text.to_owned()),
    )
}

/// Normalised as in PEP 503, which is how indexes compare names.
fn pattern(names: &str) -> Result<String, InputError> {
    let is_valid = names.matches('*').count() <= 2
        && names.chars().all(|c| c.is_ascii_alphanumeric() || "-_.*".contains(c));
    let error = || {
        InputError::new(
            format!("`{names}` is not a name or a pattern"),
            "write one such as \"torch\" or \"rocm*\"",
        )
    };
    let mut normal = Vec::from_iter(names.to_lowercase().replace(['_', '.'], "-").chars());
    normal.dedup_by(|a, b| (*a, *b) == ('-', '-'));
    is_valid.then(|| String::from_iter(normal)).ok_or_else(error)
}

fn parsed<T: FromStr>(text: &str, expected: &str) -> Result<T, InputError> {
    text.parse().map_err(|_| {
        InputError::new(format!("cannot understand `{text}`"), format!("expected {expected}"))
    })
}
