//! The functions that ask about the outside world, and `choose`.

use starlark::environment::GlobalsBuilder;
use starlark::eval::Evaluator;
use starlark::starlark_module;
use starlark::values::Value;
use starlark::values::tuple::UnpackTuple;

use super::steps::Words;
use super::{Call, Context, TreeValue};
use crate::model::{Commit, Secret, Source, redact_credentials};
use crate::recipe::answers::{Blocked, Keeping, Need};
use crate::recipe::arguments;
use crate::recipe::draft::{DraftId, Kind};
use crate::recipe::error::Mistake;
use crate::recipe::query::{Answer, Query};

#[starlark_module]
pub fn functions(builder: &mut GlobalsBuilder) {
    fn git_commit(
        url: &str,
        r#ref: &str,
        eval: &mut Evaluator<'_, '_, '_>,
    ) -> anyhow::Result<serde_json::Value> {
        let (call, stem) = (Call::of(eval)?, arguments::repository(url)?);
        if let Ok(commit) = r#ref.parse::<Commit>() {
            return Ok(commit.to_string().into());
        }
        call.answer(
            &call.need(
                Query::Commit { url: url.to_owned(), r#ref: arguments::git_ref(r#ref)? },
                stem,
            )?,
        )
    }

    fn read<'v>(
        source: &'v TreeValue,
        path: &str,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<serde_json::Value> {
        let path = arguments::tree_path(path)?.to_string();
        Call::of(eval)?
            .look_into(source.id(), |source| Some(Query::Text { source: source.pin_hash(), path }))
    }

    fn glob<'v>(
        source: &'v TreeValue,
        patterns: Words,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<serde_json::Value> {
        let patterns = patterns.into_list();
        arguments::patterns(patterns.clone())?;
        Call::of(eval)?.look_into(source.id(), |source| {
            Some(Query::Paths { source: source.pin_hash(), patterns })
        })
    }

    fn oci_env<'v>(
        image: &'v TreeValue,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<serde_json::Value> {
        Call::of(eval)?.look_into(image.id(), |source| match source {
            Source::Oci { digest, .. } => Some(Query::Environment { digest: *digest }),
            _ => None,
        })
    }

    fn links(url: &str, eval: &mut Evaluator<'_, '_, '_>) -> anyhow::Result<serde_json::Value> {
        let (call, url) = (Call::of(eval)?, arguments::url_with_query(url)?);
        let name = format!("links:{}", arguments::file_name(&url));
        let need = call.need(Query::Links { url: url.clone() }.redacted(), name)?;
        call.answer(&Need { address: Some(url), ..need })
    }

    fn choose<'v>(
        #[starlark(require = pos)] name: &str,
        #[starlark(require = pos)] function: Value<'v>,
        #[starlark(args)] arguments: UnpackTuple<Value<'v>>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> starlark::Result<serde_json::Value> {
        let call = Call::of(eval)?;
        let need = call.choice(name, &arguments.items)?;
        match call.context.answers.borrow_mut().fact(&need) {
            Err(Blocked::Needs(_)) => {}
            known => return known.map_err(starlark::Error::new_native),
        }
        let outside = call.context.asking.replace(Some(Keeping::ForChoice));
        let result = eval.eval_function(function, &arguments.items, &[]);
        call.context.asking.set(outside);
        let chosen = as_data(result?).and_then(without_credentials);
        let answer = Answer::Fact(chosen.map_err(starlark::Error::new_native)?);
        call.context
            .answers
            .borrow_mut()
            .fresh
            .extend(need.query.clone().map(|query| (query, answer)));
        Ok(call.answer(&need)?)
    }
}

