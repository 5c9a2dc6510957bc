//! The functions that ask about the outside world, and `choose`.

use starlark::environment::GlobalsBuilder;
use starlark::eval::Evaluator;
use starlark::starlark_module;
use starlark::values::Value;
use starlark::values::tuple::UnpackTuple;

use super::call::Call;
use super::values::{TreeValue, Words};
use crate::model::{Action, Commit, Secret, Source, redact_credentials};
use crate::recipe::arguments;
use crate::recipe::error::InputError;
use crate::recipe::lock::{Answer, Blocked, Lookup, Persistence, Query};
use crate::recipe::pending::PendingId;

#[starlark_module]
pub fn functions(builder: &mut GlobalsBuilder) {
    fn git_commit(
        url: &str,
        r#ref: &str,
        eval: &mut Evaluator<'_, '_, '_>,
    ) -> anyhow::Result<serde_json::Value> {
        let call = Call::of(eval)?;
        let stem = call.repository(url)?;
        if let Ok(commit) = r#ref.parse::<Commit>() {
            return Ok(commit.to_string().into());
        }
        call.answer(&call.lookup(
            Query::Commit { url: url.to_owned(), r#ref: arguments::git_ref(r#ref)? },
            stem,
        )?)
    }

    fn read<'v>(
        source: &'v TreeValue,
        path: &str,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<serde_json::Value> {
        let path = arguments::tree_path(path)?.to_string();
        read_source(&Call::of(eval)?, source.id(), |source| {
            Some(Query::Text { source: source.pin_hash(), path })
        })
    }

    fn glob<'v>(
        source: &'v TreeValue,
        patterns: Words,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<serde_json::Value> {
        let patterns = patterns.into_list();
        arguments::patterns(patterns.clone())?;
        read_source(&Call::of(eval)?, source.id(), |source| {
            Some(Query::Paths { source: source.pin_hash(), patterns })
        })
    }

    fn oci_env<'v>(
        image: &'v TreeValue,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<serde_json::Value> {
        let call = Call::of(eval)?;
        let (pulled, own) = match call.action(image.id()) {
            Some(Action::Image(built)) => (built.base, built.config.env),
            _ => (Some(image.id()), Default::default()),
        };
        let query = |source: &Source| match source {
            Source::Oci { digest, .. } => Some(Query::Environment { digest: *digest }),
            _ => None,
        };
        let pulled = pulled.map(|it| read_source(&call, it, query)).transpose()?;
        let mut env = pulled.and_then(|it| it.as_object().cloned()).unwrap_or_default();
        env.extend(own.into_iter().map(|(name, value)| (name, value.into())));
        Ok(env.into())
    }

    fn links(url: &str, eval: &mut Evaluator<'_, '_, '_>) -> anyhow::Result<serde_json::Value> {
        let call = Call::of(eval)?;
        let url = call.url(url)?;
        let name = format!("links:{}", arguments::file_name(&url));
        let lookup = call.lookup(Query::Links { url: url.clone() }.redacted(), name)?;
        call.answer(&Lookup { address: Some(url), ..lookup })
    }

    fn choose<'v>(
        #[starlark(require = pos)] name: &str,
        #[starlark(require = pos)] function: Value<'v>,
        #[starlark(args)] arguments: UnpackTuple<Value<'v>>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> starlark::Result<serde_json::Value> {
        let call = Call::of(eval)?;
        let lookup = choice_lookup(&call, name, &arguments.items)?;
        match call.context.answers.borrow_mut().fact(&lookup) {
            Err(Blocked::Unanswered(_)) => {}
            known => return known.map_err(starlark::Error::new_native),
        }
        let outside = call.context.persistence.replace(Some(Persistence::ForChoice));
        let result = eval.eval_function(function, &arguments.items, &[]);
        call.context.persistence.set(outside);
        let chosen = as_data(result?).and_then(without_credentials);
        let answer = Answer::Fact(chosen.map_err(starlark::Error::new_native)?);
        call.context
            .answers
            .borrow_mut()
            .fresh
            .extend(lookup.query.clone().map(|query| (query, answer)));
        Ok(call.answer(&lookup)?)
    }
}

