//! `once` and `find_all`, which plain Starlark lacks, and a `*` that has a memory limit.

use std::cell::RefCell;
use std::collections::HashMap;
use std::collections::hash_map::Entry;

use regex::bytes::{Captures, Regex, RegexBuilder};
use starlark::environment::GlobalsBuilder;
use starlark::eval::Evaluator;
use starlark::starlark_module;
use starlark::values::dict::AllocDict;
use starlark::values::tuple::{AllocTuple, UnpackTuple};
use starlark::values::{Heap, Value};

use super::call::Call;
use crate::recipe::error::InputError;
use crate::recipe::lock::Persistence;
use crate::recipe::watchdog::{MAX_MEMORY, too_much_memory};

thread_local! {
    /// Compiling a pattern takes far longer than running it on a version or a file name.
    static COMPILED: RefCell<HashMap<(String, bool), Regex>> = RefCell::default();
}

#[starlark_module]
pub fn functions(builder: &mut GlobalsBuilder) {
    fn once<'v>(
        #[starlark(require = pos)] function: Value<'v>,
        #[starlark(args)] arguments: UnpackTuple<Value<'v>>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> starlark::Result<Value<'v>> {
        let (heap, module) = (eval.heap(), eval.module());
        let context = Call::of(eval)?.context;
        let Some(persistence) = context.persistence.get() else {
            return eval.eval_function(function, &arguments.items, &[]);
        };
        let results = module.extra_value().unwrap_or_else(|| heap.alloc(AllocDict::EMPTY));
        module.set_extra_value(results);
        // Answers used inside `choose` are not locked, so such a result is not reused outside it.
        let key = heap.alloc((
            function,
            persistence == Persistence::ForChoice,
            AllocTuple(arguments.items.clone()),
        ));
        if results.is_in(key)? {
            return results.at(key, heap);
        }
        let result = eval.eval_function(function, &arguments.items, &[])?;
        // The next target has to read the private source itself, to be marked as having done so.
        if context.private_read.borrow().is_none() {
            results.set_at(key, result)?;
        }
        Ok(result)
    }

    /// Each `*` of a recipe becomes a call of this, since `*` can allocate any amount in one step.
    fn __multiply__<'v>(
        #[starlark(require = pos)] left: Value<'v>,
        #[starlark(require = pos)] right: Value<'v>,
        heap: Heap<'v>,
    ) -> starlark::Result<Value<'v>> {
        let bytes = |repeated: Value<'v>, count: Value<'v>| {
            let items =
                || Some(usize::try_from(repeated.length().ok()?).ok()? * size_of::<Value<'_>>());
            let count = usize::try_from(count.unpack_i32()?).ok()?;
            Some(repeated.unpack_str().map(str::len).or_else(items)?.saturating_mul(count))
        };
        if bytes(left, right).max(bytes(right, left)) > Some(MAX_MEMORY) {
            return Err(starlark::Error::new_native(too_much_memory()));
        }
        left.mul(right, heap)
    }

    fn find_all<'v>(pattern: &str, text: &str, heap: Heap<'v>) -> anyhow::Result<Vec<Value<'v>>> {
        COMPILED.with_borrow_mut(|compiled| {
            let is_ascii = pattern.is_ascii() && text.is_ascii();
            let regex = match compiled.entry((pattern.to_owned(), is_ascii)) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(place) => place.insert(compile(pattern, is_ascii)?),
            };
            let value = |found: Captures<'_>| {
                let group = |number| {
                    found.get(number).and_then(|it| text.get(it.range())).unwrap_or_default()
                };
                match found.len() {
                    count @ ..=2 => heap.alloc(group(count - 1)),
                    count => heap.alloc(AllocTuple((1..count).map(group))),
                }
            };
            let is_whole = |found: &Captures<'_>| text.get(found.get_match().range()).is_some();
            Ok(regex.captures_iter(text.as_bytes()).filter(is_whole).map(value).collect())
        })
    }
}

/// On ASCII, Unicode's tables change no match, and `\d` or `\w` compile many times slower with them.
fn compile(pattern: &str, is_ascii: bool) -> Result<Regex, InputError> {
    let plain = is_ascii.then(|| RegexBuilder::new(pattern).unicode(false).build().ok()).flatten();
    plain.map_or_else(|| Regex::new(pattern), Ok).map_err(|error| {
        InputError::new(error, "patterns are those of Rust's `regex`, with no look-around")
    })
}