impl Call<'_> {
    pub(super) fn require_source(&self, id: DraftId, what: &str) -> Result<(), Mistake> {
        let hint = "pass what `git`, `oci`, `url` or `local` returned; a built tree is not known while recipes run";
        match self.context.drafts.borrow()[id].kind {
            Kind::Made(_) => Err(Mistake::new(format!("{what} must be a source"), hint)),
            _ => Ok(()),
        }
    }

    fn look_into(
        &self,
        id: DraftId,
        query: impl FnOnce(&Source) -> Option<Query>,
    ) -> anyhow::Result<serde_json::Value> {
        self.require_source(id, "what is asked about")?;
        let (usual, drafts) = (self.keeping()?, self.context.drafts.borrow());
        let source = self.context.answers.borrow_mut().pin(&drafts, id)?;
        let query = source.as_ref().and_then(query);
        let query = query
            .ok_or_else(|| Mistake::new("this is not an image", "pass what `oci` returned"))?;
        let Context { marks, project, private_read, .. } = self.context;
        let secret = marks.borrow().secret_of(project, &drafts[id], source.as_ref());
        let is_private = secret.is_some_and(|it| !matches!(it, Secret::AfterReading(_)));
        if is_private && usual == Keeping::ForChoice {
            let message = format!(
                "`choose` would lock what it reads of `{}`, which is private",
                drafts[id].stem
            );
            return Err(Mistake::new(message, "call its function directly").into());
        }
        let is_local = matches!(source, Some(Source::Local { .. }));
        let keeping = if is_local || is_private { Keeping::Never } else { usual };
        let need = Need { about: Some(id), keeping, ..self.need(query, drafts[id].stem.clone())? };
        let answer = self.answer(&need)?;
        if is_private {
            let mut read = private_read.borrow_mut();
            let read = read.get_or_insert_default();
            read.source.clone_from(&drafts[id].stem);
            read.answers.update(answer.to_string().as_bytes());
        }
        Ok(answer)
    }

    fn choice(&self, name: &str, arguments: &[Value<'_>]) -> anyhow::Result<Need> {
        let name = arguments::name("a choice", name)?;
        let arguments: serde_json::Value =
            arguments.iter().map(|it| as_data(*it)).collect::<Result<_, _>>()?;
        let need = |arguments: String| {
            let query = Query::Choice { name: name.clone(), arguments }.redacted();
            self.need(query, format!("choice:{name}"))
        };
        let plain = need(arguments.to_string())?;
        let is_locked =
            |query: &Query| self.context.answers.borrow().lock.answers.contains_key(query);
        Ok(match &*self.context.private_read.borrow() {
            // The function may return what was read without being passed it. With that in the
            // question, only those who have it can open the answer.
            Some(read) if !plain.query.as_ref().is_some_and(is_locked) => {
                need(format!("{arguments} {}", read.answers.finalize()))?
            }
            _ => plain,
        })
    }
}

/// With its keys sorted, as it will be when it comes from the lock.
fn as_data(value: Value<'_>) -> Result<serde_json::Value, Mistake> {
    let mut data = value.to_json_value().map_err(|_| {
        let hint = "use text, numbers, booleans, None, lists and dicts";
        Mistake::new(
            format!("the lock cannot hold this value of type `{}`", value.get_type()),
            hint,
        )
    })?;
    if nests_deeper(&data, DEEPEST_DATA) {
        let message =
            format!("the lock cannot hold a value that nests more than {DEEPEST_DATA} deep");
        return Err(Mistake::new(message, "choose a flatter one"));
    }
    data.sort_all_objects();
    Ok(data)
}

fn without_credentials(chosen: serde_json::Value) -> Result<serde_json::Value, Mistake> {
    let text = chosen.to_string();
    (redact_credentials(&text) == text).then_some(chosen).ok_or_else(|| {
        let hint = "choose the address without them, and add them afterwards";
        Mistake::new("`choose` would lock an address that holds credentials", hint)
    })
}

/// The lock's parser has a limit too.
const DEEPEST_DATA: usize = 64;

fn nests_deeper(data: &serde_json::Value, depth: usize) -> bool {
    let members = data.as_object().into_iter().flat_map(|it| it.values());
    let mut inner = data.as_array().into_iter().flatten().chain(members);
    inner.any(|it| depth == 0 || nests_deeper(it, depth - 1))
}