/// Answers a question about the contents of the source `id`.
fn read_source(
    call: &Call<'_>,
    id: PendingId,
    query: impl FnOnce(&Source) -> Option<Query>,
) -> anyhow::Result<serde_json::Value> {
    call.require_source(id, "what is asked about")?;
    let (usual, pending) = (call.persistence()?, call.context.pending.borrow());
    let source = call.context.answers.borrow_mut().pin(&pending, id)?;
    let query = source.as_ref().and_then(query);
    let query = query.ok_or_else(|| {
        InputError::new("this is not an image", "pass what `oci` or `image` returned")
    })?;
    let secret = call.context.secret_of(&pending[id], source.as_ref());
    let is_private = secret.is_some_and(|it| !matches!(it, Secret::AfterReading(_)));
    if is_private && usual == Persistence::ForChoice {
        let message = format!(
            "`choose` would lock what it reads of `{}`, which is private",
            pending[id].stem
        );
        return Err(InputError::new(message, "call the function directly, without `choose`").into());
    }
    let is_local = matches!(source, Some(Source::Local { .. }));
    let persistence = if is_local || is_private { Persistence::Never } else { usual };
    let (lookup, logins) =
        (call.lookup(query, pending[id].stem.clone())?, pending[id].logins.clone());
    let lookup = Lookup { about: Some(id), persistence, logins, ..lookup };
    let answer = call.answer(&lookup)?;
    if is_private {
        let mut read = call.context.private_read.borrow_mut();
        let read = read.get_or_insert_default();
        read.source.clone_from(&pending[id].stem);
        read.answers.update(answer.to_string().as_bytes());
    }
    Ok(answer)
}

fn choice_lookup(call: &Call<'_>, name: &str, arguments: &[Value<'_>]) -> anyhow::Result<Lookup> {
    let name = arguments::name("a choice", name)?;
    let arguments: serde_json::Value =
        arguments.iter().map(|it| as_data(*it)).collect::<Result<_, _>>()?;
    let lookup = |arguments: String| {
        let query = Query::Choice { name: name.clone(), arguments }.redacted();
        call.lookup(query, format!("choice:{name}"))
    };
    let plain = lookup(arguments.to_string())?;
    let Some(read) = &*call.context.private_read.borrow() else { return Ok(plain) };
    // The function may return private data that is not among its arguments. With a hash of that
    // data in the question, only a user who has the data can decrypt the answer.
    let secret = lookup(format!("{arguments} {}", read.answers.finalize()))?;
    if let Some((plain, secret)) = plain.query.as_ref().zip(secret.query.as_ref()) {
        call.context.answers.borrow_mut().lock.inherit(plain, secret);
    }
    Ok(secret)
}

/// `value` as JSON with sorted keys, which is how the lock will return it.
fn as_data(value: Value<'_>) -> Result<serde_json::Value, InputError> {
    let mut data = value.to_json_value().map_err(|_| {
        let hint = "use text, numbers, booleans, None, lists and dicts";
        InputError::new(
            format!("the lock cannot hold this value of type `{}`", value.get_type()),
            hint,
        )
    })?;
    if nests_deeper(&data, MAX_DATA_DEPTH) {
        let message =
            format!("the lock cannot hold a value that nests more than {MAX_DATA_DEPTH} deep");
        return Err(InputError::new(message, "return a value with less nesting"));
    }
    data.sort_all_objects();
    Ok(data)
}

fn without_credentials(chosen: serde_json::Value) -> Result<serde_json::Value, InputError> {
    let text = chosen.to_string();
    (redact_credentials(&text) == text).then_some(chosen).ok_or_else(|| {
        let hint = "choose the address without them, and add them afterwards";
        InputError::new("`choose` would lock an address that holds credentials", hint)
    })
}

/// The lock's parser has a limit too.
const MAX_DATA_DEPTH: usize = 64;

fn nests_deeper(data: &serde_json::Value, depth: usize) -> bool {
    let members = data.as_object().into_iter().flat_map(|it| it.values());
    let mut inner = data.as_array().into_iter().flatten().chain(members);
    inner.any(|it| depth == 0 || nests_deeper(it, depth - 1))
}
